#pragma once

#include <optional>

#include "core/node/state_dir.h"

namespace runslot {

// A running container's run and record, on the ledger's disk.
struct Checkpoint {
  Path state_dir;
  Run run;
  Json record;
};

void saveCheckpoint(const Checkpoint& checkpoint);
[[nodiscard]] std::optional<Checkpoint> loadCheckpoint(const LedgerPlace& ledger,
                                                       std::string_view key);

// Brings back the run files that a reboot or an accident took, from checkpoints and notes.
void restoreRuns(const StateDir& dir, const LedgerPlace& ledger);

// The node's state as the run files give it, with every claim still to be applied.
[[nodiscard]] NodeState rebuildNode(const StateDir& dir);

}  // namespace runslot
