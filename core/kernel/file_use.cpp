#include "core/kernel/file_use.h"

#include <sys/stat.h>

#include "core/base/files.h"

namespace runslot {
namespace {

constexpr std::size_t kMostProcesses = 1024;
constexpr int kMostDescriptors = 128;
// So much of what a process has mapped is taken for libraries, which the job's others share.
constexpr std::uint64_t kSharedLibraryBytes = 16 << 20;

using FileSizes = std::map<std::tuple<unsigned, unsigned, std::uint64_t>, std::uint64_t>;

FileSizes openFilesOf(pid_t process) {
  FileSizes files;
  for (int fd = 0, missing = 0; fd < kMostDescriptors && missing < 8; ++fd) {
    struct statx file {};
    // The flag keeps a network file system from asking its server.
    if (::statx(AT_FDCWD, fmt::format("/proc/{}/fd/{}", process, fd).c_str(), AT_STATX_DONT_SYNC,
                STATX_TYPE | STATX_INO | STATX_SIZE, &file) != 0) {
      ++missing;
    } else if (S_ISREG(file.stx_mode)) {
      const std::uint64_t size = file.stx_size;
      files[{file.stx_dev_major, file.stx_dev_minor, file.stx_ino}] =
          std::min(size, std::uint64_t{1} << 44);
    }
  }
  return files;
}

std::uint64_t totalOf(const FileSizes& files) {
  std::uint64_t total = 0;
  for (const auto& file : files) total += file.second;
  return total;
}

}  // namespace

std::optional<FileUse> readFileUse(const Cgroup& cgroup) {
  const std::vector<pid_t> pids = cgroup.pids();
  if (pids.size() > kMostProcesses) return std::nullopt;
  FileUse use{.processes = pids.size()};
  std::uint64_t libraries = 0;
  FileSizes reread;
  for (const pid_t pid : pids) {
    const auto status = readIfPresent(fmt::format("/proc/{}/status", pid));
    const std::uint64_t mapped = countAfter(status, "RssFile:").value_or(0) << 10;
    libraries = std::max(libraries, std::min(mapped, kSharedLibraryBytes));
    use.mapped += mapped - std::min(mapped, kSharedLibraryBytes);

    // Only root may read this of a zombie or a setuid program.
    const std::string io_file = fmt::format("/proc/{}/io", pid);
    const auto io = ::access(io_file.c_str(), R_OK) == 0 ? readIfPresent(io_file) : std::nullopt;
    // A read of a few bytes needs a whole page.
    const std::uint64_t read =
        std::max(countAfter(io, "rchar:").value_or(0), countAfter(io, "syscr:").value_or(0) * 4096);
    use.read_from_memory += read - std::min(read, countAfter(io, "read_bytes:").value_or(0));
    if (read < kSharedLibraryBytes) continue;
    if (FileSizes open = openFilesOf(pid); read > totalOf(open) * 3 / 2) reread.merge(open);
  }
  use.mapped += libraries;
  use.reread_files = totalOf(reread);
  return use;
}

}  // namespace runslot
