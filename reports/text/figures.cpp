#include "reports/text/figures.h"

#include <fmt/format.h>

#include <cmath>
#include <ctime>

namespace runslot {

std::string asText(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_number_float()) return fmt::format("{:g}", value.get<double>());
  return printable(value.is_string() ? value.get<std::string>() : dump(value));
}

std::string asDuration(const Json& seconds) {
  if (!seconds.is_number()) return "-";
  const double exact = seconds;
  const auto whole = std::llround(exact);
  if (exact < 59.95) return fmt::format("{:.{}f}s", exact, exact < 9.995 ? 2 : 1);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d{:02}h", whole / 86400, whole / 3600 % 24);
}

std::string asBytes(const Json& bytes) {
  if (!bytes.is_number()) return "-";
  double size = bytes;
  const char* unit = "BKMGTPE";
  for (; size >= 999.5 && unit[1] != '\0'; ++unit) size /= 1024;
  return fmt::format("{:.{}f}{}", size, size < 9.95 && *unit != 'B' ? 1 : 0, *unit);
}

std::string asCount(const Json& count) {
  if (!count.is_number()) return "-";
  std::string digits = fmt::format("{:.0f}", count.get<double>());
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string asRuns(std::int64_t count) { return asCount(count) + (count == 1 ? " run" : " runs"); }

std::string asHours(const Json& hours) {
  if (!hours.is_number() || hours >= 99.95 || hours == 0) return asCount(hours);
  if (hours < 0.00005) return "<0.0001";
  return fmt::format("{:.{}f}", hours.get<double>(),
                     hours >= 1      ? 1
                     : hours >= 0.1  ? 2
                     : hours >= 0.01 ? 3
                                     : 4);
}

std::string asEnergy(double joules) {
  return joules < 3.6e6 ? asHours(joules / 3600) + " Wh" : asHours(joules / 3.6e6) + " kWh";
}

std::string asCores(const Json& cores) {
  return cores.is_number() ? fmt::format("{:.2f}", cores.get<double>()) : "-";
}

std::string asPercent(const Json& share) {
  return share.is_number() ? fmt::format("{:.0f}%", share.get<double>() * 100) : "-";
}

std::string asLocalTime(const Json& time, const char* format) {
  std::tm parts{};
  if (!time.is_string() || ::strptime(time.get<std::string>().c_str(), "%FT%T", &parts) == nullptr)
    return "-";
  const std::time_t moment = ::timegm(&parts);
  std::array<char, 64> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), format, ::localtime_r(&moment, &parts))};
}

}  // namespace runslot
