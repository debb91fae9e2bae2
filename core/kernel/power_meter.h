#pragma once

#include "core/base/json.h"

namespace runslot {

enum class MeterKind { rapl, acpi };
constexpr auto namesOf(MeterKind /*tag*/) { return nameList("rapl", "acpi"); }

// RAPL's counters for each socket and its memory, or else the ACPI power meters of the whole node.
struct PowerMeter {
  MeterKind kind{};
  std::vector<Path> folders;
};

// Tests give another `root`.
[[nodiscard]] std::optional<PowerMeter> findPowerMeter(const Path& root = "/");

struct MeterReading {
  Nanos time{};
  std::vector<double> joules;  // of each counter
  std::vector<double> ranges;  // where each counter wraps around
  std::optional<double> watts;
};
RUNSLOT_JSON_DECLARE(MeterReading);

// It has no figures if the meter cannot be read. An ACPI meter asks the BMC, which can take long.
[[nodiscard]] MeterReading readMeter(const PowerMeter& meter);

// The number in a file. Nothing if it cannot be read, as while its device sleeps.
[[nodiscard]] std::optional<double> readSensor(const Path& file);
// The same for a file of microjoules or microwatts, in joules or watts.
[[nodiscard]] std::optional<double> readMicros(const Path& file);

}  // namespace runslot
