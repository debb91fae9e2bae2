#include "cli/live/node_clock.h"

#include "core/base/background.h"
#include "core/usage/energy.h"

namespace runslot {
namespace {

MeterReading readMeterInTime() {
  const auto found = findPowerMeter();
  if (!found) return {};
  Background<MeterReading> reading;
  reading.begin([found] { return readMeter(*found); });
  return reading.take(2s).value_or(MeterReading{});
}

}  // namespace

RUNSLOT_JSON_DEFINE(NodeClock, boot, time, busy, total, power, joules);

void NodeClock::advance(const CpuSet& cpus, const JobMeters& before,
                        const std::vector<LiveJob>& jobs, const std::vector<Grant>& grants,
                        History& ledger) {
  const Moment then = std::exchange(time, now());
  const BusyTimes busy_then = std::exchange(busy, readBusyTimes(cpus));
  const MeterReading power_then = std::exchange(power, readMeterInTime());
  if (std::exchange(boot, bootId()) != bootId()) return;
  addTo(joules, joulesBetween(power_then, power));
  const double length = toSeconds(time.uptime - then.uptime);

  // The part of a job's figures that falls in this interval.
  const auto since = [&](const std::string& key, const JobReading& reading) -> JobReading {
    if (const auto meter = before.find(key); meter != before.end()) {
      const JobReading& last = meter->second.last;
      return {std::clamp(reading.wall_seconds - last.wall_seconds, 0.0, length),
              std::max(reading.cpu_seconds - last.cpu_seconds, 0.0)};
    }
    const double part = std::min(quotient(length, reading.wall_seconds).value_or(1), 1.0);
    return {reading.wall_seconds * part, reading.cpu_seconds * part};
  };
  std::map<std::string, JobTime> times;
  const Query ended{.since = rfc3339(then.since_epoch), .until = rfc3339(time.since_epoch)};
  for (Summaries runs = ledger.summaries(ended, GroupBy::owner); runs.step();) {
    const Record& run = runs.current().record;
    const JobReading part =
        since(run.run, {run.wall_seconds.value_or(0), run.cpu.seconds.value_or(0)});
    times[run.run] = {part.wall_seconds, part.cpu_seconds,
                      run.grant.placement == Placement::shared ? 0 : run.grant.cpus.value_or(0),
                      run.grant.placement == Placement::backfill};
  }
  auto grant = grants.begin();
  for (const LiveJob& job : jobs) {
    while (grant->run != job.key) ++grant;  // the jobs are in the order of their grants
    const JobReading part = since(job.key, job.reading);
    JobTime& its_time = times[job.key] = timeOf(*grant, part.wall_seconds, part.cpu_seconds);
    if (!before.contains(job.key)) its_time.kept.clear();
  }
  std::vector<JobTime> all;
  all.reserve(times.size());
  for (auto& each : times) all.push_back(std::move(each.second));
  total += divideNodeTime(length, busy_then, busy, all);
}

}  // namespace runslot
