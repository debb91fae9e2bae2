#pragma once

#include "core/kernel/process_files.h"

namespace runslot {

using Processes = std::vector<ProcessFiles>;

// What a job's processes take from the page cache, in bytes. Its cgroup cannot tell that, since a
// page is charged to whoever read it first, and stays there whether or not it is used again.
class FileMeter {
 public:
  // `counted` is what they have mapped between them, and `own_shmem` is the job's shared memory.
  void add(const Processes& processes, std::optional<std::uint64_t> counted,
           std::uint64_t own_shmem);

  // What they had mapped at the latest reading, but for that shared memory.
  [[nodiscard]] std::uint64_t mapped() const { return mapped_; }
  // The size of the files that they read more than once. `cache` is the job's own page cache.
  [[nodiscard]] std::uint64_t reread(std::uint64_t cache) const;
  // From and to disks.
  [[nodiscard]] std::uint64_t transferred() const { return totals_.fetched + totals_.stored; }

 private:
  struct Traffic {
    std::uint64_t read = 0, written = 0;    // by system calls, through pipes and sockets too
    std::uint64_t fetched = 0, stored = 0;  // from and to disks
  };

  void addTraffic(const Processes& processes);
  void addOpenFiles(const Processes& processes);

  double unshared_ = 1;  // at the last count: the pages over the sum of each process's
  std::uint64_t mapped_ = 0;
  Traffic last_, totals_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> opened_;  // sizes, by inode
  std::uint64_t open_at_once_ = 0;
};

// The sum of what each has mapped, in which a page counts once for each of them.
[[nodiscard]] std::uint64_t mappedByEach(const Processes& processes);

// Whether it has read enough for its open files to matter, and holds enough for its runtime to.
[[nodiscard]] bool readsMuch(const ProcessFiles& process);
[[nodiscard]] bool holdsMuch(const ProcessFiles& process);
// Whether that sum could be so far off that the pages are worth counting.
[[nodiscard]] bool mayShareMuch(const Processes& processes);

}  // namespace runslot
