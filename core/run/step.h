#pragma once

#include <variant>
#include <vector>

#include "core/model/window.h"
#include "core/usage/record.h"

namespace runslot {

// A run's life as a pure function. docs/architecture.md has the table of its moves.

// What can happen to a run.
namespace event {
// Its first process exists.
struct Created {
  Process init;
  std::string id;  // for a run that was admitted without one
};
// Its supervisor has died, and another is to take its place.
struct Unsupervised {
  Process lost;
};
// Its caller wants it to run, and goes on to start it unless the step leaves it waiting.
struct Start {
  Json for_release = Json::object();  // details that its kind will need, should it have to wait
};
struct StartFailed {};
// The `release` effect has been tried.
struct Released {
  bool worked = true;
};
// A process begins or stops working on the job.
struct CallBegins {
  Nanos lasts = 10s;
};
struct CallEnded {};
// Its user has paused or resumed it. The event also ends the call that did so.
struct Pause {};
struct Resume {};
// Something around it may have changed: the gate has opened, or a call has bypassed us or died.
struct Check {};
// A window wants it frozen, takes it in, or is closing.
struct Freeze {
  std::string window;
};
struct Join {
  std::string window;
};
struct WindowEnds {
  std::string window;  // empty if there is none
};
// The node has given it another grant, and the kernel has or has not moved it there.
struct Regranted {
  Grant grant;
};
struct Moved {
  bool worked = true;
};
// Its caller has changed what it asks for.
struct Resized {
  Resources resources;
  int weight = 0;
  Grant grant;
};
// Its scheduler has said whose job it is, or whether the last figures have arrived.
struct Identified {
  Job job;
};
struct Delivered {
  bool arrived = false;
};
// It is to die: its caller has sent it SIGKILL, or has died itself.
struct Killed {};
// Its caller is about to remove its leaf, and the totals in it.
struct Removing {
  Totals totals;
  bool forced = false;
  std::optional<Moment> killed;
};
// The job's own processes have ended, but may start again; see Run::initIsCaller().
struct Exited {
  Watched watched;
};
struct Restarted {};
// The job's wrapper says that it could not execute the job.
struct ExecFailed {
  Nanos cpu{};  // all that its envelope has used
};
// Its first process is gone, and so are all the others.
struct Exit {
  Watched watched;
};
}  // namespace event

using Event =
    std::variant<event::Created, event::Unsupervised, event::Start, event::StartFailed,
                 event::Released, event::CallBegins, event::CallEnded, event::Pause, event::Resume,
                 event::Check, event::Freeze, event::Join, event::WindowEnds, event::Regranted,
                 event::Moved, event::Resized, event::Identified, event::Delivered, event::Killed,
                 event::Removing, event::Exited, event::Restarted, event::ExecFailed, event::Exit>;

template <typename... Kinds>
[[nodiscard]] bool isOneOf(const Event& event) {
  return (std::holds_alternative<Kinds>(event) || ...);
}

// How a job of some kind waits while the node is closed.
enum class Waiting {
  at_start,          // it is created, and held back when its caller starts it
  before_admission,  // it runs as soon as it is created, so its caller is kept waiting
  never,             // the same, but its caller cannot wait, so it is refused
};

// The world around a run, read under its lock just before a step.
struct Facts {
  Waiting waiting = Waiting::at_start;
  Process caller;  // who brings the event
  Baseline now;
  Gate gate;
  bool has_begun = false;  // the job's own program has been executed
  bool paused = false;     // the kernel has its leaf frozen
  bool busy = false;       // another process is working on it
};

// What the executor has to do, in the order given. A crash can cut the list short anywhere.
enum class Effect {
  // Under the run's lock.
  save,
  supervise,         // gives it a supervisor
  measure,           // reads the totals, and makes its record
  spool,             // sends the record on its way to the ledger
  restart_counters,  // tells the supervisor that the job's own work begins
  freeze,
  thaw,
  kill,
  // After it, since these can take long.
  release,         // lets a job that has waited run, and answers with Released
  request_window,  // starts a holder for a job that wants the node
  free_cpus,
};

enum class Outcome {
  done,
  again_later,  // another process is working on the job
  out_of_turn,  // this cannot happen in its phase
  gate_closed,  // the gate is closed, and the job cannot wait
};

struct Step {
  Run run;
  std::vector<Effect> effects;
  Outcome outcome = Outcome::done;
};

[[nodiscard]] Step step(Run run, const Event& event, const Facts& facts);

// Whether the run may not start now.
[[nodiscard]] bool mustWait(const Run& run, const Gate& gate);

// Whether the window has to drain or freeze this job: the job runs, or will start without checking
// the gate again.
[[nodiscard]] bool disturbs(const Run& run, Waiting waiting, const Window& window);

}  // namespace runslot
