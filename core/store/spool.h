#pragma once

#include <vector>

#include "core/ledger/history.h"
#include "core/ledger/ledger.h"
#include "core/store/state_dir.h"

namespace runslot {

// Entries wait in `state_dir` until the ledger has taken them, so that no job waits for a disk.

// Throws only if neither `state_dir` nor the ledger can take it.
void spoolEntry(const StateDir& dir, const LedgerPlace& ledger, const Entry& entry);

// Never throws: what the ledger does not take goes on waiting.
void flushSpool(const StateDir& dir, Nanos patience);
// Flushes within half a second, unless another process has written this run's record by then. The
// wait lets jobs that end together share one transaction.
void flushSoon(const StateDir& dir, const std::string& run);

[[nodiscard]] bool recordWaits(const StateDir& dir, const std::string& run);
[[nodiscard]] std::vector<Entry> waitingEntries(const StateDir& dir);

// The ledger, with the records that still wait for it. Throws if it exists and cannot be read.
[[nodiscard]] History openHistory(const StateDir& dir, const LedgerPlace& ledger);

// Reads all of the ledger. If it is damaged, saves its records in a new one and sets it aside.
// False if it is sound, or not the caller's to change.
bool repairLedger(const StateDir& dir, const LedgerPlace& ledger);
// If `read` meets damage, this repairs the ledger. It still throws, since the answer is incomplete.
void readOrRepair(const StateDir& dir, const LedgerPlace& ledger,
                  const std::function<void()>& read);

}  // namespace runslot
