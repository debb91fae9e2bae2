#include "core/usage/diagnosis.h"

#include "core/usage/figure.h"
#include "core/usage/memory.h"

namespace runslot {
namespace {

// The number of CPUs that the job could count on.
int cpusOf(const Record& record) {
  return std::max(
      static_cast<int>(std::ceil(record.grant.cpus.value_or(record.grant.cpuset.size()))), 1);
}

// The CPUs that it surely had work for.
Figure wantedCpus(const Record& record, const std::optional<Demand>& demand) {
  if (!record.cpu.average) return std::nullopt;
  return std::max(wholeCpus(*record.cpu.average), demand ? demand->sustained : 1);
}

// The CPUs that the job would have used if it had never waited for one.
double unhinderedUse(const Record& record) {
  if (record.cpu.demand) return *record.cpu.demand;
  const Figure waiting = quotient(record.cpu.waiting_seconds, record.activeSeconds());
  return *record.cpu.average / (1 - std::min(waiting.value_or(0), 0.99));
}

std::optional<Verdict> verdictOf(const Record& record, const std::optional<Demand>& demand) {
  if (!record.cpu.efficiency) return std::nullopt;
  const Figure active = record.activeSeconds();
  Figure delay = std::max(record.cpu.throttled_seconds, record.cpu.waiting_seconds);
  if (demand) delay = std::max(delay, Figure(demand->waited / cpusOf(record)));
  const double wanted = unhinderedUse(record) / *record.grant.cpus;
  const bool held_back =
      wanted >= 0.75 && delay >= kShortestDelay && quotient(delay, active) >= 0.25;
  if (held_back || (active >= kShortestDiagnosed && wantedCpus(record, demand) > cpusOf(record)))
    return Verdict::starved;
  return wanted < 0.5 ? Verdict::wasteful : Verdict::fits;
}

// The share of its time that each cause cost it.
std::map<Cause, Figure> lossesOf(const Record& record, const std::optional<Demand>& demand) {
  const Figure active = record.activeSeconds();
  std::map<Cause, Figure> losses;
  losses[Cause::suspended] = quotient(record.suspended_seconds, record.wall_seconds);
  if (record.memory.verdict == MemoryVerdict::tight || !record.memory.limit_bytes)
    losses[Cause::memory] = quotient(record.memory.waiting_seconds, active);
  if (!demand) return losses;

  // A thread that waits for a disk is no loss while the others keep the CPUs busy. Nor is it the
  // cause if it waits for pages that there was no room for.
  const int cpus = cpusOf(record);
  if (losses[Cause::memory] < kLeastLoss) {
    losses[Cause::io] = std::min(quotient(record.io.waiting_seconds, active),
                                 Figure(1 - *record.cpu.demand / cpus));
  }
  if (record.grant.placement == Placement::backfill) return losses;  // waiting is its part

  const auto lossBy = [&](double waited) {
    return waited / std::max(demand->wanted, demand->seconds);
  };
  if (quotient(record.cpu.throttled_seconds, active) >= kLeastLoss) {
    losses[Cause::throttled] = lossBy(demand->waited);
    return losses;
  }
  const double for_each_other = std::min(demand->beyond(cpus), demand->waited);
  const double when_bound = std::min(demand->beyond_affinity, demand->waited);
  losses[Cause::threads] = lossBy(for_each_other);
  losses[Cause::affinity] = lossBy(when_bound - for_each_other);
  losses[Cause::strangers] = lossBy(delayByOthers(record, *demand));
  // More CPUs are no remedy for a job that binds its threads to a few of those that it has.
  if (losses[Cause::affinity] >= kLeastLoss) losses.erase(Cause::threads);
  return losses;
}

std::optional<Cause> causeOf(const Record& record, const std::optional<Demand>& demand) {
  if (!(record.wall_seconds >= kShortestDiagnosed)) return std::nullopt;
  if (record.memory.verdict == MemoryVerdict::oom) return Cause::memory;
  const auto losses = lossesOf(record, demand);
  const auto largest = std::max_element(
      losses.begin(), losses.end(),
      [](const auto& one, const auto& other) { return one.second < other.second; });
  if (largest->second >= kLeastLoss) return largest->first;
  if (!demand) return std::nullopt;
  const Figure& cpus = record.grant.cpus;
  if (cpus && wantedCpus(record, demand) > cpusOf(record)) return Cause::threads;
  if (record.cpu.demand < 0.5 * std::min(cpus.value_or(1), 1.0)) return Cause::idle;
  return cpus > 1.0 && record.cpu.demand < 0.75 * *cpus ? Cause::serial : Cause::none;
}

Figure advisedCpus(const Record& record, const std::optional<Demand>& demand) {
  const Figure request = record.requestedCpus();
  const Figure wanted = wantedCpus(record, demand);
  if (!(record.activeSeconds() >= kShortestDiagnosed) || !wanted) return request;
  if (request &&
      (wanted > std::ceil(*request) || (record.cause == Cause::throttled && wanted > request)))
    return wanted;
  // A job that lacked memory says nothing of the CPUs that it would have used.
  if (!demand || doubtOf(record) || record.cause == Cause::memory) return request;
  return std::min<double>(std::max(demand->enoughCpus(), waitedForDisk(record) ? 2 : 1),
                          request.value_or(std::max<double>(cpusOf(record), *wanted)));
}

Record::Count advisedMemory(const Record& record) {
  const Record::Memory& memory = record.memory;
  const Record::Count& request = memory.requested_bytes;
  if (memory.verdict == MemoryVerdict::tight && memory.needed_bytes)
    return std::max(request, Record::Count(requestAbove(*memory.needed_bytes)));
  if (memory.verdict == MemoryVerdict::tight || memory.verdict == MemoryVerdict::oom) {
    // Nobody knows how much it would have taken.
    const Record::Count had = std::max({request, memory.limit_bytes, memory.peak_anon_bytes});
    return had ? Record::Count(roundRequest(2 * *had)) : std::nullopt;
  }
  const bool may_shrink = memory.needed_bytes && !doubtOf(record) &&
                          (!request || memory.verdict == MemoryVerdict::wasteful);
  return may_shrink ? requestAbove(*memory.needed_bytes) : request;
}

}  // namespace

void diagnose(Record& record, const std::optional<Demand>& demand) {
  record.verdict = verdictOf(record, demand);
  record.cause = causeOf(record, demand);
  record.advice = {advisedCpus(record, demand), advisedMemory(record)};
}

double delayByOthers(const Record& record, const Demand& demand) {
  return std::max(demand.waited - std::max(demand.beyond(cpusOf(record)), demand.beyond_affinity),
                  0.0);
}

bool waitedForDisk(const Record& record) {
  return quotient(record.io.waiting_seconds, record.activeSeconds()) >= 0.1;
}

std::optional<Doubt> doubtOf(const Record& record) {
  if (record.status != Status::finished) return Doubt::unfinished;
  if (!(record.activeSeconds() >= kShortestDiagnosed)) return Doubt::brief;
  if (record.exit_code.value_or(0) != 0 || record.memory.oom_kills > 0U) return Doubt::failed;
  return std::nullopt;
}

Record::Advice adviceIn(const Record& record) {
  if (record.advice.cpus || record.advice.memory_bytes) return record.advice;
  return {advisedCpus(record, {}), advisedMemory(record)};
}

}  // namespace runslot
