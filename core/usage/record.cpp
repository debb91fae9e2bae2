#include "core/usage/record.h"

#include "core/usage/diagnosis.h"

namespace runslot {
namespace {

Figure secondsOf(const std::optional<Nanos>& duration) {
  return duration ? Figure(toSeconds(*duration)) : std::nullopt;
}

// The total is exact and the parts are not, so the parts only divide it.
CpuTimes since(const CpuTimes& end, const CpuTimes& start) {
  const auto grown = [&](Nanos CpuTimes::*part) {
    return std::max(end.*part - start.*part, Nanos{});
  };
  const Nanos total = grown(&CpuTimes::total);
  const double system_share = quotient(toSeconds(grown(&CpuTimes::system)),
                                       toSeconds(grown(&CpuTimes::user) + grown(&CpuTimes::system)))
                                  .value_or(0);
  const Nanos system = std::chrono::floor<std::chrono::microseconds>(total * system_share);
  return {total, total - system, system};
}

Record::Count ifPositive(std::int64_t count) {
  return count > 0 ? Record::Count(count) : std::nullopt;
}

std::vector<Record::Device> devicesOf(const Run& run) {
  CpuSet near;
  for (const Gpu& gpu : run.gpus) near |= gpu.cpus;
  const CpuSet& cpus = run.grant.own.empty() ? run.grant.cpus : run.grant.own;
  std::vector<Record::Device> devices;
  for (const Gpu& gpu : run.gpus) {
    devices.push_back({gpu.name, gpu.address, gpu.numa_node});
    if (!gpu.cpus.empty()) devices.back().near = cpus.within(near);
  }
  return devices;
}

Figure inCpus(std::int64_t milli) {
  return milli > 0 ? Figure(static_cast<double>(milli) / 1000) : std::nullopt;
}

// Backfill is granted nothing, so it can neither waste a grant nor be starved by one.
Figure grantedCpus(const Grant& grant) {
  return inCpus(grant.isBackfill() ? 0 : grant.granted_milli);
}

Record::Granted grantOf(const Run& run, const std::optional<Nanos>& shared) {
  const Grant& grant = run.grant;
  return {.mode = run.policy.mode,
          .cpus = grantedCpus(grant),
          .weight = run.weight,
          .shares = ifPositive(static_cast<std::int64_t>(run.resources.shares)),
          .placement = grant.placed(),
          .cpuset = grant.cpus,
          .capped = grant.capped(),
          // A job that was in its cgroup before we met it could be given no seccomp filter.
          .perf = run.envelope.adopted ? std::nullopt : std::optional(run.perf),
          .fallback = fallbackOf(grant),
          .promoted = grant.promoted,
          .shared_seconds = secondsOf(shared),
          .devices = devicesOf(run),
          .devices_note = run.gpu_note,
          .requested_cpus = inCpus(grant.asked_milli),
          .held_by = run.envelope.heldByAffinity() ? HeldBy::affinity : HeldBy::cgroup};
}

void addDelivery(Record& record, const Run& run, const Watched& watched) {
  const Figure active = record.activeSeconds();
  if (run.start->score) {
    // A job that was granted no CPUs has delivered what it used.
    const Figure cpu_seconds =
        record.grant.cpus ? product(record.grant.cpus, active) : record.cpu.seconds;
    record.score = {run.policy.score, run.start->score,
                    rounded(quotient(product(run.start->score, cpu_seconds), 3600), 1e8)};
  }
  for (std::size_t index = 0; index < run.watched_gpus.size(); ++index) {
    const GpuMeter meter = index < watched.gpus.size() ? watched.gpus[index] : GpuMeter{};
    if (!run.sees_all_gpus || meter.wasUsed())
      record.gpus.push_back(meter.use(run.watched_gpus[index].name, active.value_or(0)));
  }
  record.energy = watched.energy.energy(fromSeconds(record.wall_seconds.value_or(0)));
}

// The samples of its memory cannot tell a stall from a sleep in the same interval. A job that
// stalls is in the kernel, or waits for a disk. The kernel's count of that wait goes before
// samples.
std::optional<MemoryUse> withoutSleep(std::optional<MemoryUse> use, const Record& record,
                                      const Totals& totals) {
  const Figure io = totals.io_waiting ? secondsOf(totals.io_waiting) : record.io.waiting_seconds;
  const Figure waiting = std::max(io, record.memory.waiting_seconds);
  if (use && waiting)
    use->stalled_seconds =
        std::min(use->stalled_seconds, *waiting + record.cpu.system_seconds.value_or(0));
  return use;
}

void addTimeline(Record& record, const Timeline& timeline) {
  Record::Steps steps{toSeconds(timeline.step), {}};
  for (const double cores : timeline.cores) steps.cores.push_back(*rounded(cores, 100));
  record.timeline = std::move(steps);
}

void addCounters(Record& record, const EventCounts& counts) {
  Record::Counters& counters = record.counters.emplace();
  std::map<std::string, Figure> estimates;  // had each been counted all the time
  for (const auto& [name, count] : counts) {
    counters[name] = std::nullopt;
    if (!count) continue;
    counters[name] =
        Record::Counter{count->coverage > 0 ? Record::Count(count->count) : std::nullopt,
                        *rounded(count->coverage)};
    estimates[name] = quotient(static_cast<double>(count->count), count->coverage);
  }
  record.cpu.instructions_per_cycle =
      rounded(quotient(estimates["instructions"], estimates["cycles"]));
}

}  // namespace

Record::Names jobNamesOf(const Run& run) {
  const Job& job = run.job;
  return {job.scheduler,
          job.id,
          job.owner,
          job.slot,
          run.delivered,
          job.global_id,
          job.group,
          run.passes_gate,
          job.name,
          job.image,
          job.id ? clusterOf(job.id) : job.batch};
}

std::optional<std::string> fallbackOf(const Grant& grant) {
  if (!grant.overflow) return std::nullopt;
  if (grant.given_is_request)
    return fmt::format("its cpuset {} overlaps another job's CPUs", grant.given);
  return fmt::format("the node had no room for {} of its own{}",
                     counted(static_cast<double>(grant.granted_milli) / 1000, "CPU"),
                     grant.given.empty() ? "" : fmt::format(" within its cpuset {}", grant.given));
}

Record makeRecord(const Run& run, Status status, Totals totals, const Watched& watched,
                  const Moment& time) {
  totals = highest(totals, watched.totals);
  const std::optional<Moment> end =
      status == Status::running ? watched.ended.value_or(time) : watched.ended;
  std::optional<Nanos> wall;
  std::optional<Nanos> suspended;
  std::optional<Nanos> shared;
  std::optional<CpuTimes> cpu;
  std::optional<Nanos> setup = totals.cpu ? std::optional(totals.cpu->total) : std::nullopt;
  if (run.start) {
    const Nanos until = end.value_or(time).uptime;
    suspended = run.suspension.until(until);
    shared = std::max(run.grant.sharedUntil(until) - run.start->shared, Nanos{});
    if (end) {
      wall = std::max(until - run.start->time.uptime, Nanos{});
      suspended = std::min(suspended, wall);
      shared = std::min(shared, wall);
    }
    if (totals.cpu) cpu = since(*totals.cpu, run.start->setup);
    setup = run.start->setup.total;
  }

  const Figure active = wall ? secondsOf(*wall - *suspended) : std::nullopt;
  const auto part = [&](Nanos CpuTimes::*which) {
    return cpu ? Figure(toSeconds((*cpu).*which)) : std::nullopt;
  };
  const Figure average = quotient(part(&CpuTimes::total), active);
  const bool brief = active && *active <= toSeconds(run.policy.peak_window);
  const Figure peak = brief          ? average
                      : watched.peak ? std::max(watched.peak, average)
                                     : std::nullopt;
  const Figure efficiency = quotient(average, grantedCpus(run.grant));
  std::optional<Nanos> throttled = totals.throttled;
  // The count has gone with the leaf, but nothing can have throttled a job that never had a quota.
  if (!throttled && totals.cpu && !run.hasQuota() && !run.grant.promoted) throttled = 0s;

  Record record{.run = run.key,
                .id = run.id,
                .host = run.host,
                .uid = run.uid,
                .kind = run.kind,
                .job = jobNamesOf(run),
                .status = status,
                .recorded = rfc3339(time.since_epoch),
                .wall_seconds = secondsOf(wall),
                .suspended_seconds = secondsOf(suspended),
                .window = run.window,
                .grant = grantOf(run, shared),
                .cpu = {.seconds = part(&CpuTimes::total),
                        .user_seconds = part(&CpuTimes::user),
                        .system_seconds = part(&CpuTimes::system),
                        .setup_seconds = secondsOf(setup),
                        .average = rounded(average),
                        .peak = rounded(peak),
                        .efficiency = rounded(efficiency),
                        .throttled_seconds = secondsOf(throttled),
                        .waiting_seconds = secondsOf(totals.waiting)},
                .memory = {.peak_bytes = totals.memory_peak_bytes,
                           .limit_bytes = run.memoryLimitBytes(),
                           .oom_kills = totals.oom_kills,
                           .requested_bytes = run.requestedMemoryBytes(),
                           .waiting_seconds = secondsOf(totals.memory_waiting)},
                .io = {totals.read_bytes, totals.write_bytes, secondsOf(totals.io_waiting)}};
  const std::optional<Demand> demand = average ? watched.demand : std::nullopt;
  if (demand) {
    record.cpu.demand = rounded(*average + demand->waited / demand->seconds);
    record.io.waiting_seconds = std::max(record.io.waiting_seconds, rounded(demand->blocked, 1e3));
  }
  record.memory = judged(record.memory, withoutSleep(watched.memory, record, totals), active,
                         run.envelope.cgroup.v2);
  if (record.grant.cpus) record.cpu.borrowed_seconds = secondsOf(watched.borrowed);
  if (run.start) {
    record.started = rfc3339(run.start->time.since_epoch);
    record.exit_code = watched.exit_code;
    addDelivery(record, run, watched);
    // The kernel counts idle time in hundredths of a second.
    if (end && run.foreign)
      record.cpu.foreign_seconds = rounded(secondsOf(run.foreign->earlier), 100);
    if (record.cpu.foreign_seconds && (totals.kept_off || demand)) {
      const double kept_off = totals.kept_off ? toSeconds(*totals.kept_off)
                                              : delayByOthers(record, *demand) /
                                                    std::max(record.cpu.demand, Figure(1)).value();
      const double by_others = std::max(kept_off - toSeconds(throttled.value_or(0s)), 0.0);
      record.cpu.foreign_delay_seconds =
          std::min(rounded(by_others, 100), record.cpu.foreign_seconds);
    }
  }
  diagnose(record, demand);
  if (watched.ended) record.ended = rfc3339(watched.ended->since_epoch);
  if (watched.counters) addCounters(record, *watched.counters);
  if (watched.timeline) addTimeline(record, *watched.timeline);
  return record;
}

}  // namespace runslot
