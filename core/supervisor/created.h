#pragma once

#include <functional>

#include "core/store/state_dir.h"

namespace runslot {

// The job's first process exists, in its envelope, and has not run yet. This starts its supervisor,
// unless `supervise` gives one. Throws only if a grant that must be enforced is not in force, or if
// the job may not pass the gate; a fault of accounting is logged.
void noteCreated(const StateDir& dir, std::string_view key, const std::string& id, pid_t init,
                 const std::function<Process(const Run&)>& supervise = {});

}  // namespace runslot
