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

// What all jobs do on one GPU.
struct SharedGpu {
  double jobs = 0;
  double busy = 0;  // over 1 if each counts the time for which its work was queued
};
using SharedGpus = std::map<std::string, SharedGpu>;

SharedGpus gpusOf(const std::vector<LiveJob>& jobs) {
  SharedGpus gpus;
  for (const LiveJob& job : jobs) {
    for (const Record::GpuUse& gpu : job.gpus) {
      ++gpus[gpu.name].jobs;
      gpus[gpu.name].busy += quotient(gpu.busy_seconds, job.gpu_seconds).value_or(0);
    }
  }
  return gpus;
}

void addGpus(LiveSums& sums, const LiveJob& job, const SharedGpus& all) {
  for (const Record::GpuUse& gpu : job.gpus) {
    const SharedGpu& shared = all.at(gpu.name);
    const Figure busy = quotient(gpu.busy_seconds, job.gpu_seconds);
    addTo(sums.gpus, 1 / shared.jobs);
    addTo(sums.unmeasured_gpus, busy ? 0 : 1 / shared.jobs);
    addTo(sums.busy_gpus, quotient(busy, std::max(shared.busy, 1.0)));
    sums.gpu_idle_seconds = std::max(sums.gpu_idle_seconds, gpu.idle_seconds);
  }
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
  if (reading.waiting_seconds)
    addTo(sums.jobs_waiting_for_cpu,
          rate(*reading.waiting_seconds, before.waiting_seconds.value_or(0)));
}

}  // namespace

RUNSLOT_JSON_DEFINE(JobReading, wall_seconds, cpu_seconds, waiting_seconds);

std::map<Strings, LiveSums> sumLiveJobs(const std::vector<LiveJob>& jobs, const Strings& labels) {
  // An idle node gives zeros, so that it does not look like a missing node.
  if (jobs.empty()) return {{Strings(labels.size()), {0, 0, 0, 0, 0, 0, 0, {}, 0, 0, 0}}};
  std::map<Strings, double> cpus;
  for (const LiveJob& job : jobs) cpus[labelValuesOf(job, labels)] += job.granted_cpus.value_or(0);
  std::vector<std::pair<Strings, double>> largest(cpus.begin(), cpus.end());
  std::stable_sort(largest.begin(), largest.end(),
                   [](const auto& one, const auto& other) { return one.second > other.second; });
  for (std::size_t place = kMostLabelValues; place < largest.size(); ++place)
    cpus.erase(largest[place].first);

  const SharedGpus gpus = gpusOf(jobs);
  std::map<Strings, LiveSums> sums;
  for (const LiveJob& job : jobs) {
    const Strings own = labelValuesOf(job, labels);
    LiveSums& its =
        sums[cpus.contains(own) ? own : Strings(labels.size(), std::string(kOtherLabel))];
    addJob(its, job);
    addGpus(its, job, gpus);
  }
  for (auto& [values, each] : sums) {
    if (each.gpus == 0.0) each.busy_gpus = 0;
  }
  return sums;
}

}  // namespace runslot
