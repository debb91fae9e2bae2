#pragma once

#include "core/kinds/plain/starter.h"
#include "core/store/config_source.h"

namespace runslot {

// Before a job goes back to the queue. The gate closes meanwhile, and if it does not, the job still
// cannot come back in a tight loop.
inline constexpr Nanos kPauseBeforeRequeue = 10s;

// Starts the supervisor of a starter's job. It lives as long as the starter, admits the job when
// the job's wrapper calls, and gives the starter the job's figures at its exit. The job gets the
// policy of `config`, for which the starter has been prepared.
//
// The supervisor begins once the returned socket is closed, or has carried a perf filter's
// listener.
[[nodiscard]] UniqueFd startPlainSupervisor(const ConfigSource& source, const Config& config,
                                            const Starter& starter);

// Starts a new supervisor for a run whose supervisor has died.
[[nodiscard]] Process resumePlainSupervisor(const StateDir& dir, const Run& run);

}  // namespace runslot
