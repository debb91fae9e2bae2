#include "core/store/config_source.h"

#include <sys/stat.h>

#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/store/node_cpus.h"

namespace runslot {
namespace {

constexpr std::size_t kLargestConfig = std::size_t{1} << 20;

// Runs each step of the reading through `step`, which may catch its error to go on with the next.
template <typename Step>
ConfigFiles readConfigFiles(const ConfigSource& source, Step step) {
  ConfigFiles files;
  std::size_t size = 0;
  const auto read = [&](const Path& file) {
    if (!source.candidate) requireTrusted(file, "the config");
    std::string text = file == "/dev/null" ? "" : readFile(file, 0, kLargestConfig);
    if (size + text.size() > kLargestConfig) {
      throw Error(fmt::format("with {}, the config's files are larger than 1 MiB together", file),
                  "make them smaller");
    }
    size += text.size();
    files.push_back({file, std::move(text)});
  };
  if (source.named || present(source.file)) step([&] { read(source.file); });
  if (!present(source.dropInFolder())) return files;
  step([&] {
    // Check even an empty folder, since whoever can write there can remove a file.
    if (!source.candidate) requireTrusted(source.dropInFolder(), "the config");
    for (const Path& file : source.dropIns()) step([&] { read(file); });
  });
  return files;
}

// A private pool keeps its files in its own folder, and drops the settings that need root.
Config inFolderOf(const ConfigSource& source, Config config) {
  if (!source.private_pool) return config;
  config.state_dir = source.file.parent_path() / "state";
  config.ledger.file = source.file.parent_path() / "usage.db";
  config.confine_cgroups.clear();
  config.required_scores.clear();
  return config;
}

void requireKeysFit(const ConfigSource& source, const ConfigFiles& files) {
  const Strings of_the_other = source.private_pool ? Strings{"state_dir",       "ledger", "runtime",
                                                             "confine_cgroups", "window", "condor"}
                                                   : Strings{"pool_cpus"};
  for (const ConfigFile& file : files) {
    for (const std::string& key : of_the_other) {
      if (file.text.find(key) == std::string::npos || !file.document().contains(key)) continue;
      throw Error(fmt::format("{}: {} is {} a private pool", file.placeOf(key), key,
                              source.private_pool ? "not for" : "only for"),
                  "remove it");
    }
  }
}

}  // namespace

ConfigSource ConfigSource::ofPrivatePool(const Path& folder) {
  makeFolder(absolute(folder), 0700);
  const Path real = canonical(folder);
  const FileOptions status = optionsOf(real, Keep::until_reboot);
  if (!is_directory(real))
    throw Error(fmt::format("{} is not a folder", real), "give --private a folder");
  if (status.owner != ::geteuid()) {
    throw Error(fmt::format("{} belongs to uid {}, and so cannot be your pool", real, status.owner),
                "give a folder of your own, or one that does not exist yet");
  }
  if ((status.mode & (S_IWGRP | S_IWOTH)) != 0)
    throw Error(fmt::format("{} is not safe: others can write to it", real),
                fmt::format("run `chmod go-w {}`", real));
  requireThisHost(StateDir(real / "state"));
  return {.file = real / "config.json", .private_pool = true};
}

ConfigSource ConfigSource::choose(const std::optional<std::string>& flag) {
  const auto name = flag ? flag : environment("RUNSLOT_CONFIG");
  return name ? ConfigSource{*name, true} : ConfigSource{};
}

Path ConfigSource::dropInFolder() const {
  return file.extension() == ".json" ? Path(file).replace_extension(".d") : Path();
}

std::vector<Path> ConfigSource::dropIns() const {
  std::vector<Path> paths;
  for (const std::string& name : listFolder(dropInFolder())) {
    if (name.ends_with(".json")) paths.push_back(dropInFolder() / name);
  }
  return paths;
}

ConfigFiles ConfigSource::files() const {
  return readConfigFiles(*this, [](const auto& read) { read(); });
}

std::filesystem::file_time_type ConfigSource::lastChange() const {
  std::error_code missing;
  auto last = std::max(last_write_time(file, missing), last_write_time(dropInFolder(), missing));
  for (const Path& each : dropIns()) last = std::max(last, last_write_time(each, missing));
  return last;
}

Config ConfigSource::load() const {
  const ConfigFiles all = files();
  Config config = parseConfig(all);
  requireKeysFit(*this, all);
  return inFolderOf(*this, std::move(config));
}

Config ConfigSource::loadFor(const Subject& subject) const {
  try {
    return load();
  } catch (const Error&) {
    Config config = salvage();
    if (config.policyFor(subject).mode == Mode::enforce) throw;
    return config;
  }
}

Config ConfigSource::salvage() const {
  const ConfigFiles readable = readConfigFiles(*this, [](const auto& read) {
    try {
      read();
    } catch (const std::exception&) {
      return;  // a later file may say that nothing is enforced
    }
  });
  try {
    return inFolderOf(*this, parseConfig(readable));
  } catch (const std::exception&) {
    return inFolderOf(*this, salvageConfig(readable));
  }
}

}  // namespace runslot
