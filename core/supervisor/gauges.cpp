#include "core/supervisor/gauges.h"

#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/run/events.h"

namespace runslot {

Gauges::Gauges(const Run& run, Watching watching) {
  if (watching != Watching::from_the_start) return;
  sampler_.emplace(run.policy.sample_period, run.policy.peak_window);
  const Cgroup& cgroup = run.envelope.cgroup;
  if (countsEvents(run)) {
    counters_.emplace(
        cgroup.folder(cgroup.folders.contains("perf_event") ? "perf_event" : kUnified),
        run.policy.perf_count, onlineCpus());
  }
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
  if (run.start && (time - run.start->time.uptime) / run.policy.sample_period > samples_)
    sample(run, time, false);
}

void Gauges::readLast(const Run& run, Nanos time) {
  if (run.start) attempt("take a job's last sample", [&] { sample(run, time, true); });
}

void Gauges::sample(const Run& run, Nanos time, bool exited) {
  const Nanos wall = time - run.start->time.uptime;
  samples_ = wall / run.policy.sample_period;
  if (!sampler_) return;
  if (const auto cpu = readCpuTotal(run.envelope.cgroup))
    sampler_->add({wall, wall - run.suspension.until(time), *cpu - run.start->setup.total});
  memory_.add(readMemory(run.envelope, exited));
}

Watched Gauges::addedTo(Watched watched, const Run& run) const {
  if (counters_) watched.counters = counters_->read();
  watched.throttled = throttled_;
  if (oom_) watched.oom_kills = oom_->kills();
  if (!sampler_ || !run.start) return watched;
  watched.peak = sampler_->peak();
  watched.peak_anon_bytes = memory_.bytes();
  watched.timeline = sampler_->timeline();
  return watched;
}

}  // namespace runslot
