#pragma once

#include <optional>
#include <string>

#include "core/store/config_source.h"
#include "core/store/scores.h"
#include "core/store/state_dir.h"

namespace runslot {

// Whether the node would take a job now. Any user can find out, and nothing is changed.
struct Health {
  Config config;                           // as much of it as can be read
  std::optional<std::string> fault;        // why a `create` would fail
  std::optional<std::string> plain_fault;  // why a plain job would fail
  WindowQueue windows;
  Scores scores;
  Strings missing_scores;
  CpuSet grantable;
  CpuSet free;

  // Why jobs have to wait.
  [[nodiscard]] std::optional<std::string> closure() const;
};

[[nodiscard]] Health checkHealth(const ConfigSource& source);

// Throws unless the config leaves a CPU to grant.
void requireGrantableCpus(const Config& config);

}  // namespace runslot
