#pragma once

#include "core/run/step.h"
#include "core/store/state_dir.h"
#include "core/usage/record.h"

namespace runslot {

// A run ends in three steps, each of which anyone can repeat: it is recorded, its CPUs are freed,
// and its files are removed. Its supervisor takes the first two when the job exits.

// Saves the totals that would be lost with the job's leaf, which the runtime is about to remove.
// With `force` the runtime will kill the job too, so a frozen one is killed and thawed. Never
// throws.
void beforeRemoval(const StateDir& dir, const Run& run, bool force);

// Records the run, and frees its CPUs.
std::optional<Step> recordExit(const StateDir& dir, std::string_view key, const Watched& watched,
                               Nanos patience = kShortLockWait);

// Takes the steps that are left, once the job's caller is done with it, and gives the record.
// `seen` is what the caller knows of the exit, in case the supervisor has died. Never throws.
std::optional<Record> finish(const StateDir& dir, std::string_view key, const Watched& seen = {});

// Removes the run's envelope and files.
void clearAway(const StateDir& dir, const Run& run, Nanos patience = 5s);

}  // namespace runslot
