#pragma once

#include "core/node/state_dir.h"

namespace runslot {

// A window's freeze is on the envelope and a user's pause on the leaf, so neither undoes the other.

// Does nothing, and gives false, while the runtime is working on the container, which a freeze
// would hang, or if the window no longer has the node.
[[nodiscard]] bool freezeFor(const StateDir& dir, std::string_view key, std::string_view window);

void thaw(const StateDir& dir, std::string_view key);

// On cgroup v1 a frozen process does not die until it is thawed. Never throws.
void killIfFrozen(const StateDir& dir, const Run& run);

// After a `pause` or a `resume`. Never throws.
void notePause(const StateDir& dir, std::string_view key, bool paused);

}  // namespace runslot
