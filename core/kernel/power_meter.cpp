#include "core/kernel/power_meter.h"

#include "core/base/files.h"

namespace runslot {
namespace {

std::string wordIn(const Path& file) { return std::string(trim(readIfPresent(file).value_or(""))); }

}  // namespace

std::optional<double> readMicros(const Path& file) {
  try {
    const auto micros = parseNumber<double>(wordIn(file));
    return micros ? std::optional(*micros / 1e6) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

RUNSLOT_JSON_DEFINE(MeterReading, time, joules, ranges, watts);

std::optional<PowerMeter> findPowerMeter(const Path& root) {
  PowerMeter rapl{MeterKind::rapl};
  const Path zones = root / "sys/class/powercap";
  for (const std::string& zone : listFolder(zones)) {
    // AMD's have this name too. The other zones are parts of a package, or the same ones again.
    const std::string name = zone.starts_with("intel-rapl:") ? wordIn(zones / zone / "name") : "";
    if (name.starts_with("package-") || name == "dram") rapl.folders.push_back(zones / zone);
  }
  if (!rapl.folders.empty()) return rapl;
  const Path sensors = root / "sys/class/hwmon";
  for (const std::string& sensor : listFolder(sensors)) {
    for (const Path& folder : {sensors / sensor, sensors / sensor / "device"}) {
      if (present(folder / "power1_average") && wordIn(folder / "name") == "power_meter")
        return PowerMeter{MeterKind::acpi, {folder}};
    }
  }
  return std::nullopt;
}

MeterReading readMeter(const PowerMeter& meter) {
  MeterReading reading{uptime()};
  if (meter.kind == MeterKind::acpi) {
    reading.watts = readMicros(meter.folders.at(0) / "power1_average");
    return reading;
  }
  for (const Path& zone : meter.folders) {
    const auto joules = readMicros(zone / "energy_uj");
    if (!joules) return {reading.time};
    reading.joules.push_back(*joules);
    reading.ranges.push_back(readMicros(zone / "max_energy_range_uj").value_or(0));
  }
  return reading;
}

}  // namespace runslot
