#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/kernel/perf_users.h"
#include "core/store/state_dir.h"

namespace runslot {

// A user of perf events, with what we know about it.
struct CounterUser {
  PerfUser process;
  std::optional<std::string> container;
  // The process is an enforced job or its supervisor, so a window ends or freezes it.
  bool yields_to_window = false;
  std::optional<std::string> advice;

  [[nodiscard]] std::string toString() const;
};

[[nodiscard]] std::vector<CounterUser> counterUsers(const StateDir& dir);

}  // namespace runslot
