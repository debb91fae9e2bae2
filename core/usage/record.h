#pragma once

#include <optional>
#include <string>

#include "core/kernel/counters.h"
#include "core/model/run.h"
#include "core/usage/cpu_use.h"
#include "core/usage/demand.h"
#include "core/usage/energy.h"
#include "core/usage/figure.h"
#include "core/usage/gpu_use.h"
#include "core/usage/memory.h"

namespace runslot {

// What only a supervisor can know.
struct Watched {
  std::optional<Moment> ended;
  std::optional<bool> executed;  // whether the job's own program ever ran
  std::optional<int> exit_code;
  Totals totals;  // those that the kernel may have dropped since
  std::optional<double> peak;
  std::optional<Nanos> borrowed;
  std::optional<Demand> demand;
  std::optional<MemoryUse> memory;
  std::vector<GpuMeter> gpus;  // in the order of the run's watched GPUs
  EnergyShare energy;
  std::optional<Timeline> timeline;
  std::optional<EventCounts> counters;
  bool delivered = false;  // a caller that stands for the job has been given its figures
};

[[nodiscard]] Record::Names jobNamesOf(const Run& run);

// Why a grant that wants CPUs of its own has none.
[[nodiscard]] std::optional<std::string> fallbackOf(const Grant& grant);

// The usage record, as schemas/record.schema.json describes it.
[[nodiscard]] Record makeRecord(const Run& run, Status status, Totals totals,
                                const Watched& watched, const Moment& time);

}  // namespace runslot
