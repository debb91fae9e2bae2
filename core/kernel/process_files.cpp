#include "core/kernel/process_files.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "core/base/files.h"

namespace runslot {
namespace {

constexpr std::size_t kMostProcesses = 1024;
constexpr int kMostDescriptors = 128;

}  // namespace

std::vector<OpenFile> readOpenFiles(pid_t process) {
  std::vector<OpenFile> files;
  for (int fd = 0, missing = 0; fd < kMostDescriptors && missing < 8; ++fd) {
    struct statx file {};
    // The flag keeps a network file system from asking its server.
    if (::statx(AT_FDCWD, fmt::format("/proc/{}/fd/{}", process, fd).c_str(), AT_STATX_DONT_SYNC,
                STATX_TYPE | STATX_INO | STATX_SIZE, &file) != 0) {
      ++missing;
    } else if (S_ISREG(file.stx_mode)) {
      files.push_back(
          {makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino, file.stx_size});
    }
  }
  return files;
}

std::optional<std::vector<ProcessFiles>> readProcessFiles(const Cgroup& cgroup) {
  const std::vector<pid_t> pids = cgroup.pids();
  if (pids.size() > kMostProcesses) return std::nullopt;
  std::vector<ProcessFiles> processes;
  for (const pid_t pid : pids) {
    const auto status = readIfPresent(fmt::format("/proc/{}/status", pid));
    // Only root may read this of a zombie or a setuid program.
    const std::string io_file = fmt::format("/proc/{}/io", pid);
    const auto io = ::access(io_file.c_str(), R_OK) == 0 ? readIfPresent(io_file) : std::nullopt;
    processes.push_back({.pid = pid,
                         .rss_file = countAfter(status, "RssFile:").value_or(0) << 10,
                         .rchar = countAfter(io, "rchar:").value_or(0),
                         .syscr = countAfter(io, "syscr:").value_or(0),
                         .read_bytes = countAfter(io, "read_bytes:").value_or(0)});
  }
  return processes;
}

RUNSLOT_JSON_DEFINE(OpenFile, device, inode, bytes);
RUNSLOT_JSON_DEFINE(ProcessFiles, pid, rss_file, rchar, syscr, read_bytes, open);

}  // namespace runslot
