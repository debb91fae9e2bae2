#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

namespace runslot {

using Nanos = std::chrono::nanoseconds;
using namespace std::chrono_literals;

// Durations come from `uptime`, which no step of the wall clock disturbs.
struct Moment {
  Nanos uptime{};
  Nanos since_epoch{};
};

[[nodiscard]] Nanos uptime();
[[nodiscard]] Moment now();

// Rounded to microseconds.
[[nodiscard]] double toSeconds(Nanos duration);
[[nodiscard]] Nanos fromSeconds(double seconds);
[[nodiscard]] timespec toTimespec(Nanos duration);

// UTC with milliseconds, so that the text sorts as the time does.
[[nodiscard]] std::string rfc3339(Nanos since_epoch);

// The reverse. Zero for any other text.
[[nodiscard]] Nanos sinceEpochOf(const std::string& rfc3339);

// Polls at growing intervals. False if `done` still does not hold after `limit`.
template <typename Condition>
bool waitUntil(Nanos limit, Condition done) {
  const Nanos deadline = uptime() + limit;
  for (Nanos pause = 100us; !done(); pause = std::min<Nanos>(pause * 2, 20ms)) {
    if (uptime() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace runslot
