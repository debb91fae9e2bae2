#include "reports/forecast_run.h"

#include "core/policy/callers.h"
#include "core/policy/request.h"

namespace runslot {
namespace {

// On a full node, an elastic job gets its neighbours' CPUs about this long after it wants them.
constexpr double kSecondsToBorrow = 1;

// A record has all the waiting of its threads, and only its cause says for whom they waited. So a
// job with another cause than `strangers` counts only if nothing of its own can explain the wait.
bool waitedForOthers(const Record& record) {
  if (record.cause == Cause::strangers) return true;
  const bool by_itself = record.cause == Cause::threads || record.cause == Cause::affinity ||
                         record.cause == Cause::throttled || record.cpu.throttled_seconds > 0.0;
  return record.cause && !by_itself &&
         wholeCpus(record.cpu.demand.value_or(0)) <= record.grant.cpus;
}

// Calls `visit` with the cores and the seconds of each step of the timeline, or else of the whole.
void forEachStep(const Record& record, const CpuUseOfRun& use, const auto& visit) {
  if (use.is_averaged) {
    visit(record.cpu.seconds.value_or(0) / use.active_seconds, use.active_seconds);
    return;
  }
  double left = record.wall_seconds.value_or(0);
  for (const double cores : record.timeline->cores) {
    visit(cores, std::clamp(left, 0.0, record.timeline->step_seconds));
    left -= record.timeline->step_seconds;
  }
}

// The job is taken to have waited in each step in proportion to what it ran there. So its rests do
// not count, and neither do the steps in which it had all of its request.
Figure withheldFrom(const Record& record, const CpuUseOfRun& use) {
  if (!record.cpu.demand) return std::nullopt;
  const Figure stretch = quotient(*record.cpu.demand * use.active_seconds, record.cpu.seconds);
  if (!stretch || !waitedForOthers(record)) return 0;
  double withheld = 0;
  double delay = 0;
  forEachStep(record, use, [&](double cores, double seconds) {
    const double wanted = std::min(cores * *stretch, record.grant.cpus.value_or(CpuSet::kLimit));
    const double missed = std::max(wanted - cores, 0.0) * seconds;
    withheld += missed;
    delay += missed / std::max(wanted, 1.0);
  });
  if (use.active_seconds < kLeastSlowdown * (use.active_seconds - delay)) return 0;
  // Had it lost more to others, they would be its cause, unless another cost it more still.
  const double most = kLeastLoss * std::max(*record.cpu.demand, 1.0) * use.active_seconds;
  return record.cause == Cause::strangers ? withheld : std::min(withheld, most);
}

// Whether the run had CPUs of its own, and not only on paper.
bool hadOwnCpus(const ListedRecord& record) {
  return record.isNodesRecord() && record.grant.mode == Mode::enforce &&
         ownsCpus(record.grant.placement);
}

// An observed job is placed on paper, so its record too says if the node had no CPUs to spare.
bool nodeHadRoom(const Record& record) {
  return !record.grant.fallback && !record.grant.promoted &&
         !(quotient(record.grant.shared_seconds, record.wall_seconds) >= kLeastLoss);
}

}  // namespace

std::optional<CpuUseOfRun> cpuUseOf(const ListedRecord& record) {
  const auto& timeline = record.timeline;
  CpuUseOfRun use{
      .request = record.grant.cpus.value_or(0),
      .active_seconds = record.activeSeconds().value_or(0),
      .is_averaged = !timeline || timeline->step_seconds <= 0 || timeline->cores.empty()};
  if (!record.cpu.seconds || use.active_seconds <= 0 ||
      record.grant.placement == Placement::backfill || record.job.self_test)
    return std::nullopt;

  // The timeline of a job that was elastic has its waits for a loan in it already.
  const bool has_borrowed = hadOwnCpus(record) && record.grant.placement == Placement::elastic;
  double before = 0;
  forEachStep(record, use, [&](double cores, double seconds) {
    const bool rises = std::exchange(before, cores) <= use.request * kLeastSlowdown;
    use.within += std::min(cores, use.request) * seconds;
    if (cores <= use.request) return;
    use.beyond += (cores - use.request) * seconds;
    if (!rises || has_borrowed) return;
    const double missed = (cores - use.request) * std::min(seconds, kSecondsToBorrow);
    use.beyond_before_loan += missed;
    use.delay_before_loan += missed / cores;
  });
  use.withheld = withheldFrom(record, use);
  return use;
}

EffectOnRun effectOf(const Policy& policy, const ListedRecord& record, const CpuUseOfRun& use) {
  EffectOnRun effect{.idle_seconds_taken = use.beyond};
  if (policy.mode != Mode::enforce) return effect;

  CpuRequest request{.cpus = use.request};
  // A pod that may exceed its request is elastic, and any other is held by its own limit.
  if (callerNamed(record.job.scheduler).shares == SharesAre::any_request)
    request.placement = Placement::elastic;
  const Placement placement = withWants({}, request, {}, policy).wanted;
  // A job with a fraction of a CPU, or with none, is placed as shared.
  const bool owns =
      ownsCpus(placement) && use.request >= 1 && use.request == std::floor(use.request);
  if (placement == Placement::pinned || policy.cap) effect.idle_seconds_taken = 0;
  if ((owns && placement == Placement::pinned) || (policy.cap && use.request > 0)) {
    effect.lost_seconds = use.beyond;
    effect.slowdown += use.beyond / use.request / use.active_seconds;
  } else if (owns) {
    effect.lost_seconds = use.beyond_before_loan;
    effect.slowdown += use.delay_before_loan / use.active_seconds;
  }
  // CPUs of its own keep other jobs away. If it had those already, no job held it up.
  if (owns && nodeHadRoom(record) && !hadOwnCpus(record))
    effect.gained_seconds = use.withheld.value_or(0);
  return effect;
}

}  // namespace runslot
