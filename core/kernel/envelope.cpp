#include "core/kernel/envelope.h"

namespace runslot {

std::string envelopeFolderName(std::string_view run) { return fmt::format("runslot-{}", run); }

Envelope sliceBelow(const Cgroup& root, std::string_view parent, std::string_view run) {
  // Each dash nests a slice one deeper, hence the underscore.
  auto levels = split(parent, '-');
  const std::string own = fmt::format("runslot_{}", run);
  levels.emplace_back(own);
  Envelope envelope{.cgroup = root};
  for (std::string stem; const auto level : levels) {
    stem += fmt::format("{}{}", stem.empty() ? "" : "-", level);
    envelope.slice = stem + ".slice";
    envelope.cgroup = envelope.cgroup.child(envelope.slice);
  }
  return envelope;
}

Quota jobQuota(const Envelope& envelope, const Limits& limits) {
  const Quota quota = limits.quota.value_or(Quota{});
  return limits.quota_is_cap ? atMost(quota, highestQuotaBelow(envelope.cgroup.parent())) : quota;
}

CgroupOwner ownerOfCgroup(std::string_view cgroups) {
  constexpr std::string_view digits = "0123456789abcdef";
  CgroupOwner found;
  for (std::size_t at = 0; (at = cgroups.find_first_of(digits, at)) != std::string_view::npos;) {
    const std::string_view word = cgroups.substr(at, cgroups.find_first_not_of(digits, at) - at);
    const std::string_view before = cgroups.substr(0, at);
    // A job can give its own cgroups any name, so the outermost counts.
    if (!found.run && word.size() == 24 &&
        (before.ends_with("runslot-") || before.ends_with("runslot_")))
      found.run = word;
    if (word.size() == 64 && !before.ends_with("conmon-")) found.container = word;
    at += word.size();
  }
  return found;
}

RUNSLOT_JSON_DEFINE(Envelope, cgroup, leaf_name, slice, cgroups_path, adopted, controllers);

}  // namespace runslot
