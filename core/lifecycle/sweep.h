#pragma once

#include <optional>

#include "core/lifecycle/node_change.h"

namespace runslot {

enum class Look {
  glance,  // one system call for each container
  close,   // also sees through a zombie or a reused pid
  owners,  // close at those that own CPUs, and a glance at the others
};

// Records the runs that ended unnoticed, and drops their claims. True if there is work for sweep().
[[nodiscard]] bool dropDeadClaims(NodeChange& change, Look look);

// Whether a container that went without a `delete` has left anything. Cheap.
[[nodiscard]] bool hasLeftovers(const StateDir& dir);

// Repairs all that a crash can leave: claims, monitors, windows, envelopes, files and waiting
// records. Never throws. `reserved` is the config's, where the caller has read one.
void sweep(const StateDir& dir, const LedgerPlace& ledger,
           const std::optional<CpuSet>& reserved = {});

// Runs `runslot-hook VERB` for this run.
void callHook(const char* verb, const StateDir& dir, const Run& run);

}  // namespace runslot
