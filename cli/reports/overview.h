#pragma once

#include "cli/reports/ranking.h"

namespace runslot {

// What the HTML report shows of some runs. Its size does not grow with their number.
struct Overview {
  static constexpr std::size_t kMostRanked = 10;
  static constexpr std::int64_t kMostDays = 732;
  // Runs by their efficiency, in tenths. The last takes those that used clearly more than they
  // asked for.
  using Spread = std::array<std::int64_t, 11>;

  struct Waster {
    Summary run;
    UsageTotals totals;
  };

  // Both since the epoch.
  struct Period {
    Nanos since{};
    Nanos until = Nanos::max();
  };

  // A run counts for the part of its time that lies in each.
  Period period;
  std::optional<Period> period_before;
  bool delivery_by_accounting_group = true;

  UsageTotals all;
  UsageTotals all_before;
  GroupTotals delivered;
  GroupTotals delivered_before;
  GroupTotals groups;
  std::map<std::int64_t, UsageTotals> days;  // by their number since the epoch, and so in UTC
  std::map<Cause, UsageTotals> causes;
  Spread cpu_spread{};
  Spread memory_spread{};
  Spread gpu_spread{};
  std::vector<Waster> cpu_wasters;  // the largest first
  std::vector<Waster> memory_wasters;
  std::vector<Waster> gpu_wasters;

  void add(const Summary& whole);
};

}  // namespace runslot
