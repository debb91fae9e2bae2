#include "core/usage/file_use.h"

#include "core/usage/figure.h"

namespace runslot {
namespace {

// Less than this changes no request, and is not worth a closer look.
constexpr std::uint64_t kMuchMemory = 8 << 20;
// A job chooses the number of its files and the size of a sparse one.
constexpr std::size_t kMostFilesKept = 1024;
constexpr std::uint64_t kLargestFileBytes = std::uint64_t{1} << 44;

// A call for a few bytes needs a whole page.
std::uint64_t inWholePages(std::uint64_t bytes, std::uint64_t calls) {
  return std::max(bytes, calls * 4096);
}

std::uint64_t mappedByLargest(const Processes& processes) {
  std::uint64_t largest = 0;
  for (const ProcessFiles& process : processes)
    raiseTo(largest, process.rss_file + process.rss_shmem);
  return largest;
}

std::uint64_t totalOf(const auto& sizes) {
  std::uint64_t total = 0;
  for (const auto& file : sizes) total += file.second;
  return total;
}

}  // namespace

std::uint64_t mappedByEach(const Processes& processes) {
  std::uint64_t sum = 0;
  for (const ProcessFiles& process : processes) sum += process.rss_file + process.rss_shmem;
  return sum;
}

bool readsMuch(const ProcessFiles& process) {
  return inWholePages(process.rchar, process.syscr) >= kMuchMemory;
}

bool holdsMuch(const ProcessFiles& process) { return process.rss_anon >= kMuchMemory; }

bool mayShareMuch(const Processes& processes) {
  return mappedByEach(processes) - mappedByLargest(processes) >= kMuchMemory;
}

void FileMeter::add(const Processes& processes, std::optional<std::uint64_t> counted,
                    std::uint64_t own_shmem) {
  const std::uint64_t sum = mappedByEach(processes);
  if (const Figure share = quotient(counted, sum)) unshared_ = std::min(*share, 1.0);
  const auto once = static_cast<std::uint64_t>(static_cast<double>(sum) * unshared_);
  std::uint64_t shmem = 0;
  for (const ProcessFiles& process : processes) shmem += process.rss_shmem;
  mapped_ = less(std::max(once, mappedByLargest(processes)), std::min(shmem, own_shmem));
  addTraffic(processes);
  addOpenFiles(processes);
}

void FileMeter::addTraffic(const Processes& processes) {
  Traffic sums;
  for (const ProcessFiles& process : processes) {
    sums.read += inWholePages(process.rchar, process.syscr);
    sums.written += inWholePages(process.wchar, process.syscw);
    sums.fetched += process.read_bytes;
    sums.stored += process.write_bytes;
  }
  // The sums fall when a process is reaped outside the job.
  for (const auto part : {&Traffic::read, &Traffic::written, &Traffic::fetched, &Traffic::stored})
    totals_.*part += less(sums.*part, last_.*part);
  last_ = sums;
}

void FileMeter::addOpenFiles(const Processes& processes) {
  decltype(opened_) open;
  for (const ProcessFiles& process : processes) {
    for (const OpenFile& file : process.open)
      open[{file.device, file.inode}] = std::min(file.bytes, kLargestFileBytes);
  }
  raiseTo(open_at_once_, totalOf(open));
  for (const auto& [file, bytes] : open) {
    if (opened_.size() < kMostFilesKept || opened_.contains(file)) raiseTo(opened_[file], bytes);
  }
}

// The largest set of files of which it read at least half a second time.
std::uint64_t FileMeter::reread(std::uint64_t cache) const {
  // What it wrote to no disk went into pipes, and so is among what it read.
  const std::uint64_t from_files = less(totals_.read, less(totals_.written, totals_.stored));
  const std::uint64_t from_memory = less(from_files, totals_.fetched);
  // A file that was in memory before the job began is read from there the first time too.
  const std::uint64_t again = std::min(from_memory, less(from_files, totalOf(opened_)));
  const auto ifReread = [](std::uint64_t files, std::uint64_t read) {
    return read > files / 2 ? files : 0;
  };
  return std::max({ifReread(open_at_once_, again), ifReread(cache, again),
                   ifReread(std::min(cache, totals_.fetched), from_memory)});
}

}  // namespace runslot
