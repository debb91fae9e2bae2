#include "core/policy/config.h"

#include <cmath>
#include <functional>
#include <numeric>

#include "core/kernel/counters.h"
#include "core/model/score.h"

namespace runslot {
namespace {

constexpr std::array<std::string_view, 4> kSchedulers{"htcondor", "slurm", "kubernetes", "none"};

std::size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from.substr(0, 64)) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t change = diagonal + (c == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({change, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// One value in the file, with the name that an admin would know it by.
struct Setting {
  const Json& json;
  std::string name;
  const ConfigFile& file;

  [[noreturn]] void reject(const std::string& remedy) const {
    throw Error(
        fmt::format("{}: {} cannot be {}", file.placeOf(name), name.empty() ? "the config" : name,
                    printable(dump(json).substr(0, 80))),
        remedy);
  }

  [[nodiscard]] bool flag() const {
    if (!json.is_boolean()) reject("write true or false, without quotes");
    return json;
  }

  [[nodiscard]] double number(double least, double most) const {
    if (!json.is_number() || json < least || json > most) {
      reject(fmt::format("write a number from {:g} to {:g}, without quotes", least, most));
    }
    return json;
  }

  [[nodiscard]] Nanos seconds(double least, double most) const {
    return fromSeconds(number(least, most));
  }

  [[nodiscard]] std::uint32_t whole(std::uint32_t least, std::uint32_t most) const {
    if (!json.is_number() || json < least || json > most ||
        std::floor(json.get<double>()) != json) {
      reject(fmt::format("write a whole number from {} to {}, without quotes", least, most));
    }
    return json;
  }

  [[nodiscard]] std::string text() const {
    if (!json.is_string()) reject("write text in double quotes");
    std::string value = json;
    if (value.empty() || value.find('\0') != std::string::npos)
      reject("give a value, or remove the key");
    return value;
  }

  [[nodiscard]] Path path() const {
    Path value = (Path(text()) / "").lexically_normal().parent_path();
    if (!value.is_absolute() || !value.has_filename()) reject("write an absolute path");
    return value;
  }

  template <typename Names>
  [[nodiscard]] std::string oneOf(const Names& names) const {
    for (const std::string_view each : names) {
      if (json.is_string() && sameWord(json.get<std::string>(), each)) return std::string(each);
    }
    reject(fmt::format("use one of {}", fmt::join(names, ", ")));
  }

  template <NamedEnum E>
  [[nodiscard]] E choice() const {
    return *fromName<E>(oneOf(namesOf(E{})));
  }

  template <typename Read>
  [[nodiscard]] auto list(Read read) const {
    if (!json.is_array()) reject("write a list in square brackets");
    std::vector<decltype(read(*this))> items;
    for (const Json& item : json)
      items.push_back(read(Setting{item, fmt::format("{}[{}]", name, items.size()), file}));
    return items;
  }

  template <typename Read>
  [[nodiscard]] auto oneOrMore(Read read) const {
    if (json.is_array() && json.empty()) reject("give a value, or remove the key");
    return json.is_array() ? list(read) : std::vector{read(*this)};
  }
};

using Keys = std::map<std::string, std::function<void(const Setting&)>>;

[[noreturn]] void rejectKey(const Setting& setting, const std::string& key, const Keys& keys) {
  Strings names;
  for (const auto& known : keys) names.push_back(known.first);
  const std::string& nearest = *std::min_element(
      names.begin(), names.end(),
      [&](auto& one, auto& other) { return editDistance(key, one) < editDistance(key, other); });
  throw Error(
      fmt::format("{}: unknown key {}", setting.file.placeOf(setting.name), inQuotes(setting.name)),
      editDistance(key, nearest) <= std::max<std::size_t>(2, key.size() / 3)
          ? fmt::format("did you mean \"{}\"?", nearest)
          : fmt::format("the keys here are {}", fmt::join(names, ", ")));
}

void readObject(const Setting& object, const Keys& keys) {
  if (!object.json.is_object()) object.reject("write an object in curly brackets");
  for (const auto& item : object.json.items()) {
    const Setting setting{
        item.value(),
        fmt::format("{}{}{}", object.name, object.name.empty() ? "" : ".", item.key()),
        object.file};
    const auto known = keys.find(item.key());
    if (known == keys.end()) rejectKey(setting, item.key(), keys);
    known->second(setting);
  }
}

std::string scoreName(const Setting& setting) {
  if (!isScoreName(setting.text())) setting.reject("use letters, digits and _ only");
  return setting.text();
}

Keys perfKeys(Policy& policy) {
  return {
      {"default",
       [&](const Setting& s) {
         policy.perf_default = s.choice<PerfMode>();
         if (policy.perf_default == PerfMode::node)
           s.reject("use deny or self, and list node in perf.allow");
       }},
      {"allow",
       [&](const Setting& s) {
         policy.perf_allow = s.list([](const Setting& mode) { return mode.choice<PerfMode>(); });
       }},
      {"count",
       [&](const Setting& s) {
         policy.perf_count = s.list([](const Setting& name) { return name.oneOf(eventNames()); });
       }},
  };
}

// `window` and `usage` are further keys of those two sections.
Keys policyKeys(Policy& policy, Keys window, Keys usage) {
  window["arrivals"] = [&](const Setting& s) { policy.arrivals = s.choice<Arrivals>(); };
  window["allow_jobs"] = [&](const Setting& s) { policy.allow_jobs = s.flag(); };
  usage["sample_seconds"] = [&](const Setting& s) { policy.sample_period = s.seconds(0.01, 3600); };
  usage["score"] = [&](const Setting& s) { policy.score = scoreName(s); };
  usage["peak_window_seconds"] = [&](const Setting& s) {
    policy.peak_window = s.seconds(0.01, 86400);
  };
  return {
      {"mode", [&](const Setting& s) { policy.mode = s.choice<Mode>(); }},
      {"shares_per_cpu", [&](const Setting& s) { policy.shares_per_cpu = s.whole(1, 262144); }},
      {"placement", [&](const Setting& s) { policy.placement = s.choice<Placement>(); }},
      {"cap", [&](const Setting& s) { policy.cap = s.flag(); }},
      {"whole_cores", [&](const Setting& s) { policy.whole_cores = s.flag(); }},
      {"when_full", [&](const Setting& s) { policy.when_full = s.choice<WhenFull>(); }},
      {"perf", [&](const Setting& s) { readObject(s, perfKeys(policy)); }},
      {"window", [window](const Setting& s) { readObject(s, window); }},
      {"usage", [usage](const Setting& s) { readObject(s, usage); }},
  };
}

Rule readRule(const Setting& setting, const Policy& base) {
  Rule rule{.policy = base};
  const auto id = [](const Setting& s) { return s.whole(0, UINT32_MAX); };
  const auto scheduler = [](const Setting& s) { return s.oneOf(kSchedulers); };
  Keys keys = policyKeys(rule.policy, {}, {});
  keys["match"] = [&](const Setting& match) {
    readObject(
        match,
        {{"uid", [&](const Setting& s) { rule.uids = s.oneOrMore(id); }},
         {"gid", [&](const Setting& s) { rule.gids = s.oneOrMore(id); }},
         {"min_cpus", [&](const Setting& s) { rule.min_cpus = s.number(0, CpuSet::kLimit); }},
         {"max_cpus", [&](const Setting& s) { rule.max_cpus = s.number(0, CpuSet::kLimit); }},
         {"kind",
          [&](const Setting& s) { rule.kinds = s.oneOrMore(std::mem_fn(&Setting::choice<Kind>)); }},
         {"scheduler", [&](const Setting& s) { rule.schedulers = s.oneOrMore(scheduler); }}});
    if (rule.max_cpus && rule.min_cpus > *rule.max_cpus)
      match.reject("no request is that large and that small; swap min_cpus and max_cpus");
  };
  readObject(setting, keys);
  if (!setting.json.contains("match"))
    setting.reject(R"(give it a "match", such as {"uid": 1000})");
  return rule;
}

std::string cgroupName(const Setting& setting) {
  std::string name = setting.text();
  const auto parts = split(name, '/');
  if (parts.empty() || std::count(parts.begin(), parts.end(), "..") > 0) {
    setting.reject("name a cgroup below the root, such as \"user.slice\"");
  }
  return name;
}

Keys configKeys(Config& config) {
  Keys keys = policyKeys(
      config.policy,
      {{"foreign_cgroups",
        [&](const Setting& s) { config.window.foreign_cgroups = s.list(cgroupName); }},
       {"max_seconds",
        [&](const Setting& s) { config.window.longest = s.seconds(0.01, 31'536'000); }},
       {"required_scores", [&](const Setting& s) { config.required_scores = s.list(scoreName); }}},
      {{"retention_days",
        [&](const Setting& s) { config.ledger.retention = s.seconds(0, 36500) * 86400; }}});
  keys["$schema"] = [](const Setting&) {};
  keys["rules"] = [](const Setting&) {};  // read last, over the node's policy
  keys["runtime"] = [&](const Setting& s) {
    config.runtime = s.text().find('/') == std::string::npos ? s.text() : s.path().native();
  };
  keys["state_dir"] = [&](const Setting& s) { config.state_dir = s.path(); };
  keys["ledger"] = [&](const Setting& s) { config.ledger.file = s.path(); };
  keys["reserved_cpus"] = [&](const Setting& s) {
    const auto cpus =
        s.json.is_string() ? CpuSet::tryParse(s.json.get<std::string>()) : std::nullopt;
    if (!cpus)
      s.reject(
          fmt::format(R"(write CPUs below {} in double quotes, such as "0-1,8")", CpuSet::kLimit));
    config.reserved_cpus = *cpus;
  };
  keys["pool_cpus"] = [&](const Setting& s) {
    config.pool_cpus = static_cast<int>(s.whole(1, CpuSet::kLimit));
  };
  keys["confine_cgroups"] = [&](const Setting& s) { config.confine_cgroups = s.list(cgroupName); };
  keys["condor"] = [&](const Setting& section) {
    readObject(section, {{"wait_seconds",
                          [&](const Setting& s) { config.condor_wait = s.seconds(0, 60); }}});
  };
  keys["metrics"] = [&](const Setting& section) {
    const auto label = [](const Setting& s) { return s.oneOf(nameList("owner", "group")); };
    readObject(section,
               {{"labels", [&](const Setting& s) { config.metrics_labels = s.list(label); }}});
  };
  return keys;
}

// Gives the file's rules. The parser's callback sees each top-level value, up to the first fault of
// syntax.
Json salvageKeys(const ConfigFile& file, const Keys& keys) {
  std::string key;
  Json rules = Json::array();
  const auto take = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth == 1 && event == Event::key) key = parsed;
    if (depth == 1 && event == Event::array_end && key == "rules") rules = parsed;
    if (depth == 1 && event == Event::value && keys.contains(key)) {
      try {
        keys.at(key)({parsed, key, {}});
      } catch (const Error&) {
        return false;
      }
    }
    return depth <= (key == "rules" ? kDeepestJson : 1);
  };
  const Json ignored = Json::parse(file.text, take, false, true);
  return rules;
}

template <typename T>
bool listed(const std::vector<T>& list, const T& value) {
  return list.empty() || std::count(list.begin(), list.end(), value) > 0;
}

}  // namespace

bool Rule::matches(const Subject& subject) const {
  const bool from_shares = subject.shares > 0 && subject.shares % policy.shares_per_cpu == 0;
  const double cpus =
      from_shares ? static_cast<double>(subject.shares) / static_cast<double>(policy.shares_per_cpu)
                  : subject.cpus;
  return cpus >= min_cpus && cpus <= max_cpus.value_or(cpus) && listed(uids, subject.uid) &&
         listed(gids, subject.gid) && listed(schedulers, subject.scheduler) &&
         listed(kinds, subject.kind);
}

std::optional<std::size_t> Config::ruleFor(const Subject& subject) const {
  for (std::size_t index = 0; index < rules.size(); ++index) {
    if (rules[index].matches(subject)) return index;
  }
  return std::nullopt;
}

const Policy& Config::policyFor(const Subject& subject) const {
  const auto rule = ruleFor(subject);
  return rule ? rules[*rule].policy : policy;
}

bool enforcesAny(const Config& config) {
  const auto enforces = [](const Rule& rule) { return rule.policy.mode == Mode::enforce; };
  return config.policy.mode == Mode::enforce ||
         std::any_of(config.rules.begin(), config.rules.end(), enforces);
}

Json ConfigFile::document() const {
  if (Json::parse(fmt::format("{}\nnull", text), nullptr, false, true).is_null())
    return Json::object();
  return parseJson(text, name, Dialect::by_hand);
}

std::string ConfigFile::placeOf(std::string_view setting) const {
  return fmt::format("{}, line {}", name, lineOfValue(text, setting));
}

Config parseConfig(const ConfigFiles& files) {
  Config config;
  const Keys keys = configKeys(config);
  std::vector<Json> documents;
  for (const ConfigFile& file : files)
    readObject({documents.emplace_back(file.document()), "", file}, keys);
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (!documents[index].contains("rules")) continue;
    const auto rules = Setting{documents[index]["rules"], "rules", files[index]}.list(
        [&](const Setting& rule) { return readRule(rule, config.policy); });
    config.rules.insert(config.rules.end(), rules.begin(), rules.end());
  }
  return config;
}

Config salvageConfig(const ConfigFiles& files) {
  Config config;
  const Keys keys = configKeys(config);
  std::vector<Json> lists;
  lists.reserve(files.size());
  for (const ConfigFile& file : files) lists.push_back(salvageKeys(file, keys));
  try {
    for (const Json& rules : lists) {
      for (const Json& rule : rules)
        config.rules.push_back(readRule({rule, "rules", {}}, config.policy));
    }
  } catch (const Error&) {
    return config;  // a later rule may not be meant for those that the broken one matches
  }
  return config;
}

Json mergedSettings(const ConfigFiles& files) {
  Json merged = Json::object();
  for (const ConfigFile& file : files) merged.merge_patch(file.document());
  merged.erase("rules");
  return merged;
}

}  // namespace runslot
