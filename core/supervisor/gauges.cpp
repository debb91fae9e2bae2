#include "core/supervisor/gauges.h"

#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/run/events.h"

namespace runslot {

Gauges::Gauges(const StateDir& dir, const Run& run, Watching watching) {
  if (watching != Watching::from_the_start) return;
  sampler_.emplace(run.policy.sample_period, run.policy.peak_window);
  const Cgroup& cgroup = run.envelope.cgroup;
  // First, since it forks, and the others start threads.
  if (!run.watched_gpus.empty()) attempt("watch a job's GPUs", [&] { gpus_.emplace(dir, run); });
  attempt("look for a power meter", [&] {
    if (auto meter = ::geteuid() == 0 ? findPowerMeter() : std::nullopt)
      energy_.emplace(std::move(*meter), cgroup).read(0s);
  });
  if (countsEvents(run)) {
    counters_.emplace(
        cgroup.folder(cgroup.folders.contains("perf_event") ? "perf_event" : kUnified),
        run.policy.perf_count, onlineCpus());
  }
  if (!cgroup.v2 && !cgroup.tree)
    attempt("read a job's memory",
            [&] { memory_.begin(readMemory(run.envelope).value_or(MemorySample{})); });
  if (!cgroup.v2 && run.envelope.underSystemd() && run.envelope.hasLeaf())
    attempt("watch for OOM kills", [&] { oom_.emplace(run.envelope); });
}

void Gauges::countOomKills() {
  if (oom_) attempt("count OOM kills", [&] { oom_->look(); });
}

void Gauges::restartCounters() {
  if (counters_) counters_->restart();
}

Nanos Gauges::untilNextReading(const Run& run) const {
  // Samples fall on whole periods from the job's start, so that the timeline's steps are exact.
  const Nanos age = uptime() - run.start.value_or(run.created.value_or(Baseline{})).time.uptime;
  const Nanos until_sample = run.policy.sample_period - age % run.policy.sample_period;
  if (!run.hasQuota() || !run.envelope.underSystemd() || !run.envelope.hasLeaf())
    return until_sample;
  // systemd removes the leaf, and with it the count of throttled time, as soon as the job ends. If
  // it beats our last reading, the one before is then at most 0.1 s or 1% of the job's time old.
  return std::min(until_sample, std::max<Nanos>(100ms, age / 100));
}

void Gauges::readThrottling(const Run& run) {
  if (!run.hasQuota() && !throttled_) return;
  attempt("read the throttled time",
          [&] { throttled_ = std::max(throttled_, readThrottled(run.envelope)); });
}

void Gauges::read(const Run& run, Nanos time) {
  readThrottling(run);
  readDevices(run, time);
  if (energy_) energy_->read(wall_);
  if (run.start && (time - run.start->time.uptime) / run.policy.sample_period > samples_)
    sample(run, time, false);
}

void Gauges::readDevices(const Run& run, Nanos time) {
  if (run.start) wall_ = time - run.start->time.uptime;
  if (gpus_) gpus_->collect(run);
}

void Gauges::readLast(const Run& run, Nanos time) {
  readDevices(run, time);
  if (energy_ && wall_ >= 1s) energy_->readLast();
  if (run.start) attempt("take a job's last sample", [&] { sample(run, time, true); });
}

void Gauges::sample(const Run& run, Nanos time, bool exited) {
  const Nanos wall = time - run.start->time.uptime;
  samples_ = wall / run.policy.sample_period;
  if (!sampler_) return;
  const Cgroup& cgroup = run.envelope.cgroup;
  const auto cpu = readCpuTimes(cgroup);
  if (!cpu) return;
  const Nanos active = wall - run.suspension.until(time);
  const CpuTimes& setup = run.start->setup;
  const CpuTimes own{cpu->total - setup.total, cpu->user - setup.user, cpu->system - setup.system};
  sampler_->add({wall, active, own.total, static_cast<double>(run.grant.granted_milli) / 1000});
  takeSurvey(run, 0s);
  // A job that has not run has taken no memory.
  const bool has_run = std::exchange(sampled_cpu_, cpu->total) != cpu->total;
  if (const auto memory = has_run || exited ? readMemory(run.envelope) : std::nullopt)
    memory_.add(active, own, *memory, run.memoryLimitBytes());
  if (exited) return demand_.add(active, own.total, {});
  // On cgroup v1 a frozen thread looks like one that waits for a disk.
  if (run.suspension.inForce()) return;
  surveyor_.consider(cgroup, active, cpu->total, demand_.threads());
  takeSurvey(run, 5ms);
}

void Gauges::takeSurvey(const Run& run, Nanos patience) {
  attempt("look at a job's threads", [&] {
    auto survey = surveyor_.take(patience);
    if (!survey || !survey->cpu || survey->threads.empty()) return;
    demand_.add(survey->active, *survey->cpu - run.start->setup.total, std::move(survey->threads));
    if (survey->files) memory_.add(*survey->files);
  });
}

Watched Gauges::addedTo(Watched watched, const Run& run) const {
  if (counters_) watched.counters = counters_->read();
  watched.throttled = throttled_;
  if (oom_) watched.oom_kills = oom_->kills();
  if (!sampler_ || !run.start) return watched;
  watched.peak = sampler_->peak();
  watched.borrowed = sampler_->borrowed();
  watched.demand = demand_.demand();
  watched.memory = memory_.use();
  if (gpus_) watched.gpus = gpus_->meters();
  if (energy_) watched.energy = energy_->energy(wall_);
  watched.timeline = sampler_->timeline();
  return watched;
}

}  // namespace runslot
