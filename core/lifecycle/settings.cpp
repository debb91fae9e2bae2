#include "core/lifecycle/settings.h"

#include "core/base/files.h"
#include "core/base/subprocess.h"

namespace runslot {
namespace {

std::string configText(const ConfigSource& source) {
  if (!source.named && !present(source.file)) return "";
  requireTrusted(source.file, "the config");
  return source.file == "/dev/null" ? "" : readFile(source.file, 0, std::size_t{1} << 20);
}

bool namedLike(const Path& runtime, std::string_view name) {
  const std::string file = runtime.filename();
  // Releases are published as runc.amd64 and crun-1.27-linux-amd64.
  return file == name || file.starts_with(cat(name, '.')) || file.starts_with(cat(name, "-1."));
}

}  // namespace

ConfigSource ConfigSource::choose(const std::optional<std::string>& flag) {
  const auto name = flag ? flag : environment("RUNSLOT_CONFIG");
  return name ? ConfigSource{*name, true} : ConfigSource{};
}

Config ConfigSource::load() const { return parseConfig(configText(*this), file); }

Config ConfigSource::salvage() const {
  std::string text;
  try {
    text = configText(*this);
    return parseConfig(text, file);
  } catch (const std::exception&) {
    return salvageConfig(text);
  }
}

Path findRuntime(const Config& config) {
  const auto runtime = findProgram(config.runtime);
  if (!runtime) {
    throw Error(
        cat("the runtime ", inQuotes(config.runtime), " was not found, or is not a program"),
        R"(install it, or set "runtime" in the config to its path)");
  }
  std::error_code missing;
  if (equivalent(*runtime, sibling("runslot-runtime"), missing) ||
      equivalent(*runtime, "/proc/self/exe", missing)) {
    throw Error(
        cat("the runtime ", inQuotes(config.runtime), " is runslot itself, which would loop"),
        R"(set "runtime" in the config to the path of runc or crun)");
  }
  return *runtime;
}

bool isCrun(const Path& runtime) {
  std::error_code missing;
  return namedLike(runtime, "crun") || namedLike(canonical(runtime, missing), "crun");
}

bool isRunc(const Path& runtime) { return namedLike(runtime, "runc"); }

}  // namespace runslot
