#include "core/model/record.h"

namespace runslot {

Record::Figure Record::gpuBusySeconds() const {
  Figure sum;
  for (const GpuUse& gpu : gpus) {
    if (!gpu.busy_seconds) return std::nullopt;
    sum = sum.value_or(0) + *gpu.busy_seconds;
  }
  return sum;
}

Record::Figure Record::gpuEfficiency() const {
  const Figure busy = gpuBusySeconds();
  const double held = static_cast<double>(gpus.size()) * activeSeconds().value_or(0);
  return busy && held > 0 ? Figure(*busy / held) : std::nullopt;
}

Record::Figure Record::joules() const {
  Figure sum = energy.joules;
  if (energy.source == MeterKind::acpi) return sum;
  for (const GpuUse& gpu : gpus) {
    if (gpu.joules) sum = sum.value_or(0) + *gpu.joules;
  }
  return sum;
}

}  // namespace runslot
