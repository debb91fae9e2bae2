#include "core/supervisor/energy_reader.h"

#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/kernel/totals.h"

namespace runslot {

std::vector<EnergySample> EnergyReader::read(Nanos age) {
  if (age < due_) return {};
  // A counter can wrap around within a few minutes. Each reading interrupts a CPU of each socket.
  due_ = age + std::clamp<Nanos>(age / 12, 900ms, 15s);
  return measure(0s);
}

std::vector<EnergySample> EnergyReader::measure(Nanos patience) {
  std::vector<EnergySample> ready;
  const auto collect = [&](Nanos wait) {
    if (const auto sample = sample_.take(wait); sample && *sample) ready.push_back(**sample);
  };
  attempt("read the power meter", [&] {
    collect(0s);
    if (sample_.pending()) return;
    sample_.begin([meter = meter_, cgroup = cgroup_]() -> std::optional<EnergySample> {
      const auto job_cpu = readCpuTotal(cgroup);
      if (!job_cpu) return std::nullopt;
      Nanos node_cpu{};
      for (const auto& cpu : readBusyTimes()) node_cpu += cpu.second;
      return EnergySample{meter.kind, readMeter(meter), node_cpu, *job_cpu};
    });
    collect(patience);
  });
  return ready;
}

}  // namespace runslot
