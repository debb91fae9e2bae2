#pragma once

#include <map>

#include "core/ledger/query.h"
#include "core/usage/summary.h"

namespace runslot {

// By the group's name. Runs that have none, such as jobs without an owner, are a group too.
using GroupTotals = std::map<std::optional<std::string>, UsageTotals>;

// One object for each group, with its name under `key`, by the query's sort and limit.
[[nodiscard]] std::vector<Json> ranked(const GroupTotals& groups, std::string_view key,
                                       const Query& query);

// Sentences for totals that rest partly on HTCondor's figures, or lack the score of some runs.
[[nodiscard]] Strings caveatsOf(const UsageTotals& all);

}  // namespace runslot
