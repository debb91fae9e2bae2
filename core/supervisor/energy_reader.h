#pragma once

#include "core/base/background.h"
#include "core/kernel/cgroups.h"
#include "core/usage/energy.h"

namespace runslot {

// Reads the node's power meter for one job, without ever waiting long for it.
class EnergyReader {
 public:
  EnergyReader(PowerMeter meter, Cgroup cgroup)
      : meter_(std::move(meter)), cgroup_(std::move(cgroup)) {}

  // Begins a reading if one is due for a job of that age. These give the readings that are ready.
  [[nodiscard]] std::vector<EnergySample> read(Nanos age);
  [[nodiscard]] std::vector<EnergySample> readLast() { return measure(20ms); }

 private:
  std::vector<EnergySample> measure(Nanos patience);

  PowerMeter meter_;
  Cgroup cgroup_;
  Background<std::optional<EnergySample>> sample_;
  Nanos due_{};
};

}  // namespace runslot
