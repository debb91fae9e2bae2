#pragma once

#include <functional>
#include <string>

#include "core/store/state_dir.h"

namespace runslot {

// Changes the queue under the node's lock.
void changeWindows(const StateDir& dir, const std::function<void(WindowQueue&)>& change);

// Takes a window out of the queue, records it, and undoes all that it did. `findings` are further
// fields of its record, "outcome" among them. Anyone may call it, and any number of times.
void closeWindow(const StateDir& dir, const std::string& id, const Json& findings);

// Closes abandoned windows, and thaws or starts the jobs that no window holds any longer.
void repairWindows(const StateDir& dir);

}  // namespace runslot
