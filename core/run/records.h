#pragma once

#include "core/store/state_dir.h"
#include "core/usage/record.h"

// A run's record, from the kernel's totals as they are now.
namespace runslot {

// While the job's processes run.
[[nodiscard]] Record recordSoFar(Run run, const Watched& watched);

// The same for any process but the supervisor, using the supervisor's latest figures.
[[nodiscard]] Record liveRecord(const StateDir& dir, Run run);

// Once the job's processes are gone. This also stops the run's clock of foreign time, and keeps the
// totals in the run, since some vanish with its leaf.
[[nodiscard]] Record finalRecord(const StateDir& dir, Run& run, const Watched& watched);

}  // namespace runslot
