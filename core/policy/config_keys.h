#pragma once

#include "core/policy/config.h"
#include "core/policy/setting.h"

// The table of the config's keys. Parsing, `config show` and the rules' overrides are made from it,
// and a unit test holds the schema, the packaged config and the docs to it.
namespace runslot {

struct ConfigKey {
  std::string_view name;  // such as "perf.default"
  std::function<void(Config&, const Setting&)> read;
  std::function<Json(const Config&)> value;  // as a file would have it
  bool is_policy = false;                    // so a rule can override it
  // The machine ad needs it, so HTCondor gets a copy if it cannot read the config.
  bool is_public = false;
  bool is_for_private_pool = false;  // it applies only to a private pool
};

// All but "rules" and "$schema", in the order of `config show`.
[[nodiscard]] const std::vector<ConfigKey>& configKeys();

}  // namespace runslot
