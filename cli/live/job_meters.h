#pragma once

#include "cli/live/live_usage.h"
#include "core/store/state_dir.h"

namespace runslot {

// Where to read a running job's usage. It is kept from one reading to the next, since parsing
// hundreds of runs takes three times as long as all the rest.
struct JobMeter {
  std::int64_t version = 0;  // of the run's file
  std::string owner;
  std::string group;
  Figure requested_memory_bytes;
  Nanos started{};
  Nanos setup{};
  Cgroup cpu;  // these two have only the folders that are read
  Cgroup memory;
  JobReading last;
  Figure score_per_cpu;
  bool has_gpus = false;
};
RUNSLOT_JSON_DECLARE(JobMeter);
using JobMeters = std::map<std::string, JobMeter>;

// The jobs that have started and not ended. Adds each job's meter to `meters`, with this reading.
[[nodiscard]] std::vector<LiveJob> readLiveJobs(const StateDir& dir,
                                                const std::vector<Grant>& grants,
                                                const JobMeters& known, JobMeters& meters);

}  // namespace runslot
