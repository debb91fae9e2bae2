#pragma once

#include <functional>

#include "reports/fit/pool_gain.h"

namespace runslot {

// The machines that a gain is worked out for. There are none where they cannot be known.
struct MachineSource {
  std::string name;  // such as "this node"
  std::function<Machines()> read;
};

// What `runslot fit` would gain on some runs, as the forecast and the report both give it.
class FitForecast {
 public:
  // The machines are read at the first HTCondor job, so that other runs ask no collector.
  explicit FitForecast(MachineSource machines) : machines_(std::move(machines)) {}

  // The paths of the fields that `add` reads.
  [[nodiscard]] static std::vector<std::string_view> fields();
  void add(const Record& record);

  // The gain, its counts of runs, and a sentence in "summary". Null if no run was HTCondor's.
  [[nodiscard]] Json outcome() const;

 private:
  MachineSource machines_;
  bool has_condor_runs_ = false;
  std::optional<PoolGain> gain_;
};

}  // namespace runslot
