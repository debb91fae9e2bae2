#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// Whether any run is left that its caller never removed. Cheap.
[[nodiscard]] bool hasLeftovers(const StateDir& dir);

// Whether a sweep would find nothing to do, as far as that shows without reading each run.
[[nodiscard]] bool looksSound(const StateDir& dir, const LedgerPlace& ledger,
                              const CpuSet& reserved);

// Repairs all that a crash can leave: grants, supervisors, windows, envelopes, files and waiting
// records. Never throws. `reserved` is the config's, where the caller has read one.
void sweep(const StateDir& dir, const LedgerPlace& ledger,
           const std::optional<CpuSet>& reserved = {});

}  // namespace runslot
