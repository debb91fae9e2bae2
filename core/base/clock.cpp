#include "core/base/clock.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>

namespace runslot {
namespace {

Nanos readClock(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Nanos(time.tv_nsec);
}

}  // namespace

Nanos uptime() { return readClock(CLOCK_BOOTTIME); }

Moment now() { return {uptime(), readClock(CLOCK_REALTIME)}; }

double toSeconds(Nanos duration) {
  return static_cast<double>(std::chrono::round<std::chrono::microseconds>(duration).count()) / 1e6;
}

Nanos fromSeconds(double seconds) { return Nanos(std::llround(seconds * 1e9)); }

timespec toTimespec(Nanos duration) {
  duration = std::max(duration, Nanos{});
  return {duration / 1s, (duration % 1s).count()};
}

Nanos sinceEpochOf(const std::string& rfc3339) {
  std::tm parts{};
  const char* fraction = ::strptime(rfc3339.c_str(), "%FT%T", &parts);
  if (fraction == nullptr) return {};
  // Nanoseconds last until the year 2262.
  const std::time_t seconds = std::clamp<std::time_t>(::timegm(&parts), 0, 9'000'000'000);
  return seconds * 1s + fromSeconds(std::clamp(std::strtod(fraction, nullptr), 0.0, 1.0));
}

std::string rfc3339(Nanos since_epoch) {
  // Not gmtime(), which would load the time zone files.
  using namespace std::chrono;
  const auto time = floor<milliseconds>(sys_time<Nanos>(since_epoch));
  const auto midnight = floor<days>(time);
  const year_month_day date(midnight);
  const hh_mm_ss clock(time - midnight);
  std::array<char, 96> text{};
  std::snprintf(text.data(), text.size(), "%04d-%02u-%02uT%02ld:%02ld:%02ld.%03ldZ",
                static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                static_cast<unsigned>(date.day()), clock.hours().count(), clock.minutes().count(),
                clock.seconds().count(), clock.subseconds().count());
  return text.data();
}

}  // namespace runslot
