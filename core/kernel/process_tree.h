#pragma once

#include "core/kernel/process.h"

// What holds a job together where it can have no cgroup: all descendants of one process, its
// *reaper*. Orphans become the reaper's children, so none leaves the tree, and the CPU time of each
// process that ends is added to the reaper's account.
namespace runslot {

struct TreeTotals {
  Nanos user{};
  Nanos system{};
  std::optional<std::uint64_t> read_bytes, write_bytes;
};
RUNSLOT_JSON_DECLARE(TreeTotals);

// What the reaper leaves in a file, once the last process has ended.
struct TreeEnd {
  bool executed = false;  // whether the first process executed the job's program
  int wait_status = 0;    // of that process
  TreeTotals totals;
};
RUNSLOT_JSON_DECLARE(TreeEnd);

struct ProcessTree {
  std::string file;  // where the reaper writes the TreeEnd
  Process reaper;    // the run's first process

  // For the reaper, once it has no child left.
  void saveEnd(bool executed, int wait_status) const;
  // Nothing if the reaper was killed, or could not write the file.
  [[nodiscard]] std::optional<TreeEnd> end() const { return readStored<TreeEnd>(file); }

  // Without the reaper. Parents come first, and zombies are among them.
  [[nodiscard]] std::vector<pid_t> pids() const;
  [[nodiscard]] bool populated() const;
  [[nodiscard]] std::optional<TreeTotals> readTotals() const;
};
RUNSLOT_JSON_DECLARE(ProcessTree);

// Makes the orphans among the caller's descendants its own children.
void adoptOrphans();

[[nodiscard]] std::vector<pid_t> childrenOf(pid_t process);
[[nodiscard]] std::vector<pid_t> threadsOfProcess(pid_t process);

}  // namespace runslot
