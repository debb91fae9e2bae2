#include "core/kernel/power_meter.h"

#include "core/base/files.h"

namespace runslot {
namespace {

std::string wordIn(const Path& file) { return std::string(trim(readIfPresent(file).value_or(""))); }

// Several meters may overlap, and most do not say how. On NVIDIA's Grace Hopper, the modules'
// meters include all the others, and the GPUs too.
std::vector<Path> metersOfWholeNode(std::vector<Path> meters) {
  if (meters.size() == 1) return meters;
  std::erase_if(meters, [](const Path& meter) {
    return !wordIn(meter / "power1_oem_info").starts_with("Module Power Socket");
  });
  return meters;
}

}  // namespace

std::optional<double> readSensor(const Path& file) {
  try {
    return parseNumber<double>(wordIn(file));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<double> readMicros(const Path& file) {
  const auto micros = readSensor(file);
  return micros ? std::optional(*micros / 1e6) : std::nullopt;
}

RUNSLOT_JSON_DEFINE(MeterReading, time, joules, ranges, watts);

std::optional<PowerMeter> findPowerMeter(const Path& root) {
  PowerMeter rapl{MeterKind::rapl};
  const Path zones = root / "sys/class/powercap";
  for (const std::string& zone : listFolder(zones)) {
    // AMD's zones have this name too. The other zones are parts of a package, or duplicates.
    const std::string name = zone.starts_with("intel-rapl:") ? wordIn(zones / zone / "name") : "";
    if (name.starts_with("package-") || name == "dram") rapl.folders.push_back(zones / zone);
  }
  if (!rapl.folders.empty()) return rapl;
  const Path sensors = root / "sys/class/hwmon";
  std::vector<Path> meters;
  for (const std::string& sensor : listFolder(sensors)) {
    for (const Path& folder : {sensors / sensor, sensors / sensor / "device"}) {
      if (present(folder / "power1_average") && wordIn(folder / "name") == "power_meter")
        meters.push_back(folder);
    }
  }
  PowerMeter acpi{MeterKind::acpi, metersOfWholeNode(std::move(meters))};
  return acpi.folders.empty() ? std::nullopt : std::optional(std::move(acpi));
}

MeterReading readMeter(const PowerMeter& meter) {
  MeterReading reading{uptime()};
  if (meter.kind == MeterKind::acpi) {
    for (const Path& folder : meter.folders) {
      const auto watts = readMicros(folder / "power1_average");
      if (!watts) return {reading.time};
      reading.watts = reading.watts.value_or(0) + *watts;
    }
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
