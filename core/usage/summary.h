#pragma once

#include <cstdint>
#include <string>

#include "core/model/record.h"
#include "core/usage/figure.h"

namespace runslot {

// As much of a run as totals need.
struct Summary {
  std::string run;
  std::string ended;  // RFC 3339
  std::optional<std::string> job;
  std::optional<std::string> group;  // its name under the grouping that was asked for
  Figure wall_seconds, suspended_seconds, cpus, cpu_seconds, oom_kills;
  Figure memory_peak_bytes, memory_needed_bytes, memory_requested_bytes;
  std::optional<std::string> accounting_group, score_name;
  Figure score_hours, gpus, gpu_busy_seconds, joules;
  bool self_test = false;
  std::optional<Placement> placement;
  std::optional<Cause> cause;
  bool measured_by_condor = false;
  bool parallel = false;  // so that its CPU time may lack some ranks

  // Makes it as if the run had gone on in the same way for only this share of its time.
  void shorten(double share);
};

// What some runs held and used. A run counts in each figure for which it has the parts.
struct UsageTotals {
  std::int64_t runs = 0;
  std::int64_t runs_measured_by_condor = 0;
  std::int64_t parallel_runs = 0;
  Figure wall_seconds, cpu_seconds, oom_kills;
  Figure memory_peak_bytes;  // the highest
  std::int64_t backfill_runs = 0;
  Figure backfill_cpu_seconds;  // a part of cpu_seconds
  Figure granted_cpu_seconds;
  // Of the runs that had a grant, and whose whole CPU time is known.
  Figure measured_grant_seconds, cpu_seconds_in_grants, wasted_core_hours;
  // Of those that asked for memory. Each counts with its need for all of its time.
  Figure requested_gib_hours, used_gib_hours, wasted_gib_hours;
  std::int64_t runs_without_score = 0;  // of those that started
  std::optional<std::string> score_name;
  bool mixes_scores = false;  // those of different names cannot be added up
  Figure score_hours, gpu_hours, kwh;
  // Of the runs whose GPUs' busy time is known.
  Figure measured_gpu_hours, busy_gpu_hours, wasted_gpu_hours;

  void add(const Summary& run);
  [[nodiscard]] Figure scoreHours() const { return mixes_scores ? std::nullopt : score_hours; }
  [[nodiscard]] Figure gpuEfficiency() const;
  [[nodiscard]] Figure efficiency() const;
  [[nodiscard]] Figure memoryEfficiency() const;
};
void to_json(Json& out, const UsageTotals& from);

}  // namespace runslot
