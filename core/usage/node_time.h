#pragma once

#include "core/kernel/host.h"
#include "core/model/grant.h"

namespace runslot {

// Where the CPU time of a whole node went, in seconds. The parts add up to its CPUs times the time.
struct NodeTime {
  double owners = 0;    // jobs used it on CPUs that they own
  double borrowed = 0;  // jobs used it beyond those
  double backfill = 0;
  double strangers = 0;
  double owned_idle = 0;
  double unowned = 0;  // and idle

  NodeTime& operator+=(const NodeTime& more);
  // In cores, if this is the time of so many seconds.
  [[nodiscard]] NodeTime over(double seconds) const;
};
RUNSLOT_JSON_DECLARE(NodeTime);

// What one job did in an interval.
struct JobTime {
  double seconds = 0;  // for which it was there
  double cpu_seconds = 0;
  double owned_cpus = 0;
  bool backfill = false;
  CpuSet kept;  // the CPUs that it owned from beginning to end
};

// For a job that had this grant throughout.
[[nodiscard]] JobTime timeOf(const Grant& grant, double seconds, double cpu_seconds);

[[nodiscard]] NodeTime divideNodeTime(double seconds, const BusyTimes& before,
                                      const BusyTimes& after, const std::vector<JobTime>& jobs);

}  // namespace runslot
