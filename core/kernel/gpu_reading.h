#pragma once

#include "core/base/json.h"

namespace runslot {

// What one job did on one GPU since the reading before. What the driver does not tell is absent.
struct GpuReading {
  double seconds = 0;
  std::optional<double> busy;         // the share of that time in which it worked for the job
  std::optional<double> others_busy;  // for other jobs
  double unknown_busy = 0;  // for processes that are no job's, or ended before we could tell
  std::optional<std::uint64_t> memory_bytes;
  std::optional<double> joules;  // of the whole GPU
  int jobs = 1;                  // that have been given it
};
RUNSLOT_JSON_DECLARE(GpuReading);

}  // namespace runslot
