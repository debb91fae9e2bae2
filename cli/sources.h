#pragma once

#include "reports/forecast_fit.h"
#include "reports/runs.h"

// The flags and the exit code that all reports share.
namespace runslot {

// The exit code of a report that lacks a part of what was asked for.
inline constexpr int kPartial = 3;

// Where a report takes its runs from, if not from this node.
struct SourceOptions {
  bool pool = false;
  std::optional<std::string> schedd;
  std::string timeout = "2m";
  Strings ledgers;

  [[nodiscard]] bool isNode() const { return !pool && ledgers.empty(); }
};

[[nodiscard]] Schedds scheddsOf(const SourceOptions& options);

// This node for its own runs, and else the machines of this host's pool.
[[nodiscard]] MachineSource machinesOf(const SourceOptions& options);

// Names each gap on standard error, and gives the program's exit code.
[[nodiscard]] int tellGaps(const Strings& gaps);

// Turns the times of a query, as they were typed, into RFC 3339.
void resolveTimes(Query& query);

}  // namespace runslot
