#pragma once

#include "core/model/record.h"

namespace runslot {

// Many shorter jobs would give their owner a fine trace of the node's power.
inline constexpr Nanos kShortestMetered = 1s;

// Nothing if a reading has failed, or a counter was reset in between.
[[nodiscard]] std::optional<double> joulesBetween(const MeterReading& before,
                                                  const MeterReading& after);

struct EnergySample {
  MeterKind source{};
  MeterReading meter;
  Nanos node_cpu{};  // only differences have a meaning
  Nanos job_cpu{};
};
RUNSLOT_JSON_DECLARE(EnergySample);

// A job's part of what the node's meter counts. In each interval, that is its part of all the CPU
// time that was used on the node.
class EnergyShare {
 public:
  void add(const EnergySample& sample);

  // The time that the meter missed counts like the rest, if that is at most a quarter of `wall`.
  [[nodiscard]] Record::Energy energy(Nanos wall) const;

 private:
  std::optional<EnergySample> last_;
  double counted_ = 0;
  double joules_ = 0;
  Nanos metered_{};
};

}  // namespace runslot
