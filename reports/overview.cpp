#include "reports/overview.h"

#include "reports/forecast_run.h"

namespace runslot {
namespace {

void countIn(Overview::Spread& spread, const Figure& efficiency) {
  if (!efficiency) return;
  ++(efficiency > kLeastSlowdown
         ? spread.back()
         : spread.at(static_cast<std::size_t>(std::clamp(*efficiency * 10, 0.0, 9.0))));
}

void addWaste(Overview::Waste& waste, const Figure& held, const Figure& used,
              const Figure& wasted_hours) {
  if (!wasted_hours) return;
  waste = {waste.runs + 1, waste.held + held.value_or(0), waste.used + used.value_or(0),
           waste.wasted_hours + *wasted_hours};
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
  if (run.record.memory.oom_kills > 0U && part->has_end && out_of_memory.size() < kMostRanked)
    out_of_memory.push_back(run);
  UsageTotals alone;
  alone.add(run, *part);
  countIn(cpu_spread, alone.efficiency());
  countIn(memory_spread, alone.memoryEfficiency());
  countIn(gpu_spread, alone.gpuEfficiency());
  const Record::Names& job = run.record.job;
  Batch& batch = batches[{job.id ? clusterOf(job.id) : job.batch, run.group}];
  addWaste(batch.cpu, alone.measured_grant_seconds, alone.cpu_seconds_in_grants,
           alone.wasted_core_hours);
  addWaste(batch.memory, alone.requested_gib_hours, alone.used_gib_hours, alone.wasted_gib_hours);
  addWaste(batch.gpu, alone.measured_gpu_hours, alone.busy_gpu_hours, alone.wasted_gpu_hours);
}

std::vector<Overview::Waster> Overview::wasters(Waste Batch::*resource) const {
  std::vector<Waster> largest;
  for (const auto& [names, batch] : batches) {
    const Waste& waste = batch.*resource;
    const auto place = std::find_if(largest.begin(), largest.end(), [&](const Waster& other) {
      return waste.wasted_hours > other.waste.wasted_hours;
    });
    if (waste.wasted_hours > 0) largest.insert(place, {names.first, names.second, waste});
    if (largest.size() > kMostRanked) largest.pop_back();
  }
  return largest;
}

}  // namespace runslot
