#include "core/usage/file_use.h"

namespace runslot {
namespace {

// So much of what a process has mapped is taken for libraries, which the job's others share.
constexpr std::uint64_t kSharedLibraryBytes = 16 << 20;
// A job chooses the size of a sparse file, and sums of such sizes must not overflow.
constexpr std::uint64_t kLargestFileBytes = std::uint64_t{1} << 44;

using FileSizes = std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t>;

FileSizes sizesOf(const std::vector<OpenFile>& files) {
  FileSizes sizes;
  for (const OpenFile& file : files)
    sizes[{file.device, file.inode}] = std::min(file.bytes, kLargestFileBytes);
  return sizes;
}

std::uint64_t totalOf(const FileSizes& files) {
  std::uint64_t total = 0;
  for (const auto& file : files) total += file.second;
  return total;
}

// A read of a few bytes needs a whole page.
std::uint64_t bytesReadBy(const ProcessFiles& process) {
  return std::max(process.rchar, process.syscr * 4096);
}

}  // namespace

bool readsMuch(const ProcessFiles& process) { return bytesReadBy(process) >= kSharedLibraryBytes; }

FileUse fileUseOf(const std::vector<ProcessFiles>& processes) {
  FileUse use;
  std::uint64_t libraries = 0;
  FileSizes reread;
  for (const ProcessFiles& process : processes) {
    const std::uint64_t own_libraries = std::min(process.rss_file, kSharedLibraryBytes);
    libraries = std::max(libraries, own_libraries);
    use.mapped += process.rss_file - own_libraries;
    const std::uint64_t read = bytesReadBy(process);
    use.read_from_memory += read - std::min(read, process.read_bytes);
    if (FileSizes open = sizesOf(process.open); read > totalOf(open) * 3 / 2) reread.merge(open);
  }
  use.mapped += libraries;
  use.reread_files = totalOf(reread);
  return use;
}

}  // namespace runslot
