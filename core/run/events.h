#pragma once

#include <csignal>
#include <functional>

#include "core/run/step.h"
#include "core/store/state_dir.h"

// Brings events to the runs of this node.
namespace runslot {

// What `ps` shows for a supervisor.
inline constexpr const char* kSupervisorName = "runslot-monitor";

// Tells a supervisor that counts events that the job's own work begins.
inline constexpr int kStartSignal = SIGUSR1;
// Makes a supervisor read its run now. Any other process ignores it.
inline constexpr int kLookSignal = SIGURG;

// Whether we count perf events for this job. Our counters must never compete with a job's own.
[[nodiscard]] bool countsEvents(const Run& run);
// Whether we count perf events for it, or keep a software clock on its adopted cgroup.
[[nodiscard]] bool hasCounters(const Run& run);
// Waits until the supervisor has opened or restarted the counters, which it signals by writing its
// live file.
void awaitCounters(const StateDir& dir, const Run& run);

// Waits for something that the run's supervisor is to do. A stopped or sleeping supervisor gets a
// second. A supervisor that is running, or waits for a CPU on a busy node, gets up to 20 s.
void awaitSupervisor(const Run& run, const std::function<bool()>& done);

struct StepOptions {
  Nanos patience = kShortLockWait;
  // The two effects that need more than the run. Only events with those effects set them.
  std::function<Process(const Run&)> supervise;
  std::function<void(const Run&)> free_cpus;
};

// Nothing if there is no such run.
std::optional<Step> execute(const StateDir& dir, std::string_view key, const Event& event,
                            const StepOptions& options = {});
// The same for an event that must not fail its caller: a failure is logged, and gives nothing.
std::optional<Step> tryExecute(const StateDir& dir, std::string_view key, const Event& event,
                               const StepOptions& options = {});

// Runs `runslot-hook VERB` for this run, to ask for a repair or a window.
void callHook(const char* verb, const StateDir& dir, const Run& run);

}  // namespace runslot
