#pragma once

#include <string_view>

#include "core/node/machine.h"
#include "core/node/state_dir.h"
#include "core/policy/placement.h"

namespace runslot {

// One turn at the node's state, under its lock. A state that is missing or damaged is rebuilt.
class NodeChange {
 public:
  NodeChange(const StateDir& dir, const LedgerPlace& ledger, Nanos patience);

  [[nodiscard]] const StateDir& dir() const { return dir_; }
  [[nodiscard]] const LedgerPlace& ledger() const { return ledger_; }
  [[nodiscard]] Site site() const { return {machine_.topology, machine_.isolated, state.reserved}; }
  [[nodiscard]] Claim* find(std::string_view key);
  void drop(std::string_view key);

  // Places every claim anew, on paper.
  void replan();
  // Stores the state and tells the kernel what changed. A crash in between leaves the claims marked
  // as pending, and the next commit applies them.
  void commit();
  // After a commit: throws if a container that should have left these CPUs is still on them.
  void requireVacated(const CpuSet& cpus) const;

  NodeState state;

 private:
  void adaptToMachine();
  void save();
  void apply();

  const StateDir& dir_;
  LedgerPlace ledger_;
  Lock lock_;
  Machine machine_;
  std::string stored_;
};

// The CPUs that the envelope's parent allows; empty if that is all of them.
[[nodiscard]] CpuSet boundOf(const Envelope& envelope, const Topology& topology);

}  // namespace runslot
