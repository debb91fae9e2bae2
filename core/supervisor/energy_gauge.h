#pragma once

#include "core/base/background.h"
#include "core/kernel/cgroups.h"
#include "core/usage/energy.h"

namespace runslot {

// Reads the node's power meter for one job, without ever waiting long for it.
class EnergyGauge {
 public:
  EnergyGauge(PowerMeter meter, Cgroup cgroup)
      : meter_(std::move(meter)), cgroup_(std::move(cgroup)) {}

  // Takes a reading if one is due for a job of that age.
  void read(Nanos age);
  void readLast();

  [[nodiscard]] Record::Energy energy(Nanos wall) const;

 private:
  void measure(Nanos patience);

  PowerMeter meter_;
  Cgroup cgroup_;
  Background<std::optional<EnergySample>> sample_;
  EnergyShare share_;
  Nanos due_{};
};

}  // namespace runslot
