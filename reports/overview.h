#pragma once

#include "core/ledger/query.h"
#include "reports/totals.h"

namespace runslot {

// What the HTML report shows of some runs. Its size does not grow with their number.
struct Overview {
  static constexpr std::size_t kMostRanked = 10;
  static constexpr std::int64_t kMostDays = 732;
  // Runs by their efficiency, in tenths. The last takes those that used clearly more than they
  // asked for.
  using Spread = std::array<std::int64_t, 11>;

  struct Waster {
    std::string job;  // or the run's key
    Record::Text group;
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

  // Takes its periods from a query. It gives the query for every run that touches them.
  [[nodiscard]] Query cover(Query query, Nanos now_since_epoch);
  void add(const Summary& run);
};

}  // namespace runslot
