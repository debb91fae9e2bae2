#include "core/kernel/power_meter.h"

#include "core/base/files.h"

namespace runslot {
namespace {

// No socket draws this much, so a counter that seems to say so was reset, and has not wrapped
// around.
constexpr double kMostWattsOfZone = 2000;

std::string wordIn(const Path& file) { return std::string(trim(readIfPresent(file).value_or(""))); }

// The kernel gives microjoules and microwatts.
std::optional<double> microsIn(const Path& file) {
  try {
    const auto micros = parseNumber<double>(wordIn(file));
    return micros ? std::optional(*micros / 1e6) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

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
    reading.watts = microsIn(meter.folders.at(0) / "power1_average");
    return reading;
  }
  for (const Path& zone : meter.folders) {
    const auto joules = microsIn(zone / "energy_uj");
    if (!joules) return {reading.time};
    reading.joules.push_back(*joules);
    reading.ranges.push_back(microsIn(zone / "max_energy_range_uj").value_or(0));
  }
  return reading;
}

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

}  // namespace runslot
