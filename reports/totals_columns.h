#pragma once

#include <functional>

#include "core/ledger/query.h"
#include "reports/totals.h"

namespace runslot {

// One figure of `history --by`.
struct TotalsColumn {
  std::string_view name;  // in the JSON and the CSV
  std::function<Json(const UsageTotals&)> of;
  std::optional<SortBy> sort;
  int table_place = 0;  // from 1; 0 if the table for people leaves it out
  const char* heading = nullptr;
  std::string (*format)(const Json&) = nullptr;
};

// In the order of the CSV. Each summed field of the record has one.
[[nodiscard]] const std::vector<TotalsColumn>& totalsColumns();

// One object for each group, with its name under `key`, by the query's sort and limit.
[[nodiscard]] std::vector<Json> ranked(const GroupTotals& groups, std::string_view key,
                                       const Query& query);

}  // namespace runslot
