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

// The reaper keeps this in a file, which stands for the cgroup's folder.
struct ProcessTree {
  Process reaper;
  std::optional<bool> executed;      // whether its first process got as far as the job's program
  std::optional<TreeTotals> totals;  // once its last has ended

  [[nodiscard]] static ProcessTree load(const Path& file);
  // Makes the caller the reaper.
  static void begin(const Path& file);
  // For the reaper, once it has no child left.
  static void end(const Path& file, bool executed);

  // Without the reaper. Parents come first, and zombies are among them.
  [[nodiscard]] std::vector<pid_t> pids() const;
  [[nodiscard]] bool populated() const;
  [[nodiscard]] std::optional<TreeTotals> readTotals() const;
};
RUNSLOT_JSON_DECLARE(ProcessTree);

[[nodiscard]] std::vector<pid_t> childrenOf(pid_t process);
[[nodiscard]] std::vector<pid_t> threadsOfProcess(pid_t process);

}  // namespace runslot
