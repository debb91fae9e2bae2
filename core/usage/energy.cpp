#include "core/usage/energy.h"

#include "core/usage/figure.h"

namespace runslot {
namespace {

// No socket draws this much, so a counter that seems to say so was reset, and has not wrapped
// around.
constexpr double kMostWattsOfZone = 2000;

}  // namespace

std::optional<double> joulesBetween(const MeterReading& before, const MeterReading& after) {
  const double seconds = toSeconds(after.time - before.time);
  if (before.watts && after.watts) return (*before.watts + *after.watts) / 2 * seconds;
  if (after.joules.empty() || before.joules.size() != after.joules.size()) return std::nullopt;
  double sum = 0;
  for (std::size_t zone = 0; zone < after.joules.size(); ++zone) {
    double joules = after.joules[zone] - before.joules[zone];
    if (joules < 0) joules += after.ranges[zone];
    if (joules < 0 || joules > kMostWattsOfZone * (seconds + 0.01)) return std::nullopt;
    sum += joules;
  }
  return sum;
}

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

Record::Energy EnergyShare::energy(Nanos wall) const {
  // The counters of a virtual machine stand still.
  if (counted_ == 0 || wall < kShortestMetered || metered_ < wall * 3 / 4) return {};
  return {std::round(joules_ * std::max(toSeconds(wall) / toSeconds(metered_), 1.0)),
          last_->source};
}

RUNSLOT_JSON_DEFINE(EnergySample, source, meter, node_cpu, job_cpu);

}  // namespace runslot
