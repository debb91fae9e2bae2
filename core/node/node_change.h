#pragma once

#include <functional>
#include <string_view>

#include "core/policy/placement.h"
#include "core/store/machine.h"
#include "core/store/state_dir.h"

namespace runslot {

// One change of the node's state, under the node's lock. A state that is missing or damaged is
// rebuilt.
class NodeChange {
 public:
  NodeChange(const StateDir& dir, const LedgerPlace& ledger, Nanos patience);

  [[nodiscard]] const StateDir& dir() const { return dir_; }
  [[nodiscard]] const LedgerPlace& ledger() const { return ledger_; }
  [[nodiscard]] Site site() const { return machine_.site(state.reserved); }
  [[nodiscard]] Grant* find(std::string_view key);
  void drop(std::string_view key);

  // Adds the grants of runs that have none in the node file.
  void addMissingGrants();

  // Places every grant again, without telling the kernel.
  void replan();
  // Stores the state and tells the kernel what changed. A crash in between leaves the grants marked
  // as pending, and the next commit applies them.
  void commit();
  // After a commit: throws if a job that should have left these CPUs is still on them.
  void requireVacated(const CpuSet& cpus) const;
  // After a commit: throws if this run's limits could not be written. The next commit tries again.
  void requireApplied(std::string_view key);

  NodeState state;

 private:
  void adaptToMachine();
  void save();
  void apply();

  const StateDir& dir_;
  LedgerPlace ledger_;
  Nanos patience_;
  Lock lock_;
  Machine machine_;
  std::string stored_;
  std::string last_failure_;  // why a job could not be moved
};

// Gives a run's CPUs to the others.
void freeGrant(const StateDir& dir, const Run& run, Nanos patience);

// Waits for another process that is moving jobs to their new grants. Never throws for a timeout.
void awaitMoves(const StateDir& dir, Nanos patience);

// Changes a run's grant, places everyone anew, and writes that run's limits again. Throws if the
// kernel does not take them.
void changeGrant(const StateDir& dir, const Run& run, Nanos patience,
                 const std::function<void(Grant&)>& change = {});

// The CPUs that the envelope's parent allows; empty if that is all of them.
[[nodiscard]] CpuSet boundOf(const Envelope& envelope, const Topology& topology);

}  // namespace runslot
