#include "core/usage/energy.h"

#include "core/usage/figure.h"

namespace runslot {
namespace {

// Many shorter jobs would give their owner a fine trace of the node's power.
constexpr Nanos kShortestMetered = 1s;

}  // namespace

void EnergyShare::add(const EnergySample& sample) {
  const auto before = std::exchange(last_, sample);
  const auto joules = before ? joulesBetween(before->meter, sample.meter) : std::nullopt;
  if (!joules) return;
  // The node's time is in hundredths of a second for each CPU, and so can be less than the job's.
  const Nanos own = sample.job_cpu - before->job_cpu;
  const Nanos all = std::max(sample.node_cpu - before->node_cpu, own);
  counted_ += *joules;
  joules_ += *joules * quotient(toSeconds(own), toSeconds(all)).value_or(0);
  metered_ += sample.meter.time - before->meter.time;
}

Figure EnergyShare::joules(Nanos wall) const {
  // The counters of a virtual machine stand still.
  if (counted_ == 0 || wall < kShortestMetered || metered_ < wall * 3 / 4) return std::nullopt;
  return std::round(joules_ * std::max(toSeconds(wall) / toSeconds(metered_), 1.0));
}

}  // namespace runslot
