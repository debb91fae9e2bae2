#include "core/kinds/container/runtimes.h"

#include "core/base/subprocess.h"

namespace runslot {
namespace {

bool namedLike(const Path& runtime, std::string_view name) {
  const std::string file = runtime.filename();
  // Releases are published as runc.amd64 and crun-1.27-linux-amd64.
  return file == name || file.starts_with(fmt::format("{}.", name)) ||
         file.starts_with(fmt::format("{}-1.", name));
}

}  // namespace

Path findRuntime(const Config& config) {
  const auto runtime = findProgram(config.runtime);
  if (!runtime) {
    throw Error(
        fmt::format("the runtime {} was not found, or is not a program", inQuotes(config.runtime)),
        R"(install it, or set "runtime" in the config to its path)");
  }
  std::error_code missing;
  if (equivalent(*runtime, sibling("runslot-runtime"), missing) ||
      equivalent(*runtime, "/proc/self/exe", missing)) {
    throw Error(
        fmt::format("the runtime {} is runslot itself, which would loop", inQuotes(config.runtime)),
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
