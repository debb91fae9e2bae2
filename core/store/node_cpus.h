#pragma once

#include "core/kernel/host.h"
#include "core/store/state_dir.h"

// The CPUs that there are to give: those of the node, of the container that we run in, or of the
// caller who made a private pool.
namespace runslot {

struct NodeCpus {
  // These are set only for a private pool.
  std::string host;
  std::string boot;
  std::optional<Cgroup> home;  // whose cpuset and quota bound it
  CpuSet bound;                // the affinity of the pool's creator, if narrower
  int most_cpus = 0;           // 0 is no limit

  // Where it may use only some of the CPUs that it sees.
  CpuSet chosen;
  BusyTimes busy;
  Nanos chosen_at{};

  [[nodiscard]] CpuSet visible() const;
  [[nodiscard]] int size() const;
  [[nodiscard]] CpuSet cpus() const;
};
RUNSLOT_JSON_DECLARE(NodeCpus);

[[nodiscard]] NodeCpus loadNodeCpus(const StateDir& dir);

// The pool of the caller's own CPUs.
[[nodiscard]] NodeCpus callersCpus(int most_cpus);

// Claims the folder for the caller's pool. Throws if another pool has it.
void claimPrivatePool(const StateDir& dir, const NodeCpus& callers);
// Throws if the folder is that of a pool on another host.
void requireThisHost(const StateDir& dir);

// Where only some of the visible CPUs may be used, moves off those that others keep busy.
void chooseNodeCpusAgain(const StateDir& dir);

}  // namespace runslot
