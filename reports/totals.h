#pragma once

#include "core/model/summary.h"
#include "core/usage/figure.h"

namespace runslot {

// The part of a run that lies in some period. Its use is taken to have been even over its time.
struct Part {
  double share = 1;  // of its time
  bool has_end = true;
};

// What some runs held and used. A run counts in each figure for which it has the parts.
struct UsageTotals {
  std::int64_t runs = 0;
  std::int64_t runs_measured_by_condor = 0;
  std::int64_t parallel_runs = 0;
  Record sums;                      // has the fields that the table of fields marks as summed
  Record::Count memory_peak_bytes;  // the highest
  std::int64_t backfill_runs = 0;
  Figure backfill_cpu_seconds;  // a part of the CPU time in `sums`
  Figure granted_cpu_seconds;
  // Of the runs that had a grant, and whose whole CPU time is known.
  Figure measured_grant_seconds, cpu_seconds_in_grants, wasted_core_hours;
  // Of those that asked for memory. Each counts with its need for all of its time.
  Figure requested_gib_hours, used_gib_hours, wasted_gib_hours;
  std::int64_t runs_without_score = 0;  // of those that started
  std::optional<std::string> score_name;
  bool mixes_scores = false;  // those of different names cannot be added up
  Figure gpu_hours, kwh;
  // Of the runs whose GPUs' busy time is known.
  Figure measured_gpu_hours, busy_gpu_hours, wasted_gpu_hours;

  void add(const Summary& run, Part part = {});
  [[nodiscard]] Figure scoreHours() const { return mixes_scores ? std::nullopt : sums.score.hours; }
  [[nodiscard]] Figure gpuEfficiency() const;
  [[nodiscard]] Figure efficiency() const;
  [[nodiscard]] Figure memoryEfficiency() const;
};

// By the group's name. Runs that have none, such as jobs without an owner, are a group too.
using GroupTotals = std::map<std::optional<std::string>, UsageTotals>;

// Sentences for totals that rest partly on HTCondor's figures, or lack the score of some runs.
[[nodiscard]] Strings caveatsOf(const UsageTotals& all);

}  // namespace runslot
