#include "core/policy/config_files.h"

#include "core/policy/callers.h"
#include "core/policy/config_keys.h"

namespace runslot {
namespace {

enum class Scope { node, rule };

// The readers of the keys in one section, such as "perf.", or at the top.
Readers readersFor(Config& config, Scope scope, std::string_view section = "") {
  Readers readers;
  for (const ConfigKey& key : configKeys()) {
    if (!key.name.starts_with(section) || (scope == Scope::rule && !key.is_policy)) continue;
    const std::size_t dot = key.name.find('.', section.size());
    auto& reader = readers[std::string(key.name.substr(0, dot).substr(section.size()))];
    if (dot == std::string_view::npos) {
      reader = [&config, &key](const Setting& setting) { key.read(config, setting); };
    } else {
      reader = [&config, scope, inner = key.name.substr(0, dot + 1)](const Setting& setting) {
        readObject(setting, readersFor(config, scope, inner));
      };
    }
  }
  return readers;
}

Readers nodeReaders(Config& config) {
  Readers readers = readersFor(config, Scope::node);
  readers["$schema"] = [](const Setting&) {};
  readers["rules"] = [](const Setting&) {};  // read last, over the node's policy
  return readers;
}

Rule readRule(const Setting& setting, const Policy& base) {
  Rule rule;
  Config overridden{.policy = base};
  const auto id = [](const Setting& s) { return s.whole(0, UINT32_MAX); };
  const auto text = std::mem_fn(&Setting::text);
  const auto scheduler = [](const Setting& s) {
    std::vector<std::string_view> names;
    for (const Caller& caller : callers()) names.push_back(caller.scheduler);
    return s.oneOf(names);
  };
  Readers keys = readersFor(overridden, Scope::rule);
  keys["match"] = [&](const Setting& match) {
    readObject(
        match,
        {{"uid", [&](const Setting& s) { rule.uids = s.oneOrMore(id); }},
         {"gid", [&](const Setting& s) { rule.gids = s.oneOrMore(id); }},
         {"min_cpus", [&](const Setting& s) { rule.min_cpus = s.number(0, CpuSet::kLimit); }},
         {"max_cpus", [&](const Setting& s) { rule.max_cpus = s.number(0, CpuSet::kLimit); }},
         {"kind",
          [&](const Setting& s) { rule.kinds = s.oneOrMore(std::mem_fn(&Setting::choice<Kind>)); }},
         {"owner", [&](const Setting& s) { rule.owners = s.oneOrMore(text); }},
         {"image", [&](const Setting& s) { rule.images = s.oneOrMore(text); }},
         {"scheduler", [&](const Setting& s) { rule.schedulers = s.oneOrMore(scheduler); }}});
    if (rule.max_cpus && rule.min_cpus > *rule.max_cpus)
      match.reject("no job can match these bounds; swap min_cpus and max_cpus");
  };
  readObject(setting, keys);
  if (!setting.json.contains("match"))
    setting.reject(R"(give it a "match", such as {"uid": 1000})");
  rule.policy = std::move(overridden.policy);
  rule.policy.placement_is_rules = setting.json.contains("placement");
  return rule;
}

// Gives the file's rules. The parser's callback sees each top-level value, up to the first fault of
// syntax.
Json salvageKeys(const ConfigFile& file, const Readers& keys) {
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

}  // namespace

Config parseConfig(const ConfigFiles& files) {
  Config config;
  const Readers keys = nodeReaders(config);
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
  const Readers keys = nodeReaders(config);
  std::vector<Json> lists;
  lists.reserve(files.size());
  for (const ConfigFile& file : files) lists.push_back(salvageKeys(file, keys));
  try {
    for (const Json& rules : lists) {
      for (const Json& rule : rules)
        config.rules.push_back(readRule({rule, "rules", {}}, config.policy));
    }
  } catch (const Error&) {
    return config;  // a later rule may not be meant for the jobs that the broken rule matches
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
