#pragma once

#include "core/run/events.h"

// What a job's caller does to it between its creation and its end.
namespace runslot {

// The job's caller wants it to start. True if the caller should go ahead, and false if the job now
// waits at the gate, until JobKind::release(). If the run cannot be saved, this blocks while the
// node is closed.
[[nodiscard]] bool requestStart(const StateDir& dir, std::string_view key,
                                const event::Start& start = {});

// For a caller that releases the job's first process itself. Returns once the waiting job may run,
// or that process has been killed.
void awaitRelease(const StateDir& dir, const Run& run, const Process& first);

// Notes that this process is about to work on the job, as in `exec` or `pause`, so that a freeze or
// a release waits for it. Gives the run as it is; one that is frozen stays so.
std::optional<Run> beginCall(const StateDir& dir, std::string_view key, Nanos lasts);

}  // namespace runslot
