#include "reports/fit/pool_gain.h"

#include "core/model/request.h"
#include "reports/fit/way_back.h"

namespace runslot {
namespace {

// The timer fits every few minutes. Here that is whenever the runs have grown by this factor.
constexpr double kGrowthBetweenFits = 1.05;

}  // namespace

void PoolGain::add(const Record& record) {
  const Record::Names& job = record.job;
  const Figure seconds = record.activeSeconds();
  if (job.scheduler != "htcondor" || !record.started || !(seconds > 0.0) ||
      !record.memory.requested_bytes)
    return;
  const Shape asked{record.requestedCpus().value_or(1),
                    static_cast<double>(*record.memory.requested_bytes >> 20),
                    static_cast<double>(record.gpus.size())};
  const std::string cluster = fmt::format("{}#{}#{}", scheddOf(job.global_id),
                                          clusterOf(job.id).value_or(""), job.owner.value_or(""));
  const double start = toSeconds(sinceEpochOf(*record.started));
  const auto need = needOf(record);
  clusters_[{cluster, asked}].push_back(
      {start, start + *record.wall_seconds, need.value_or(RunNeed{asked.memory_mib, *seconds}),
       need.has_value(), record.kind == Kind::container ? stuckSeconds(machines_, true) : 0});
}

PoolGain::Outcome PoolGain::outcome() const {
  Outcome outcome;
  double cost_as_asked = 0;
  double cost_as_fitted = 0;
  for (const auto& [key, runs] : clusters_) {
    const Shape& asked = key.second;
    const double at_once = machines_.atOnce(asked);
    if (at_once == 0) continue;
    std::vector<PastRun> by_start = runs;
    std::vector<PastRun> by_end = runs;
    std::ranges::stable_sort(by_start, {}, &PastRun::start);
    std::ranges::stable_sort(by_end, {}, &PastRun::end);

    Needs needs;
    Shape first = asked;
    double ended = 0;
    double ended_at_last_fit = 0;
    auto next_to_end = by_end.begin();
    for (const PastRun& run : by_start) {
      for (; next_to_end != by_end.end() && next_to_end->end <= run.start; ++next_to_end, ++ended) {
        if (next_to_end->is_measured) needs.add(next_to_end->need);
      }
      if (ended > ended_at_last_fit * kGrowthBetweenFits) {
        first.memory_mib =
            bestSizing(needs, asked, first.memory_mib, machines_, run.stuck_seconds).memory_mib;
        ended_at_last_fit = ended;
      }
      const bool is_fitted = first.memory_mib < asked.memory_mib;
      const bool is_retried = is_fitted && run.need.mib > first.memory_mib;
      ++outcome.runs;
      if (is_fitted) ++outcome.fitted_runs;
      if (is_retried) ++outcome.retried_runs;
      cost_as_asked += run.need.seconds / at_once;
      cost_as_fitted += run.need.seconds / machines_.atOnce(first);
      if (is_retried)
        cost_as_fitted += run.stuck_seconds / machines_.atOnce(first) + run.need.seconds / at_once;
    }
  }
  outcome.gain = rounded(quotient(cost_as_asked, cost_as_fitted), 1e3);
  return outcome;
}

}  // namespace runslot
