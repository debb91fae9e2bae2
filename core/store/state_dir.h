#pragma once

#include <optional>
#include <string>

#include "core/base/lock.h"
#include "core/model/run.h"
#include "core/model/window.h"
#include "core/store/node_file.h"

namespace runslot {

// How long to wait for a lock: briefly in a call that must not block, and long in a call that
// cannot go on without the lock.
inline constexpr Nanos kShortLockWait = 1s;
inline constexpr Nanos kLongLockWait = 60s;

// After a job ends, work that is not urgent waits this long, so that the runtime's last calls have
// the CPU.
inline constexpr Nanos kTimeForCaller = 200ms;

// The space that the files of one job take, in bytes.
inline constexpr std::uint64_t kRoomForOneJob = 32 << 10;

// Whether the window's holder has died or run out of time.
[[nodiscard]] bool isAbandoned(const Window& window);

// The files in `state_dir`. Readers need no lock, since every file but a trace is replaced by
// rename. docs/architecture.md has the order of the locks.
class StateDir {
 public:
  explicit StateDir(Path root) : root_(std::move(root)) {}

  // Makes the folders, unless others could write to them. Throws while jobs run under another
  // format, and takes the folder over once they have ended.
  void prepare() const;

  [[nodiscard]] const Path& root() const { return root_; }
  // One line for each grant. It is checksummed, and rebuilt from runs/ if damaged.
  [[nodiscard]] Path nodeFile() const { return root_ / "node"; }
  // hwloc's answer, kept until a reboot or a hotplug.
  [[nodiscard]] Path topologyFile() const { return root_ / "topology"; }
  // Present for a private pool, and for a node that may use only some of the CPUs that it sees.
  [[nodiscard]] Path nodeCpusFile() const { return root_ / "pool"; }
  // How a job without a cgroup ended.
  [[nodiscard]] Path treeFile(std::string_view key) const { return root_ / "trees" / key; }
  // The queue of windows, with their tokens.
  [[nodiscard]] Path windowsFile() const { return root_ / "windows"; }
  // The same queue without its secrets, for anyone to read.
  [[nodiscard]] Path closedFile() const { return root_ / "closed"; }
  // Present while required scores are missing.
  [[nodiscard]] Path gateFile() const { return root_ / "missing-scores"; }
  // Present from a job that failed through the node's fault until one of its kind succeeds. Plain
  // jobs need neither an engine nor systemd, and so have a mark of their own.
  [[nodiscard]] Path faultFile(Kind kind) const {
    return root_ / (kind == Kind::plain ? "plain-fault" : "fault");
  }
  // Each entry of confine_cgroups, with the settings to put back. It outlasts a change of format.
  [[nodiscard]] Path confinedFile() const { return root_ / "confined"; }
  [[nodiscard]] Path brokerLockFile() const { return root_ / "broker.lock"; }
  // Records on their way to the ledger. They outlast a change of format.
  [[nodiscard]] Path spool() const { return root_ / "spool"; }
  // Figures on their way to the startd.
  [[nodiscard]] Path condorFolder() const { return root_ / "condor"; }
  // If it is damaged, the supervisor writes it again, or else the sweep does from the checkpoint.
  [[nodiscard]] Path runFile(std::string_view key) const { return root_ / "runs" / key; }
  // The supervisor's latest view of a running job.
  [[nodiscard]] Path liveFile(std::string_view key) const { return root_ / "live" / key; }
  // Written only if an admin has made the folder.
  [[nodiscard]] Path traceFile(std::string_view name) const { return root_ / "traces" / name; }
  // A FIFO for each `run --wait` that has no CPUs yet.
  [[nodiscard]] Path waitersFolder() const { return root_ / "waiters"; }
  // Before Linux 6.15, each container's wait status from the process connector.
  [[nodiscard]] Path exitsFolder() const { return root_ / "exits"; }
  [[nodiscard]] Path exitFile(const Run& run) const {
    return exitsFolder() / fmt::format("{}.{}", run.key, run.init.pid);
  }
  // Marks a run that is recorded and waits for `delete`.
  [[nodiscard]] Path endedFile(std::string_view key) const { return root_ / "ended" / key; }

  [[nodiscard]] Lock lockNode(Nanos patience) const { return {root_ / "lock", patience}; }
  [[nodiscard]] Lock lockName(std::string_view name, Nanos patience) const {
    return {root_ / "runs.lock", name, patience};
  }

  // True for root, and for the owner of a private pool.
  [[nodiscard]] bool mayReadRuns() const;
  [[nodiscard]] Strings runKeys() const;
  [[nodiscard]] Strings endedKeys() const;
  [[nodiscard]] std::optional<Run> loadRun(std::string_view key) const;
  [[nodiscard]] std::vector<Run> loadRuns() const;
  // Only for a new or a restored run. Any change to a run goes through execute().
  void saveRun(const Run& run) const;

  [[nodiscard]] std::optional<NodeState> loadNode() const;
  [[nodiscard]] std::optional<NodeState> loadNodeHeader() const;
  [[nodiscard]] std::optional<Grant> loadGrant(std::string_view key) const;

  // A damaged file reads as an empty queue. Saving needs the node lock.
  [[nodiscard]] WindowQueue loadWindows() const;
  void saveWindows(const WindowQueue& queue) const;
  [[nodiscard]] Gate loadGate() const;
  [[nodiscard]] bool hasAbandonedWindow() const;
  [[nodiscard]] bool hasWindowFiles() const;
  // The windows whose holders are alive, as any user may see them.
  [[nodiscard]] WindowQueue liveWindows() const;

 private:
  Path root_;
};

}  // namespace runslot
