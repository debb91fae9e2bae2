#include "core/usage/diagnosis.h"

#include "core/usage/figure.h"
#include "core/usage/memory.h"

namespace runslot {
namespace {

// A smaller request is advised only if it is at most this share of the old one. So the next run,
// which differs a little, is not told to change again.
constexpr double kWorthLowering = 0.75;

// The number of CPUs that the job could count on.
int cpusOf(const Record& record) {
  return std::max(
      static_cast<int>(std::ceil(record.grant.cpus.value_or(record.grant.cpuset.size()))), 1);
}

// The CPUs that it surely had work for.
Figure wantedCpus(const Record& record, const std::optional<Demand>& demand) {
  if (!record.cpu.average) return std::nullopt;
  return std::max(wholeCpus(*record.cpu.average), demand ? demand->sustained() : 1);
}

bool isDiagnosed(const Record& record, const std::optional<Demand>& demand) {
  return demand && record.activeSeconds() >= kShortestDiagnosed;
}

bool hasGpuThat(const Record& record, std::optional<GpuVerdict> verdict) {
  return std::any_of(record.gpus.begin(), record.gpus.end(),
                     [&](const Record::GpuUse& gpu) { return gpu.verdict == verdict; });
}

// A job that lacked memory says nothing of the CPUs that it would have used. One whose GPU may have
// waited for it should put its CPUs to work, since a GPU costs more than they do.
bool keepsItsCpus(const Record& record) {
  const auto may_have_waited = [&](const Record::GpuUse& gpu) {
    return quotient(gpu.busy_seconds, record.activeSeconds()) < 1 - kLeastLoss;
  };
  return record.cause == Cause::memory ||
         std::any_of(record.gpus.begin(), record.gpus.end(), may_have_waited);
}

// The smaller number of CPUs with which this run would have taken about as long.
Figure fewerCpus(const Record& record, const Demand& demand) {
  const Figure enough = demand.enoughCpus();
  const Figure had = record.grant.cpus ? record.grant.cpus : record.requestedCpus();
  return !keepsItsCpus(record) && enough <= product(had, kWorthLowering) ? enough : std::nullopt;
}

bool lacksCpus(std::optional<Cause> cause) {
  return cause == Cause::threads || cause == Cause::throttled;
}

// The share of its time that each cause cost it.
std::map<Cause, Figure> lossesOf(const Record& record, const std::optional<Demand>& demand) {
  const Figure active = record.activeSeconds();
  std::map<Cause, Figure> losses;
  losses[Cause::suspended] = quotient(record.suspended_seconds, record.wall_seconds);
  if (record.memory.verdict == MemoryVerdict::tight || !record.memory.limit_bytes)
    losses[Cause::memory] = quotient(record.memory.waiting_seconds, active);
  if (!isDiagnosed(record, demand)) return losses;

  // A thread that waits for a disk is no loss while the others keep the CPUs busy. Nor is it the
  // cause if it waits for pages that there was no room for.
  const int cpus = cpusOf(record);
  if (losses[Cause::memory] < kLeastLoss) {
    losses[Cause::io] = std::min(quotient(record.io.waiting_seconds, active),
                                 Figure(1 - *record.cpu.demand / cpus));
  }
  // Backfill is meant to wait for CPUs, so waiting is no cause.
  if (record.grant.placement == Placement::backfill) return losses;

  const auto lossBy = [&](double waited, double wanted) {
    return waited / std::max(wanted, demand->seconds);
  };
  if (quotient(record.cpu.throttled_seconds, active) >= kLeastLoss) {
    losses[Cause::throttled] = lossBy(demand->waited, demand->wanted);
    return losses;
  }
  if (demand->sustained() > cpus)
    losses[Cause::threads] = lossBy(demand->excess(cpus), demand->wanted);
  // The other two are shares of what its own CPUs could have given it, whatever more it wanted.
  const double for_each_other = std::min(demand->beyond(cpus), demand->waited);
  const double when_bound = std::min(demand->beyond_affinity, demand->waited);
  const double within_reach = demand->wanted - for_each_other;
  losses[Cause::affinity] = lossBy(when_bound - for_each_other, within_reach);
  losses[Cause::strangers] = lossBy(delayByOthers(record, *demand), within_reach);
  // More CPUs are no remedy for a job that binds its threads to a few of those that it has.
  if (losses[Cause::affinity] >= kLeastLoss) losses.erase(Cause::threads);
  return losses;
}

std::optional<Cause> causeOf(const Record& record, const std::optional<Demand>& demand) {
  if (memoryIsGuessed(record)) return Cause::memory;
  if (!(record.wall_seconds >= kShortestDiagnosed)) return std::nullopt;
  const auto losses = lossesOf(record, demand);
  const auto largest = std::max_element(
      losses.begin(), losses.end(),
      [](const auto& one, const auto& other) { return one.second < other.second; });
  if (largest->second >= kLeastLoss) return largest->first;
  if (!isDiagnosed(record, demand)) return std::nullopt;
  const bool slept = record.cpu.demand < 0.5 * std::min(record.grant.cpus.value_or(1), 1.0);
  if (hasGpuThat(record, GpuVerdict::wasteful)) return slept ? Cause::idle : Cause::feeding;
  if (hasGpuThat(record, GpuVerdict::fits)) return Cause::gpu;
  if (hasGpuThat(record, std::nullopt)) return std::nullopt;  // it may have waited for that
  if (slept) return Cause::idle;
  return record.grant.cpus && fewerCpus(record, *demand) ? Cause::serial : Cause::none;
}

Figure advisedCpus(const Record& record, const std::optional<Demand>& demand) {
  const Figure request = record.requestedCpus();
  const Figure wanted = wantedCpus(record, demand);
  if (!(record.activeSeconds() >= kShortestDiagnosed) || !wanted || record.cause == Cause::memory)
    return request;
  if (lacksCpus(record.cause))
    return std::max({request, wanted, Figure(std::floor(record.grant.cpus.value_or(0)) + 1)});
  // Neither the kernel's totals nor backfill's waiting give a cause.
  if ((!demand || !record.grant.cpus) && request && wanted > std::ceil(*request)) return wanted;
  if (!demand || doubtOf(record)) return request;
  if (request) return fewerCpus(record, *demand).value_or(*request);
  if (keepsItsCpus(record)) return std::nullopt;
  return std::min<double>(demand->enoughCpus(), std::max<double>(cpusOf(record), *wanted));
}

// For a run that is too short for a cause, or whose threads were not seen.
Verdict verdictOfTotals(const Record& record) {
  const Figure active = record.activeSeconds();
  const double waiting = quotient(record.cpu.waiting_seconds, active).value_or(0);
  const double wanted =
      record.cpu.demand.value_or(*record.cpu.average / (1 - std::min(waiting, 0.99))) /
      *record.grant.cpus;
  const Figure delay = std::max(record.cpu.throttled_seconds, record.cpu.waiting_seconds);
  if (wanted >= 0.75 && delay >= kShortestDelay && quotient(delay, active) >= 0.25)
    return Verdict::starved;
  return wanted < 0.5 && record.grant.cpus > 1.0 && !keepsItsCpus(record) ? Verdict::wasteful
                                                                          : Verdict::fits;
}

std::optional<Verdict> verdictOf(const Record& record, const std::optional<Demand>& demand) {
  if (!record.cpu.efficiency) return std::nullopt;
  if (lacksCpus(record.cause) || record.advice.cpus > record.requestedCpus())
    return Verdict::starved;
  if (!isDiagnosed(record, demand)) return verdictOfTotals(record);
  if (fewerCpus(record, *demand)) return Verdict::wasteful;
  return record.cause == Cause::affinity || record.cause == Cause::strangers ? Verdict::starved
                                                                             : Verdict::fits;
}

// What the workers that it may start on the advised CPUs would hold. A program that counts its CPUs
// starts up to two for each and two more, as ninja does. One that had more than that did not count.
std::uint64_t memoryOfMoreWorkers(const Record& record) {
  const int cpus = cpusOf(record);
  const double advised = record.advice.cpus.value_or(0);
  const Figure request = record.requestedCpus();
  if (!request || advised <= std::max<double>(*request, cpus) || advised > 2 * cpus + 2) return 0;
  const auto held = static_cast<double>(record.memory.peak_anon_bytes.value_or(0));
  return static_cast<std::uint64_t>(held * (advised / cpus - 1));
}

Record::Count advisedMemory(const Record& record) {
  const Record::Memory& memory = record.memory;
  const Record::Count& request = memory.requested_bytes;
  const std::uint64_t more = memoryOfMoreWorkers(record);
  if (memoryIsGuessed(record)) return guessedMemory(memory);
  if (!memory.needed_bytes) return request && more > 0 ? roundRequest(*request + more) : request;
  const Record::Count enough = requestAbove(*memory.needed_bytes + more);
  if (!doubtOf(record) && (!request || memory.verdict == MemoryVerdict::wasteful)) return enough;
  const bool may_grow = memory.verdict == MemoryVerdict::tight || more > 0;
  return may_grow ? std::max(request, enough) : request;
}

// A runtime whose heap is full ends with an error, and the kernel kills nothing.
void blameFullHeap(Record& record) {
  if (record.memory.need_unknown == NeedUnknown::heap && record.exit_code.value_or(0) != 0)
    record.memory.verdict = MemoryVerdict::tight;
}

// Memory that its next run is meant to fill with more workers is not wasted.
void keepRoomForWorkers(Record& record) {
  Record::Memory& memory = record.memory;
  if (memory.verdict != MemoryVerdict::wasteful) return;
  const std::uint64_t grown = memory.needed_bytes.value_or(0) + memoryOfMoreWorkers(record);
  if (record.cause == Cause::feeding || quotient(grown, memory.requested_bytes) >= 0.5)
    memory.verdict = MemoryVerdict::fits;
}

}  // namespace

void diagnose(Record& record, const std::optional<Demand>& demand) {
  blameFullHeap(record);
  record.cause.reset();
  record.cause = causeOf(record, demand);
  record.advice.cpus = advisedCpus(record, demand);
  record.verdict = verdictOf(record, demand);
  keepRoomForWorkers(record);
  record.advice.memory_bytes = advisedMemory(record);
}

double delayByOthers(const Record& record, const Demand& demand) {
  return std::max(demand.waited - std::max(demand.beyond(cpusOf(record)), demand.beyond_affinity),
                  0.0);
}

bool memoryIsGuessed(const Record& record) {
  const Record::Memory& memory = record.memory;
  return memory.verdict == MemoryVerdict::oom ||
         (memory.verdict == MemoryVerdict::tight && !memory.needed_bytes);
}

Record::Count guessedMemory(const Record::Memory& memory) {
  Record::Count had = std::max(memory.requested_bytes, memory.limit_bytes);
  if (!memory.limit_bytes && memory.peak_anon_bytes > had)
    had = roundRequest(*memory.peak_anon_bytes);
  return had ? Record::Count(2 * *had) : std::nullopt;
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
