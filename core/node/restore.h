#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// For each checkpoint without a run: restores the run if its job may still exist, and otherwise
// records it as lost.
void restoreRuns(const StateDir& dir, const LedgerPlace& ledger);

// The run. If its file is damaged, this waits for its supervisor to write it again. Never throws.
[[nodiscard]] std::optional<Run> loadOrAwaitRun(const StateDir& dir, std::string_view key);

}  // namespace runslot
