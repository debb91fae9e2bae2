#pragma once

#include "reports/runs.h"
#include "reports/totals.h"

// What `history` prints.
namespace runslot {

enum class Style { table, csv, json };

// A listing goes out as it is made, so that its length costs no memory.
struct Output {
  Style style{};
  std::function<void(std::string_view)> write;
};

// Each gives the number of rows.
std::int64_t listRuns(Runs& runs, const Query& query, const Output& out);
std::int64_t listWindows(const std::vector<Json>& windows, const Output& out);
std::int64_t listTotals(const GroupTotals& groups, GroupBy by, const Query& query,
                        const Output& out);

// Of every run that the query selects, whatever its limit. They are added to `all` too.
[[nodiscard]] GroupTotals totalsOf(Runs& runs, Query query, GroupBy by, UsageTotals& all);

}  // namespace runslot
