#pragma once

#include <map>

#include "core/model/record.h"
#include "core/usage/figure.h"

// What the running jobs use, for the metrics.
namespace runslot {

// A job's counters at one moment. All three count from its start.
struct JobReading {
  double wall_seconds = 0;
  double cpu_seconds = 0;
  Figure waiting_seconds;
};
RUNSLOT_JSON_DECLARE(JobReading);

struct LiveJob {
  std::string key;
  std::string owner;  // empty if it has none, like the group
  std::string group;
  JobReading reading;
  JobReading before;  // zeros for its first reading
  Figure granted_cpus, memory_bytes, requested_memory_bytes;
  Figure score_per_cpu;
  std::vector<Record::GpuUse> gpus;
  Figure gpu_seconds;  // the active time that their figures cover
};

struct LiveSums {
  Figure jobs, granted_cpus, cpu_seconds, memory_bytes, requested_memory_bytes;
  // Averages since each job's previous reading.
  Figure used_cpus, jobs_waiting_for_cpu;
  Figure score;
  Figure gpus = 0, unmeasured_gpus = 0;  // a GPU that jobs share is divided among them
  Figure busy_gpus;
  Figure gpu_idle_seconds = 0;  // the longest
};

// On one node, at most this many label values get their own series. The other jobs are summed under
// kOtherLabel.
inline constexpr std::size_t kMostLabelValues = 20;
inline constexpr std::string_view kOtherLabel = "(other)";

// Sums the jobs for each value of `labels`, which are "owner" and "group" in any order. The values
// with the most CPUs are kept.
[[nodiscard]] std::map<Strings, LiveSums> sumLiveJobs(const std::vector<LiveJob>& jobs,
                                                      const Strings& labels);

}  // namespace runslot
