#pragma once

#include <csignal>

#include "core/node/state_dir.h"

namespace runslot {

inline constexpr const char* kMonitorName = "runslot-monitor";
// Tells a monitor that counts events that the job's own work begins.
inline constexpr int kStartSignal = SIGUSR1;

enum class Watching {
  from_the_start,
  as_a_stand_in,  // it has missed samples, and so reports none
};

// Our counters must never compete with a job's own.
[[nodiscard]] bool countsEvents(const Run& run);

// Forks the process that waits for the container's real exit, records it and frees its CPUs.
[[nodiscard]] Process startMonitor(const StateDir& dir, const Run& run, Watching watching);

// For a run whose monitor has died.
void replaceMonitor(const StateDir& dir, std::string_view key);

}  // namespace runslot
