#pragma once

#include "core/kernel/host.h"
#include "core/model/run.h"

// What everything else takes on a job's own CPUs: their busy time, less the job's.
namespace runslot {

// Only differences have a meaning. Nothing where the kernel cannot tell.
[[nodiscard]] std::optional<Nanos> readForeignTime(const Run& run, const CpuSet& cpus,
                                                   const BusyTimes& busy);

// Starts, stops or moves the run's clock, so that it times the CPUs on which the job runs as their
// owner. Never throws.
void keepForeignClock(Run& run);

// For a record.
void stopForeignClock(Run& run);

}  // namespace runslot
