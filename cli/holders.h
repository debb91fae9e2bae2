#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/kernel/perf_holders.h"
#include "core/node/state_dir.h"

namespace runslot {

// A holder of perf events, with what we know about it.
struct KnownHolder {
  PerfHolder process;
  std::optional<std::string> container;
  // It is an enforced job or that job's monitor, which a window ends or freezes.
  bool yields_to_window = false;
  std::optional<std::string> advice;

  [[nodiscard]] std::string toString() const;
};

[[nodiscard]] std::vector<KnownHolder> knownHolders(const StateDir& dir);

}  // namespace runslot
