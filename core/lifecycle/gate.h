#pragma once

#include <optional>
#include <string>

#include "core/node/state_dir.h"
#include "core/policy/config.h"

namespace runslot {

// The two reasons for a closed node, in words.
[[nodiscard]] std::string closedBy(const Window& window);
[[nodiscard]] std::string closedUntil(std::string_view missing_scores);

// Why this run may not start now, if it may not.
[[nodiscard]] std::optional<std::string> closureFor(const StateDir& dir, const Run& run);

[[noreturn]] void refuseAtGate(const std::string& closure, const std::string& remedy);

// For `run` and `restore`, which have no `start` call to put off.
void awaitGate(const StateDir& dir, const Run& run);

// Closes the gate to schedulers' jobs while a required score is missing, and opens it after.
void refreshScoreGate(const Config& config);

[[nodiscard]] bool hasAbandonedWindow(const StateDir& dir);

}  // namespace runslot
