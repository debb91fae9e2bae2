#pragma once

#include "core/policy/config.h"
#include "core/policy/setting.h"

// From the files' text to a Config.
namespace runslot {

// The main file, and then its drop-ins. Objects merge, rules append, and anything else replaces.
using ConfigFiles = std::vector<ConfigFile>;

[[nodiscard]] Config parseConfig(const ConfigFiles& files);

// The keys of a broken config that can still be read, over the defaults.
[[nodiscard]] Config salvageConfig(const ConfigFiles& files);

// The files as one object, but for their rules.
[[nodiscard]] Json mergedSettings(const ConfigFiles& files);

}  // namespace runslot
