#include "reports/overview.h"

#include "reports/forecast.h"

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
  largest.insert(place, {run.record.job.id.value_or(run.record.run), run.group, totals});
  if (largest.size() > Overview::kMostRanked) largest.pop_back();
}

// A run's time, from its start to its end.
Overview::Period spanOf(const Summary& run) {
  const Nanos ended = sinceEpochOf(run.ended);
  return {ended - fromSeconds(std::min(run.record.wall_seconds.value_or(0), toSeconds(ended))),
          ended};
}

std::optional<Part> partOf(const Overview::Period& span, const Overview::Period& period) {
  const bool ends_in_it = span.until >= period.since && span.until < period.until;
  const Nanos overlap = std::min(span.until, period.until) - std::max(span.since, period.since);
  if (overlap <= 0s && !(ends_in_it && span.since == span.until)) return std::nullopt;
  return Part{quotient(toSeconds(overlap), toSeconds(span.until - span.since)).value_or(1),
              span.until <= period.until};
}

}  // namespace

Query Overview::cover(Query query, Nanos now_since_epoch) {
  if (query.until) period.until = sinceEpochOf(*query.until);
  if (query.since) {
    period.since = sinceEpochOf(*query.since);
    const Nanos length = std::max(std::min(period.until, now_since_epoch) - period.since, Nanos{});
    period_before = {std::max(period.since - length, Nanos{}), period.since};
    query.since = rfc3339(period_before->since);
  }
  // A run counts for the time that it ran in the period, whenever it ended.
  query.started_before = std::exchange(query.until, std::nullopt);
  return query;
}

void Overview::add(const Summary& run) {
  const Period span = spanOf(run);
  const auto& receiver = delivery_by_accounting_group ? run.record.job.group : run.group;
  if (const auto earlier = period_before ? partOf(span, *period_before) : std::nullopt) {
    all_before.add(run, *earlier);
    delivered_before[receiver].add(run, *earlier);
  }
  const auto part = partOf(span, period);
  if (!part) return;
  all.add(run, *part);
  delivered[receiver].add(run, *part);
  groups[run.group].add(run, *part);
  const std::int64_t last_day = std::min(span.until, period.until) / 24h;
  for (std::int64_t day = std::max(std::max(span.since, period.since) / 24h, last_day - kMostDays);
       day <= last_day; ++day) {
    const Period in_day{std::max<Nanos>(day * 24h, period.since),
                        std::min<Nanos>((day + 1) * 24h, period.until)};
    if (const auto of_day = partOf(span, in_day)) days[day].add(run, *of_day);
  }
  if (run.record.cause) causes[*run.record.cause].add(run, *part);
  UsageTotals alone;
  alone.add(run, *part);
  countIn(cpu_spread, alone.efficiency());
  countIn(memory_spread, alone.memoryEfficiency());
  countIn(gpu_spread, alone.gpuEfficiency());
  rankIn(gpu_wasters, run, alone, &UsageTotals::wasted_gpu_hours);
  rankIn(cpu_wasters, run, alone, &UsageTotals::wasted_core_hours);
  rankIn(memory_wasters, run, alone, &UsageTotals::wasted_gib_hours);
}

}  // namespace runslot
