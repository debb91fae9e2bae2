#pragma once

#include <optional>
#include <string>

#include "core/policy/config.h"

namespace runslot {

// Where the config is. Only the default file may be missing.
struct ConfigSource {
  Path file = kDefaultConfigFile;
  bool named = false;

  // The flag's value, else RUNSLOT_CONFIG, else the default.
  [[nodiscard]] static ConfigSource choose(const std::optional<std::string>& flag);

  [[nodiscard]] Config load() const;
  // Never fails: for calls that a broken config must not block.
  [[nodiscard]] Config salvage() const;
};

// The real runtime. Throws if there is none, or if it is this wrapper.
[[nodiscard]] Path findRuntime(const Config& config);

// Whether it is known to be crun, or runc, by its name.
[[nodiscard]] bool isCrun(const Path& runtime);
[[nodiscard]] bool isRunc(const Path& runtime);

}  // namespace runslot
