#pragma once

#include <compare>
#include <optional>
#include <string_view>

#include "core/base/text.h"

namespace runslot {

struct CondorVersion {
  int major = 0;
  int minor = 0;
  int patch = 0;
  auto operator<=>(const CondorVersion&) const = default;
  [[nodiscard]] std::string toString() const {
    return fmt::format("{}.{}.{}", major, minor, patch);
  }
};

// From text that starts "$CondorVersion: 23.9.6 ".
[[nodiscard]] std::optional<CondorVersion> parseCondorVersion(std::string_view text);
[[nodiscard]] std::optional<CondorVersion> installedCondorVersion();

// Whether the startd passes a cron job's output on as soon as the cron job asks. An older startd
// needs condor_update_machine_ad, and then sends every slot's ad to the collector.
[[nodiscard]] bool obeysCronUpdates(const CondorVersion& version);

// Whether a plain job runs without its cgroup, and so without its memory limit, after any prepare
// hook.
[[nodiscard]] bool prepareHookCostsCgroup(const CondorVersion& version);

// Older versions lay out their cgroups in ways that we have not tested.
inline constexpr CondorVersion kOldestForPlainJobs{23, 9, 0};

}  // namespace runslot
