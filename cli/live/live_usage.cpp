#include "cli/live/live_usage.h"

#include "reports/text/table.h"

namespace runslot {
namespace {

Strings labelValuesOf(const LiveJob& job, const Strings& labels) {
  Strings values;
  for (const std::string& label : labels)
    values.push_back(shortened(printable(label == "owner" ? job.owner : job.group), 100));
  return values;
}

void addJob(LiveSums& sums, const LiveJob& job) {
  const JobReading& before = job.before;
  const JobReading& reading = job.reading;
  const auto rate = [&](double now, double then) {
    return quotient(std::max(now - then, 0.0), reading.wall_seconds - before.wall_seconds);
  };
  addTo(sums.jobs, 1);
  addTo(sums.granted_cpus, job.granted_cpus);
  addTo(sums.cpu_seconds, reading.cpu_seconds);
  addTo(sums.memory_bytes, job.memory_bytes);
  addTo(sums.requested_memory_bytes, job.requested_memory_bytes);
  addTo(sums.used_cpus, rate(reading.cpu_seconds, before.cpu_seconds));
  const Figure cpus =
      job.granted_cpus > 0.0 ? job.granted_cpus : rate(reading.cpu_seconds, before.cpu_seconds);
  addTo(sums.score, product(job.score_per_cpu, cpus));
  const auto gpus = static_cast<double>(job.gpus.size());
  addTo(sums.gpus, gpus);
  addTo(sums.busy_gpus, product(job.gpu_efficiency, gpus));
  for (const Record::GpuUse& gpu : job.gpus)
    sums.gpu_idle_seconds = std::max(sums.gpu_idle_seconds, gpu.idle_seconds);
  if (reading.waiting_seconds)
    addTo(sums.jobs_waiting_for_cpu,
          rate(*reading.waiting_seconds, before.waiting_seconds.value_or(0)));
}

}  // namespace

RUNSLOT_JSON_DEFINE(JobReading, wall_seconds, cpu_seconds, waiting_seconds);

std::map<Strings, LiveSums> sumLiveJobs(const std::vector<LiveJob>& jobs, const Strings& labels) {
  // An idle node reads as zeros, and not as one that is missing.
  if (jobs.empty()) return {{Strings(labels.size()), {0, 0, 0, 0, 0, 0, 0}}};
  std::map<Strings, double> cpus;
  for (const LiveJob& job : jobs) cpus[labelValuesOf(job, labels)] += job.granted_cpus.value_or(0);
  std::vector<std::pair<Strings, double>> largest(cpus.begin(), cpus.end());
  std::stable_sort(largest.begin(), largest.end(),
                   [](const auto& one, const auto& other) { return one.second > other.second; });
  for (std::size_t place = kMostLabelValues; place < largest.size(); ++place)
    cpus.erase(largest[place].first);

  std::map<Strings, LiveSums> sums;
  for (const LiveJob& job : jobs) {
    const Strings own = labelValuesOf(job, labels);
    addJob(sums[cpus.contains(own) ? own : Strings(labels.size(), std::string(kOtherLabel))], job);
  }
  return sums;
}

}  // namespace runslot
