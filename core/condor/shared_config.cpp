#include "core/condor/shared_config.h"

#include <sys/stat.h>

#include <algorithm>

#include "core/admission/admit.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/condor/startd_config.h"
#include "core/policy/config_keys.h"

namespace runslot {
namespace {

constexpr const char* kSharedConfig = "/run/runslot.shared/config.json";

// Stops at the first part that `is_hidden`, and so never lists a hidden folder.
bool anyPartOf(const ConfigSource& source, bool (*is_hidden)(const Path&)) {
  for (Path at = absolute(source.file); at.has_relative_path(); at = at.parent_path()) {
    if (is_hidden(at)) return true;
  }
  if (is_hidden(source.dropInFolder())) return true;
  const std::vector<Path> drop_ins = source.dropIns();
  return std::any_of(drop_ins.begin(), drop_ins.end(), is_hidden);
}

bool isHiddenFromOthers(const Path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return false;
  const mode_t needed = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
  return (status.st_mode & needed) != needed;
}

bool isHiddenFromUs(const Path& path) {
  return ::access(path.c_str(), R_OK) != 0 && errno == EACCES;
}

Json publicPartOf(const Config& config) {
  Json shared;
  for (const ConfigKey& key : configKeys()) {
    if (key.is_public) placeAt(shared, key.name) = key.value(config);
  }
  // The rules name users, so they are not copied. The gate needs to know only whether any job is
  // enforced.
  if (enforcesAny(config))
    shared["rules"] = Json::array({{{"match", {{"uid", 0}}}, {"mode", "enforce"}}});
  return shared;
}

}  // namespace

void shareConfig(const ConfigSource& source) {
  attempt("share the config with HTCondor's cron job", [&] {
    if (source.private_pool || !anyPartOf(source, isHiddenFromOthers) || !isRealRoot()) return;
    const auto setup = installedSetup();
    if (!setup ||
        absolute(source.file) != (setup->config.empty() ? kDefaultConfigFile : setup->config))
      return;
    const Config config = source.salvage();
    const Path copy = kSharedConfig;
    makeFolder(copy.parent_path(), 0755);
    const Lock turn(copy.parent_path() / "lock", kShortLockWait);
    const std::string text = dump(publicPartOf(config));
    // A new copy also ends the mark of a fault, as any change of the config does.
    if (readIfPresent(copy) != text || last_write_time(copy) < source.lastChange())
      replaceFile(copy, text, {0644});
    // The copy is always valid, so a broken config is reported by a fault mark. The mark lapses, so
    // the node reopens even if root never comes back.
    const auto fault = failureOf("read the config", [&] { std::ignore = source.load(); });
    for (const Kind kind : {Kind::container, Kind::plain}) {
      if (fault && enforcesAny(config)) markFaulty(StateDir(config.state_dir), kind, *fault);
    }
  });
}

ConfigSource readableConfig(const ConfigSource& source) {
  return anyPartOf(source, isHiddenFromUs) ? ConfigSource{kSharedConfig} : source;
}

}  // namespace runslot
