#pragma once

#include <cstdint>
#include <optional>

#include "core/kernel/cgroups.h"

namespace runslot {

// CPU time that a cgroup may use in each period.
struct Quota {
  std::int64_t usec = 0;  // 0 is no quota
  std::int64_t period_usec = 100'000;

  [[nodiscard]] double cpus() const {
    return static_cast<double>(usec) / static_cast<double>(period_usec);
  }
  bool operator==(const Quota&) const = default;
};

// A quota for the cgroup above one that has `quota`. It is a little looser, so it takes effect only
// if the job lifts its own. Were the two equal, each cgroup would count part of the throttling.
[[nodiscard]] Quota backstopOf(const Quota& quota);

// The quota, lowered to `cpus` if it is higher.
[[nodiscard]] Quota atMost(Quota quota, std::optional<double> cpus);

// Nothing if the cgroup is gone, or the kernel has no quotas.
[[nodiscard]] std::optional<Quota> readQuota(const Cgroup& cgroup);

// The most CPUs that the kernel accepts as a quota below this cgroup. Only cgroup v1 has such a
// bound: it refuses a child more than an ancestor has.
[[nodiscard]] std::optional<double> highestQuotaBelow(const Cgroup& cgroup);

// Also lowers the settings that the kernel requires to be no higher: the burst, and on v1 the
// quotas of descendants.
void writeQuota(const Cgroup& cgroup, const Quota& quota);

// The share of each period that real-time tasks may use, on cgroup v1.
struct RealTime {
  std::int64_t runtime_usec = 0;
  std::int64_t period_usec = 0;  // 0 leaves the kernel's default
  bool operator==(const RealTime&) const = default;
};
RUNSLOT_JSON_DECLARE(RealTime);

// A cgroup can have real-time bandwidth only if its parent has as much.
void writeRealTime(const Cgroup& cgroup, const RealTime& budget);

}  // namespace runslot
