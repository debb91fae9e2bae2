#include "cli/commands.h"
#include "core/node/confinement.h"
#include "core/policy/config_keys.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

// Each has "key" and "value", and a "file" and "line" unless it is the default.
std::vector<Json> settingRows(const ConfigFiles& files) {
  std::vector<Json> rows;
  const Config config = parseConfig(files);
  for (const ConfigKey& key : configKeys()) {
    if (key.is_for_private_pool) continue;
    rows.push_back(
        {{"key", key.name}, {"value", key.value(config)}, {"file", nullptr}, {"line", nullptr}});
  }
  std::vector<Json> rules;
  for (const ConfigFile& file : files) {
    const Json document = file.document();
    const auto origin = [&](const std::string& setting) {
      return Json{{"file", file.name}, {"line", lineOfValue(file.text, setting)}};
    };
    for (Json& row : rows) {
      const std::string key = row["key"];
      if (!valueAt(document, key).is_null()) row.update(origin(key));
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
