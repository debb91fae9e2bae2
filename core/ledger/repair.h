#pragma once

#include "core/ledger/sqlite.h"

// Finds damage in a ledger, and saves what is still readable.
namespace runslot {

// Reads all of the file.
[[nodiscard]] bool isDamaged(const Path& file);

// Reads a few hundred runs after `seq`, and throws as any reader would if they are damaged. Gives
// the `seq` for the next call, which is 0 again after the last run.
[[nodiscard]] std::int64_t checkRunsAfter(const Path& file, std::int64_t seq);

// Throws unless its disk has room for salvageLedger().
void requireRoomForCopy(const Path& file);

// Sets the ledger aside, and gives its new name. A new ledger takes its place, with all that can
// still be read and the same cursors. Nobody may be writing to the ledger.
Path salvageLedger(const Path& file);

// Renames the ledger without saving anything, and gives its new name.
Path setAside(const Path& file);

// The names of the files that were set aside, and that nobody has removed.
[[nodiscard]] Strings ledgersSetAside(const Path& file);

}  // namespace runslot
