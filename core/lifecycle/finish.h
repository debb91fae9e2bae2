#pragma once

#include <optional>
#include <string_view>

#include "core/node/state_dir.h"
#include "core/usage/record.h"

namespace runslot {

// A run ends in three steps, each of which can be repeated by anyone: settle, release, clear away.

// Makes the record of a run whose processes are gone, unless it has one.
std::optional<Run> settle(const StateDir& dir, std::string_view key, const Watched& watched,
                          Nanos patience);

// Gives its CPUs to the others.
void release(const StateDir& dir, const Run& run, Nanos patience);

// Removes its envelope and its files.
void clearAway(const StateDir& dir, const Run& run);

// Before the runtime's `delete`: saves the totals that would go with the leaf, and lets a frozen
// container die. Never throws.
void beforeDelete(const StateDir& dir, const Run& run, bool force);

// After it: all three steps, and the handover to HTCondor. Never throws.
void finish(const StateDir& dir, std::string_view key);

// The record so far, with fresh totals and the monitor's latest figures.
[[nodiscard]] Json liveRecord(const StateDir& dir, Run run);

}  // namespace runslot
