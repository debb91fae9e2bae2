#include "core/kernel/quota.h"

#include <cmath>

#include "core/base/files.h"

namespace runslot {
namespace {

std::optional<std::int64_t> numberIn(const Cgroup& cgroup, std::string_view file) {
  return parseNumber<std::int64_t>(trim(cgroup.read("cpu", file).value_or("")));
}

Cgroup v1CgroupAt(const Path& folder) { return {false, {{"cpu", folder}}}; }

void writeOneQuota(const Cgroup& cgroup, const Quota& quota) {
  // Each write makes the kernel walk every cgroup.
  const Quota old = readQuota(cgroup).value_or(Quota{});
  if (old == quota || (old.usec == 0 && quota.usec == 0)) return;
  const char* burst = cgroup.v2 ? "cpu.max.burst" : "cpu.cfs_burst_us";
  if (quota.usec > 0 && numberIn(cgroup, burst) > quota.usec)
    cgroup.write("cpu", burst, fmt::to_string(quota.usec));
  if (cgroup.v2) {
    const std::string usec = quota.usec > 0 ? fmt::to_string(quota.usec) : "max";
    return cgroup.write("cpu", "cpu.max", fmt::format("{} {}", usec, quota.period_usec));
  }
  if (quota.usec > 0 && old.period_usec != quota.period_usec) {
    if (old.usec > 0) cgroup.write("cpu", "cpu.cfs_quota_us", "-1");  // it may not fit the period
    cgroup.write("cpu", "cpu.cfs_period_us", fmt::to_string(quota.period_usec));
  }
  cgroup.write("cpu", "cpu.cfs_quota_us", fmt::to_string(quota.usec > 0 ? quota.usec : -1));
}

}  // namespace

Quota backstopOf(const Quota& quota) {
  constexpr std::int64_t second = 1'000'000;
  return {std::llround(quota.cpus() * 1.04 * second), second};
}

Quota atMost(Quota quota, std::optional<double> cpus) {
  constexpr std::int64_t shortest = 1000;  // the kernel's minimum
  if (!cpus || quota.cpus() <= *cpus) return quota;
  quota.usec = static_cast<std::int64_t>(*cpus * static_cast<double>(quota.period_usec));
  return quota.usec < shortest ? Quota{} : quota;  // the bound itself still holds
}

std::optional<Quota> readQuota(const Cgroup& cgroup) {
  const auto text = cgroup.read("cpu", cgroup.v2 ? "cpu.max" : "cpu.cfs_quota_us");
  if (!text) return std::nullopt;
  std::string_view rest = trim(*text);
  const auto usec = parseNumber<std::int64_t>(takeUntil(rest, ' ')).value_or(0);
  const auto period =
      cgroup.v2 ? parseNumber<std::int64_t>(rest) : numberIn(cgroup, "cpu.cfs_period_us");
  return Quota{std::max<std::int64_t>(usec, 0), period.value_or(Quota{}.period_usec)};
}

std::optional<double> highestQuotaBelow(const Cgroup& cgroup) {
  if (cgroup.v2) return std::nullopt;
  // On v1 no child has more than its parent, so the nearest quota is the lowest.
  for (Path at = cgroup.folder("cpu"); at.has_relative_path(); at = at.parent_path()) {
    if (const auto quota = readQuota(v1CgroupAt(at)); quota && quota->usec > 0)
      return quota->cpus();
  }
  return std::nullopt;
}

void writeQuota(const Cgroup& cgroup, const Quota& quota) {
  if (!cgroup.v2 && quota.usec > 0) {
    const std::vector<Path> tree = cgroupTree(cgroup.folder("cpu"));
    for (auto folder = tree.rbegin(); folder + 1 < tree.rend(); ++folder) {
      const Cgroup below = v1CgroupAt(*folder);
      if (const auto own = readQuota(below)) writeOneQuota(below, atMost(*own, quota.cpus()));
    }
  }
  writeOneQuota(cgroup, quota);
}

RUNSLOT_JSON_DEFINE(RealTime, runtime_usec, period_usec);

void writeRealTime(const Cgroup& cgroup, const RealTime& budget) {
  // Where the kernel has no such file, the runtime says so.
  if (cgroup.v2 || !cgroup.read("cpu", "cpu.rt_runtime_us")) return;
  if (budget.period_usec > 0)
    cgroup.write("cpu", "cpu.rt_period_us", fmt::to_string(budget.period_usec));
  cgroup.write("cpu", "cpu.rt_runtime_us", fmt::to_string(budget.runtime_usec));
}

}  // namespace runslot
