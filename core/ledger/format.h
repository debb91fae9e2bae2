#pragma once

#include <span>
#include <string_view>

#include "core/ledger/sqlite.h"
#include "core/model/fields.h"

namespace runslot {

// The columns of the table of runs, after "seq", "run" and "at".
[[nodiscard]] std::vector<Column> runColumns();

// Step n takes a ledger from format n to n + 1. A released step never changes.
[[nodiscard]] std::span<const std::string_view> ledgerSteps();

// What to select a ledger's runs from. A reader does not migrate, so it gets NULL for the columns
// that the ledger lacks.
[[nodiscard]] std::string runsTableOf(Database& db);

// All missing steps or none. A ledger from a later release is left as it is.
void migrate(Database& db, std::span<const std::string_view> steps);

}  // namespace runslot
