#pragma once

#include <string>

#include "core/base/json.h"

// A record's values as people read them. Null is "-".
namespace runslot {

[[nodiscard]] std::string asText(const Json& value);
[[nodiscard]] std::string asDuration(const Json& seconds);  // "0.52s", "3m07s", "2d04h"
[[nodiscard]] std::string asBytes(const Json& bytes);       // "1.5G", in powers of 1024
[[nodiscard]] std::string asHours(const Json& hours);       // "0.0031", "12.5", "1,250"
[[nodiscard]] std::string asCount(const Json& count);       // "1,250"
[[nodiscard]] std::string asRuns(std::int64_t count);       // "1 run", "1,250 runs"
[[nodiscard]] std::string asEnergy(double joules);          // "0.25 Wh", "12.5 kWh"
[[nodiscard]] std::string asCores(const Json& cores);
[[nodiscard]] std::string asPercent(const Json& share);
// An RFC 3339 time in the local zone, by strftime's format.
[[nodiscard]] std::string asLocalTime(const Json& time, const char* format = "%F %T");

}  // namespace runslot
