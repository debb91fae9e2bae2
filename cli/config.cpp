#include "cli/commands.h"
#include "cli/text/table.h"
#include "core/node/confinement.h"

namespace runslot {
namespace {

// Every key but the rules, with its value in force.
std::vector<std::pair<std::string, Json>> settingsOf(const Config& config) {
  const Policy& policy = config.policy;
  const auto inUnits = [](Nanos duration, Nanos unit = 1s) {
    return duration % unit == Nanos{} ? Json(duration / unit)
                                      : Json(toSeconds(duration) / toSeconds(unit));
  };
  return {{"mode", policy.mode},
          {"runtime", config.runtime},
          {"state_dir", config.state_dir},
          {"ledger", config.ledger.file},
          {"shares_per_cpu", policy.shares_per_cpu},
          {"placement", policy.placement},
          {"cap", policy.cap},
          {"whole_cores", policy.whole_cores},
          {"reserved_cpus", config.reserved_cpus},
          {"confine_cgroups", config.confine_cgroups},
          {"when_full", policy.when_full},
          {"perf.default", policy.perf_default},
          {"perf.allow", policy.perf_allow},
          {"perf.count", policy.perf_count},
          {"window.arrivals", policy.arrivals},
          {"window.allow_jobs", policy.allow_jobs},
          {"window.foreign_cgroups", config.window.foreign_cgroups},
          {"window.max_seconds", inUnits(config.window.longest)},
          {"window.required_scores", config.required_scores},
          {"usage.sample_seconds", inUnits(policy.sample_period)},
          {"usage.peak_window_seconds", inUnits(policy.peak_window)},
          {"usage.score", policy.score},
          {"usage.retention_days", inUnits(config.ledger.retention, 24h)},
          {"condor.wait_seconds", inUnits(config.condor_wait)},
          {"metrics.labels", config.metrics_labels}};
}

// Each has "key" and "value", and a "file" and "line" unless it is the default.
std::vector<Json> settingRows(const ConfigFiles& files) {
  std::vector<Json> rows;
  for (const auto& [key, value] : settingsOf(parseConfig(files)))
    rows.push_back({{"key", key}, {"value", value}, {"file", nullptr}, {"line", nullptr}});
  std::vector<Json> rules;
  for (const ConfigFile& file : files) {
    const Json document = file.document();
    const auto origin = [&](const std::string& setting) {
      return Json{{"file", file.name}, {"line", lineOfValue(file.text, setting)}};
    };
    for (Json& row : rows) {
      const std::string key = row["key"];
      if (!lookup(document, fmt::to_string(fmt::join(split(key, '.'), "/"))).is_null())
        row.update(origin(key));
    }
    for (int index = 0; const Json& rule : lookup(document, "rules")) {
      rules.push_back({{"key", fmt::format("rules[{}]", rules.size())}, {"value", rule}});
      rules.back().update(origin(fmt::format("rules[{}]", index++)));
    }
  }
  rows.insert(rows.end(), rules.begin(), rules.end());
  return rows;
}

void checkFiles(const ConfigSource& source) {
  const ConfigFiles files = source.files();
  const Config config = parseConfig(files);
  for (std::size_t index = 0; index < config.confine_cgroups.size(); ++index) {
    const auto refusal = refusalByName(config, config.confine_cgroups[index]);
    if (!refusal) continue;
    const auto last = std::find_if(files.rbegin(), files.rend(), [](const ConfigFile& file) {
      return file.document().contains("confine_cgroups");
    });
    throw Error(fmt::format("{}: {}", last->placeOf(fmt::format("confine_cgroups[{}]", index)),
                            refusal->problem()),
                refusal->remedy());
  }
  for (const ConfigFile& file : files)
    printLine(fmt::format("{} is valid.", printable(file.name.native())));
  if (files.empty()) printLine(fmt::format("There is no {}, so the defaults apply.", source.file));
}

}  // namespace

int configCheck(const Common& common, const Strings& candidates) {
  if (candidates.empty()) checkFiles(common.source);
  for (const std::string& file : candidates) checkFiles({file, true, true});
  return 0;
}

int configShow(const Common& common) {
  Table table({"KEY", "VALUE", "FROM"});
  for (const Json& row : settingRows(common.source.files())) {
    if (common.json) printJson(row);
    table.add(
        {row["key"], printable(dump(row["value"])),
         row["file"].is_null()
             ? "default"
             : printable(fmt::format("{}:{}", row["file"].get<std::string>(), dump(row["line"])))});
  }
  if (!common.json) print(table.toString());
  return 0;
}

}  // namespace runslot
