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

// A run's time, from its start to its end.
Overview::Period spanOf(const Summary& run) {
  const Nanos ended = sinceEpochOf(run.ended);
  return {ended - fromSeconds(std::min(run.wall_seconds.value_or(0), toSeconds(ended))), ended};
}

// A run's use is taken to have been even over its time.
std::optional<Summary> partOf(const Summary& run, const Overview::Period& span,
                              const Overview::Period& period) {
  const bool ends_in_it = span.until >= period.since && span.until < period.until;
  const Nanos overlap = std::min(span.until, period.until) - std::max(span.since, period.since);
  if (overlap <= 0s && !(ends_in_it && span.since == span.until)) return std::nullopt;
  Summary part = run;
  part.shorten(quotient(toSeconds(overlap), toSeconds(span.until - span.since)).value_or(1));
  if (span.until > period.until) part.oom_kills.reset();
  return part;
}

}  // namespace

void Overview::add(const Summary& whole) {
  const Period span = spanOf(whole);
  const auto& receiver = delivery_by_accounting_group ? whole.accounting_group : whole.group;
  if (const auto earlier = period_before ? partOf(whole, span, *period_before) : std::nullopt) {
    all_before.add(*earlier);
    delivered_before[receiver].add(*earlier);
  }
  const auto part = partOf(whole, span, period);
  if (!part) return;
  const Summary& run = *part;
  all.add(run);
  delivered[receiver].add(run);
  groups[run.group].add(run);
  const std::int64_t last_day = std::min(span.until, period.until) / 24h;
  for (std::int64_t day = std::max(std::max(span.since, period.since) / 24h, last_day - kMostDays);
       day <= last_day; ++day) {
    const Period in_day{std::max<Nanos>(day * 24h, period.since),
                        std::min<Nanos>((day + 1) * 24h, period.until)};
    if (const auto of_day = partOf(whole, span, in_day)) days[day].add(*of_day);
  }
  if (run.cause) causes[*run.cause].add(run);
  UsageTotals alone;
  alone.add(run);
  countIn(cpu_spread, alone.efficiency());
  countIn(memory_spread, alone.memoryEfficiency());
  countIn(gpu_spread, alone.gpuEfficiency());
  rankIn(gpu_wasters, run, alone, &UsageTotals::wasted_gpu_hours);
  rankIn(cpu_wasters, run, alone, &UsageTotals::wasted_core_hours);
  rankIn(memory_wasters, run, alone, &UsageTotals::wasted_gib_hours);
}

}  // namespace runslot
