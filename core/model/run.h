#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/kernel/gpus.h"
#include "core/kernel/totals.h"
#include "core/model/grant.h"
#include "core/model/record.h"

namespace runslot {

// Where a run is in its life. Only step() in core/run moves it on.
enum class Phase {
  admitted,  // it has a grant and an envelope, and no process yet
  created,   // its first process exists, and has run nothing of the job's
  waiting,   // its caller has started it, and the gate holds it back
  starting,  // it has passed the gate after a wait, and is being released
  running,
  exited,  // its processes have ended, and its caller may yet start them again
  ended,   // it has its record, and waits for its caller to remove it
};
constexpr auto namesOf(Phase /*tag*/) {
  return nameList("admitted", "created", "waiting", "starting", "running", "exited", "ended");
}

// A point from which a job's clocks and totals can count.
struct Baseline {
  Moment time;
  CpuTimes setup;  // the CPU time that its cgroup had used by then
  Nanos shared{};
  std::optional<double> score;  // what a CPU of the node was worth
};
RUNSLOT_JSON_DECLARE(Baseline);

// A user's pause and a window's freeze can overlap; the time counts once.
struct Suspension {
  bool paused = false;
  bool frozen = false;
  Nanos since{};
  Nanos earlier{};

  void set(bool Suspension::*cause, bool on, Nanos time);
  [[nodiscard]] bool inForce() const { return paused || frozen; }
  [[nodiscard]] Nanos until(Nanos time) const;
};
RUNSLOT_JSON_DECLARE(Suspension);

// Measures the time that other processes take on a job's own CPUs. It stops while the job is
// suspended.
struct ForeignClock {
  CpuSet cpus;                   // the CPUs that it is timing now
  Nanos mark{};                  // its reading for those CPUs when it began
  std::optional<Nanos> earlier;  // absent until the job has run on CPUs of its own
};
RUNSLOT_JSON_DECLARE(ForeignClock);

// A process that is working on the job, such as a runtime's `exec`. A freeze would hang it.
struct Call {
  Process process;
  Nanos deadline{};  // when others stop waiting for it
};
RUNSLOT_JSON_DECLARE(Call);

// The end of a job's processes.
struct Ending {
  Moment time;
  std::optional<int> code;
};
RUNSLOT_JSON_DECLARE(Ending);

// One execution of a job, from its admission until its caller has removed it.
struct Run {
  // Who it is.
  std::string key;
  std::string id;
  Kind kind = Kind::container;
  std::string host;
  std::string boot;
  std::uint32_t uid = 0;
  Job job;
  std::optional<Process> parent;  // the job is killed when this process ends
  Json details = Json::object();  // what its kind keeps for itself

  // What it was admitted with.
  Nanos admitted{};
  LedgerPlace ledger;
  Policy policy;
  PerfMode perf = PerfMode::deny;
  Resources resources;
  std::vector<Gpu> gpus;
  std::vector<Gpu> watched_gpus;  // the same, or all of the node's if it may use any
  bool sees_all_gpus = false;     // it was not given its GPUs, so only those that it uses count
  std::optional<std::string> gpu_note;  // why one that it named gave no CPUs to prefer
  Strings variables;                    // why a GPU that it named gave no CPUs to prefer
  int weight = 0;                       // in v2's units
  Grant grant;                          // a recent copy; the node file has the one in force
  Envelope envelope;
  bool limits_are_stale = false;  // the limits must be written again once the leaf exists
  bool passes_gate = false;
  std::optional<WindowSettings> wants_node;  // it is to have a window of its own

  // How far it has come.
  Phase phase = Phase::admitted;
  std::optional<std::string> window;  // the window that it ran in
  std::vector<Call> calls;
  Process init;  // its first process
  Process supervisor;
  std::optional<Baseline> created;
  std::optional<Baseline> start;
  Suspension suspension;
  std::optional<ForeignClock> foreign;  // absent once a reading has been missed
  Totals totals;                        // read before the leaf was removed
  std::optional<Moment> killed;
  bool forced = false;            // its caller is removing it by force, and waits only briefly
  bool restarted = false;         // it has exited, and run again
  std::optional<Ending> ending;   // from the phase `exited` on
  std::optional<Record> record;   // likewise, or else once it has ended
  std::optional<bool> delivered;  // whether its scheduler has got its last figures

  [[nodiscard]] bool enforced() const { return policy.mode == Mode::enforce; }
  [[nodiscard]] std::optional<std::uint64_t> memoryLimitBytes() const {
    if (resources.memory_limit_bytes <= 0) return std::nullopt;
    return resources.memory_limit_bytes;
  }
  // The memory of the job's slot, or else its cgroup's limit.
  [[nodiscard]] std::optional<std::uint64_t> requestedMemoryBytes() const {
    return job.memory_bytes ? job.memory_bytes : memoryLimitBytes();
  }
  [[nodiscard]] bool ended() const { return phase == Phase::ended; }
  // Whether `init` is the job's caller, which can start the job's own processes again and again.
  [[nodiscard]] bool initIsCaller() const { return parent == init; }
  [[nodiscard]] bool hasQuota() const { return resources.quota_usec > 0 || grant.capped(); }
  // Its name in messages.
  [[nodiscard]] std::string toString() const;
};
RUNSLOT_JSON_DECLARE(Run);

}  // namespace runslot
