#pragma once

#include "cli/reports/ranking.h"

namespace runslot {

// What the HTML report shows of some runs. Its size does not grow with their number.
struct Overview {
  static constexpr std::size_t kMostRanked = 10;
  // Runs by their efficiency, in tenths. The last takes those that used clearly more than they
  // asked for.
  using Spread = std::array<std::int64_t, 11>;

  struct Waster {
    Summary run;
    UsageTotals totals;
  };

  UsageTotals all;
  GroupTotals groups;
  std::map<std::string, UsageTotals, std::less<>> days;  // by the UTC date of a run's end
  std::map<Cause, UsageTotals> causes;
  Spread cpu_spread{};
  Spread memory_spread{};
  std::vector<Waster> cpu_wasters;  // the largest first
  std::vector<Waster> memory_wasters;

  void add(const Summary& run);
};

}  // namespace runslot
