#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "core/kernel/process_tree.h"

namespace runslot {

// The key of cgroup v2's hierarchy, alone or beside those of v1.
inline constexpr const char* kUnified = "unified";

// One cgroup, as its folder in each hierarchy.
struct Cgroup {
  bool v2 = false;
  // By controller. These are strings, since paths are slow to make and copy, and a call needs few
  // of them.
  std::map<std::string, std::string> folders;
  // Set instead of the folders for a job that can have no cgroup. It has processes and CPU time,
  // and no files.
  std::optional<ProcessTree> tree;

  // Empty if the controller is not mounted, so that no file is found in it.
  [[nodiscard]] Path folder(const std::string& controller) const;
  [[nodiscard]] std::optional<std::string> read(const std::string& controller,
                                                std::string_view file) const;
  // A file that holds one number.
  [[nodiscard]] std::optional<std::uint64_t> readCount(const std::string& controller,
                                                       std::string_view file) const;
  // Its cpu.weight, or on v1 its cpu.shares.
  [[nodiscard]] std::optional<int> weight() const;
  void write(const std::string& controller, std::string_view file, std::string_view value) const;

  [[nodiscard]] Cgroup child(const std::string& name) const;
  [[nodiscard]] Cgroup parent() const;
  [[nodiscard]] bool exists() const;

  // As /proc/PID/cgroup gives it; on v1, for the cpu controller.
  [[nodiscard]] std::string nameIn(const Cgroup& root) const;

  // These functions include all descendant cgroups.
  [[nodiscard]] std::vector<pid_t> pids(const std::string& controller = "cpu") const;
  [[nodiscard]] bool populated(const std::string& controller = "cpu") const;
  void signalAll(int number) const;
  void killAll() const;

  // Makes its folders if need be. Pid 0 is the caller, which must have one thread.
  void moveHere(pid_t pid) const;

  // Whether this cgroup itself is set to freeze, whatever its ancestors are set to.
  [[nodiscard]] bool freezes() const;
  // Whether every task has stopped.
  [[nodiscard]] bool frozen() const;
  void setFrozen(bool freeze) const;
  // One step towards frozen(). Call it again until that holds.
  void pressFreeze() const;

  // The CPUs that the cgroup may use: the cpuset of its nearest existing ancestor that has one.
  [[nodiscard]] CpuSet allowedCpus() const;
};
RUNSLOT_JSON_DECLARE(Cgroup);

// A folder and those below it, parents first.
[[nodiscard]] std::vector<Path> cgroupTree(const Path& top, std::size_t most = SIZE_MAX);

// Where the hierarchies are, and where a process is in them.
struct CgroupView {
  Cgroup root;
  Cgroup own;
};

// `process` is a folder under /proc.
[[nodiscard]] CgroupView viewCgroups(const Path& process = "/proc/self",
                                     const Path& mounts = "/sys/fs/cgroup");

// "a.slice", for an admin's "a.slice", "/a.slice" or "/sys/fs/cgroup/a.slice".
[[nodiscard]] std::string cgroupPathOf(const Cgroup& root, std::string_view name);

// The cgroup that an admin means by a name in any of those three forms. A relative name is looked
// for below our own cgroup, and then below the root. Gives nullopt if the controller's hierarchy
// has no such cgroup.
[[nodiscard]] std::optional<Cgroup> findCgroup(const CgroupView& view, std::string_view name,
                                               const std::string& controller);

// The names for which findCgroup() finds nothing that can be frozen.
[[nodiscard]] Strings missingCgroups(const Strings& names);

}  // namespace runslot
