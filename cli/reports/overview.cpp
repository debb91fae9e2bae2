#include "cli/reports/overview.h"

#include "core/usage/forecast.h"

namespace runslot {
namespace {

void countIn(Overview::Spread& spread, const Figure& efficiency) {
  if (!efficiency) return;
  ++(efficiency > kLeastSlowdown
         ? spread.back()
         : spread.at(static_cast<std::size_t>(std::clamp(*efficiency * 10, 0.0, 9.0))));
}

void rankIn(std::vector<Overview::Waster>& largest, const Summary& run, const UsageTotals& totals,
            Figure UsageTotals::*waste) {
  const auto place = std::find_if(largest.begin(), largest.end(), [&](const auto& other) {
    return totals.*waste > other.totals.*waste;
  });
  if (!(totals.*waste > 0.0) || (place == largest.end() && largest.size() == Overview::kMostRanked))
    return;
  largest.insert(place, {run, totals});
  if (largest.size() > Overview::kMostRanked) largest.pop_back();
}

}  // namespace

void Overview::add(const Summary& run) {
  all.add(run);
  groups[run.group].add(run);
  days[run.ended.substr(0, 10)].add(run);
  if (run.cause) causes[*run.cause].add(run);
  UsageTotals alone;
  alone.add(run);
  countIn(cpu_spread, alone.efficiency());
  countIn(memory_spread, alone.memoryEfficiency());
  rankIn(cpu_wasters, run, alone, &UsageTotals::wasted_core_hours);
  rankIn(memory_wasters, run, alone, &UsageTotals::wasted_gib_hours);
}

}  // namespace runslot
