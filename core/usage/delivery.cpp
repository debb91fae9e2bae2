#include "core/usage/delivery.h"

namespace runslot {

Figure gpuBusySecondsOf(const Json& record) {
  Figure sum;
  for (const Json& gpu : lookup(record, "gpus")) {
    const Figure busy = lookupAs<double>(gpu, "busy_seconds");
    if (!busy) return std::nullopt;
    addTo(sum, busy);
  }
  return sum;
}

Figure gpuEfficiencyOf(const Json& record) {
  const auto seconds = [&](const char* field) {
    return lookupAs<double>(record, field).value_or(0);
  };
  const auto gpus = static_cast<double>(lookup(record, "gpus").size());
  return quotient(gpuBusySecondsOf(record),
                  gpus * (seconds("wall_seconds") - seconds("suspended_seconds")));
}

Figure joulesOf(const Json& record) {
  Figure sum = lookupAs<double>(record, "energy/joules");
  if (lookup(record, "energy/source") == "acpi") return sum;
  for (const Json& gpu : lookup(record, "gpus")) addTo(sum, lookupAs<double>(gpu, "joules"));
  return sum;
}

}  // namespace runslot
