#pragma once

#include "core/model/grant.h"
#include "core/model/listed_record.h"
#include "core/usage/figure.h"

// What a policy would do to one run. docs/forecast.md has the model.
namespace runslot {

// A job that would take less than this many times as long does not count as slowed.
inline constexpr double kLeastSlowdown = 1.05;

// A run's use of CPUs against its request, in CPU seconds.
struct CpuUseOfRun {
  double request = 0;  // in CPUs; 0 is none
  double active_seconds = 0;
  bool is_averaged = false;  // the record has no timeline
  double within = 0;
  double beyond = 0;
  double beyond_before_loan = 0;  // the part of `beyond` in which an elastic job waits to borrow
  double delay_before_loan = 0;   // the seconds that it takes to make up for that part
  // What it wanted of its request, and did not get since others had the CPUs. It is 0 where that
  // hardly slowed the run, and absent where the record cannot tell.
  Figure withheld;
};
// Nothing for a run that a forecast leaves out.
[[nodiscard]] std::optional<CpuUseOfRun> cpuUseOf(const ListedRecord& record);

struct EffectOnRun {
  double slowdown = 1;
  double lost_seconds = 0;        // of CPU time, like the next two
  double gained_seconds = 0;      // that were withheld, and no longer would be
  double idle_seconds_taken = 0;  // beyond its request, and so before backfill can have them
};
[[nodiscard]] EffectOnRun effectOf(const Policy& policy, const ListedRecord& record,
                                   const CpuUseOfRun& use);

}  // namespace runslot
