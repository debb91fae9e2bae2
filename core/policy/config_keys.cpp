#include "core/policy/config_keys.h"

#include "core/kernel/counters.h"
#include "core/model/score.h"

namespace runslot {
namespace {

std::string scoreName(const Setting& setting) {
  if (!isScoreName(setting.text())) setting.reject("use letters, digits and _ only");
  return setting.text();
}

std::string cgroupName(const Setting& setting) {
  std::string name = setting.text();
  const auto parts = split(name, '/');
  if (parts.empty() || std::count(parts.begin(), parts.end(), "..") > 0) {
    setting.reject("name a cgroup below the root, such as \"user.slice\"");
  }
  return name;
}

std::string runtimeName(const Setting& setting) {
  return setting.text().find('/') == std::string::npos ? setting.text() : setting.path().native();
}

CpuSet cpuList(const Setting& setting) {
  const Json& json = setting.json;
  if (const auto cpus = json.is_string() ? CpuSet::tryParse(json.get<std::string>()) : std::nullopt)
    return *cpus;
  setting.reject(
      fmt::format(R"(write CPUs below {} in double quotes, such as "0-1,8")", CpuSet::kLimit));
}

PerfMode defaultPerfMode(const Setting& setting) {
  const auto mode = setting.choice<PerfMode>();
  if (mode == PerfMode::node) setting.reject("use deny or self, and list node in perf.allow");
  return mode;
}

std::string eventName(const Setting& setting) { return setting.oneOf(eventNames()); }

std::string labelName(const Setting& setting) { return setting.oneOf(nameList("owner", "group")); }

template <typename T>
auto wholeNumber(std::uint32_t least, std::uint32_t most) {
  return [=](const Setting& setting) { return static_cast<T>(setting.whole(least, most)); };
}

auto listOf(auto read) {
  return [=](const Setting& setting) { return setting.list(std::bind_front(read)); };
}

// A number of units, which may be fractional.
struct Duration {
  double least;
  double most;
  std::chrono::seconds unit = 1s;

  Nanos operator()(const Setting& setting) const {
    return setting.seconds(least, most) * unit.count();
  }
  [[nodiscard]] Json inUnits(Nanos duration) const {
    return duration % unit == Nanos{} ? Json(duration / unit)
                                      : Json(toSeconds(duration) / toSeconds(unit));
  }
};

template <typename Member, typename Read>
ConfigKey makeKey(std::string_view name, std::string_view member_path, Member member, Read read) {
  return {.name = name,
          .read = [=](Config& config,
                      const Setting& setting) { member(config) = std::invoke(read, setting); },
          .value = [=](const Config& config) -> Json {
            if constexpr (std::is_same_v<Read, Duration>) {
              return read.inUnits(member(config));
            } else {
              return member(config);
            }
          },
          .is_policy = member_path.starts_with("policy.")};
}

ConfigKey with(bool ConfigKey::*mark, ConfigKey key) {
  key.*mark = true;
  return key;
}

// A key's name, the member of Config that it sets, and how it is read.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define RUNSLOT_KEY(name, member, ...) \
  makeKey(                             \
      name, #member, [](auto& config) -> auto& { return config.member; }, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

const std::vector<ConfigKey>& configKeys() {
  constexpr auto is_public = &ConfigKey::is_public;
  static const std::vector<ConfigKey> keys{
      with(is_public, RUNSLOT_KEY("mode", policy.mode, &Setting::choice<Mode>)),
      with(is_public, RUNSLOT_KEY("runtime", runtime, runtimeName)),
      with(is_public, RUNSLOT_KEY("state_dir", state_dir, &Setting::path)),
      with(is_public, RUNSLOT_KEY("ledger", ledger.file, &Setting::path)),
      RUNSLOT_KEY("shares_per_cpu", policy.shares_per_cpu, wholeNumber<std::uint64_t>(1, 262144)),
      with(is_public, RUNSLOT_KEY("placement", policy.placement, &Setting::choice<Placement>)),
      RUNSLOT_KEY("cap", policy.cap, &Setting::flag),
      RUNSLOT_KEY("whole_cores", policy.whole_cores, &Setting::flag),
      RUNSLOT_KEY("backfill_siblings", policy.backfill_siblings, &Setting::flag),
      with(is_public, RUNSLOT_KEY("reserved_cpus", reserved_cpus, cpuList)),
      with(&ConfigKey::is_for_private_pool,
           RUNSLOT_KEY("pool_cpus", pool_cpus, wholeNumber<int>(1, CpuSet::kLimit))),
      RUNSLOT_KEY("confine_cgroups", confine_cgroups, listOf(cgroupName)),
      RUNSLOT_KEY("when_full", policy.when_full, &Setting::choice<WhenFull>),
      with(is_public, RUNSLOT_KEY("perf.default", policy.perf_default, defaultPerfMode)),
      with(is_public,
           RUNSLOT_KEY("perf.allow", policy.perf_allow, listOf(&Setting::choice<PerfMode>))),
      RUNSLOT_KEY("perf.count", policy.perf_count, listOf(eventName)),
      RUNSLOT_KEY("window.arrivals", policy.arrivals, &Setting::choice<Arrivals>),
      RUNSLOT_KEY("window.allow_jobs", policy.allow_jobs, &Setting::flag),
      RUNSLOT_KEY("window.foreign_cgroups", window.foreign_cgroups, listOf(cgroupName)),
      RUNSLOT_KEY("window.max_seconds", window.longest, Duration{0.01, 31'536'000}),
      with(is_public, RUNSLOT_KEY("window.required_scores", required_scores, listOf(scoreName))),
      RUNSLOT_KEY("usage.sample_seconds", policy.sample_period, Duration{0.01, 3600}),
      RUNSLOT_KEY("usage.peak_window_seconds", policy.peak_window, Duration{0.01, 86400}),
      RUNSLOT_KEY("usage.score", policy.score, scoreName),
      RUNSLOT_KEY("usage.retention_days", ledger.retention, Duration{0, 36500, 24h}),
      RUNSLOT_KEY("condor.wait_seconds", condor_wait, Duration{0, 60}),
      RUNSLOT_KEY("metrics.labels", metrics_labels, listOf(labelName)),
  };
  return keys;
}

}  // namespace runslot
