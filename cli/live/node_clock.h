#pragma once

#include "cli/live/job_meters.h"
#include "core/ledger/history.h"
#include "core/usage/node_time.h"

namespace runslot {

// Sums up where the node's time goes, and what its power meter counts, from one reading of the
// metrics to the next.
struct NodeClock {
  std::string boot;
  Moment time;
  BusyTimes busy;
  NodeTime total;
  MeterReading power;
  Figure joules;

  // `before` has the jobs of the last reading. The ledger has those that have ended since.
  void advance(const CpuSet& cpus, const JobMeters& before, const std::vector<LiveJob>& jobs,
               const std::vector<Grant>& grants, History& ledger);
};
RUNSLOT_JSON_DECLARE(NodeClock);

}  // namespace runslot
