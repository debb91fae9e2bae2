#include "core/run/step.h"

#include "core/policy/gate.h"

namespace runslot {
namespace {

// How long a window or a pause waits for a start that is under way.
constexpr Nanos kLongestStart = 30s;

// A job's owner can take over its wrapper, and make it claim that the job never ran. A wrapper that
// has used more than this has done more than fail.
constexpr Nanos kMostCpuOfFailedExec = 500ms;
constexpr Nanos kLongestFailedExec = 10s;

// Takes one event. Each handler changes the run, and lists what has to be done about it.
class Transition {
 public:
  Transition(Step& result, const Facts& facts) : result_(result), run_(result.run), facts_(facts) {}

  void operator()(const event::Created& created) {
    if (run_.init == created.init) return;  // a hook may be given for two stages
    if (run_.created) return answer(Outcome::out_of_turn);
    if (facts_.waiting == Waiting::never && whyClosedTo(facts_.gate, run_))
      return answer(Outcome::gate_closed);
    if (run_.id.empty()) run_.id = created.id;
    run_.init = created.init;
    if (auto& tree = run_.envelope.cgroup.tree) tree->reaper = created.init;
    run_.created = facts_.now;
    add({Effect::supervise});
    if (facts_.waiting == Waiting::at_start) return enter(Phase::created);
    run_.start = facts_.now;
    enter(Phase::running);
  }

  void operator()(const event::Unsupervised& unsupervised) {
    if (run_.supervisor == unsupervised.lost) add({Effect::supervise, Effect::save});
  }

  void operator()(const event::Start& start) {
    if (run_.start || run_.phase == Phase::exited) return answer(Outcome::out_of_turn);
    killIfWindowIsOver();
    if (!mustWait(run_, facts_.gate)) return startClocks(Phase::running);
    endCall();
    run_.details.update(start.for_release);
    enter(Phase::waiting);
    requestWindow();
  }

  void operator()(const event::StartFailed& /*event*/) {
    // The call may have failed because the job was running already.
    if (run_.phase != Phase::running || facts_.has_begun || !endCall()) return;
    run_.start.reset();
    enter(Phase::created);
  }

  void operator()(const event::Released& released) {
    endCall();
    if (run_.phase != Phase::starting) return add({Effect::save});
    if (released.worked || facts_.has_begun) return enter(Phase::running);
    run_.start.reset();
    if (facts_.paused) return enter(Phase::waiting);  // by a call that bypassed us
    // The caller was told long ago that the job runs. Only its exit can tell the caller otherwise.
    add({Effect::kill});
    enter(Phase::created);
  }

  void operator()(const event::CallBegins& call) {
    if (run_.suspension.frozen) return;
    // A pause would make the release fail.
    if (run_.phase == Phase::starting && facts_.busy) return answer(Outcome::again_later);
    beginCall(call.lasts);
    add({Effect::save});
  }

  void operator()(const event::CallEnded& /*event*/) {
    if (endCall()) add({Effect::save});
    releaseIfFree();
  }

  void operator()(const event::Pause& /*event*/) {
    endCall();
    suspend(&Suspension::paused, true);
  }

  void operator()(const event::Resume& /*event*/) {
    endCall();
    suspend(&Suspension::paused, false);
    releaseIfFree();
  }

  void operator()(const event::Check& /*event*/) {
    killIfWindowIsOver();
    if (run_.suspension.frozen && facts_.gate.windows.empty()) thaw();
    // HTCondor freezes the cgroup of a job that has exited, which is no pause of the job's.
    if (facts_.busy || run_.phase == Phase::exited) return;
    if (facts_.has_begun && run_.phase != Phase::running) {
      if (!run_.start) run_.start = run_.phase == Phase::waiting ? facts_.now : run_.created;
      enter(Phase::running);
    }
    // An adopted cgroup has one freezer for a pause and a window alike.
    const bool can_tell = run_.envelope.hasLeaf() || !run_.suspension.frozen;
    if (can_tell && facts_.paused != run_.suspension.paused)
      suspend(&Suspension::paused, facts_.paused);
    if (run_.phase == Phase::waiting) requestWindow();
    releaseIfFree();
  }

  void operator()(const event::Freeze& freeze) {
    const WindowQueue& windows = facts_.gate.windows;
    if (windows.empty() || windows.front().id != freeze.window) return answer(Outcome::out_of_turn);
    if (facts_.busy) return answer(Outcome::again_later);
    if (!run_.suspension.frozen) {
      if (!run_.envelope.hasLeaf() && facts_.paused) return;  // the pause must outlast the window
      // Saved first, so that whoever finds the window gone knows to thaw it.
      suspend(&Suspension::frozen, true);
    }
    add({Effect::freeze});
  }

  void operator()(const event::Join& join) {
    run_.window = join.window;
    add({Effect::save});
    releaseIfFree();
  }

  void operator()(const event::WindowEnds& ends) {
    if (run_.perf == PerfMode::node && run_.window == ends.window) add({Effect::kill});
    killIfWindowIsOver();
    // A late event must not thaw what the next window has frozen.
    const WindowQueue& windows = facts_.gate.windows;
    if (windows.empty() || windows.front().id == ends.window) thaw();
  }

  void operator()(const event::Regranted& regranted) {
    run_.grant = regranted.grant;
    // The runtime is about to write the limits that it was given.
    if (run_.grant.limits_pending && !run_.created) run_.limits_are_stale = true;
    add({Effect::save});
  }

  void operator()(const event::Moved& moved) {
    if (!moved.worked) run_.foreign.reset();  // nobody knows where its time goes
    add({Effect::save});
  }

  void operator()(const event::Resized& resized) {
    run_.resources = resized.resources;
    run_.weight = resized.weight;
    run_.grant = resized.grant;
    if (run_.grant.isBackfill()) run_.policy.placement = Placement::backfill;
    add({Effect::save});
  }

  void operator()(const event::Identified& identified) {
    run_.job = identified.job;
    add({Effect::save});
  }

  void operator()(const event::Delivered& delivered) {
    run_.delivered = delivered.arrived;
    add({Effect::save});
  }

  void operator()(const event::Killed& /*event*/) {
    // On cgroup v1 a frozen process does not die until it is thawed.
    if (!run_.suspension.frozen) return;
    add({Effect::kill});
    thaw();
  }

  void operator()(const event::Removing& removing) {
    run_.forced = removing.forced;
    if (!run_.ended()) {
      run_.totals = highest(run_.totals, removing.totals);
      if (removing.killed) run_.killed = removing.killed;
      if (removing.forced) (*this)(event::Killed{});
    }
    add({Effect::save});
  }

  void operator()(const event::Exited& exited) {
    if (run_.phase == Phase::exited) return answer(Outcome::out_of_turn);
    if (exited.watched.executed == false && !run_.restarted) run_.start.reset();
    run_.ending = {exited.watched.ended.value_or(facts_.now.time), exited.watched.exit_code};
    add({Effect::measure});
    enter(Phase::exited);
  }

  void operator()(const event::Restarted& /*event*/) {
    if (run_.phase != Phase::exited || !run_.start) return answer(Outcome::out_of_turn);
    run_.restarted = true;
    run_.ending.reset();
    run_.record.reset();
    enter(Phase::running);
  }

  void operator()(const event::ExecFailed& failed) {
    if (!run_.start || run_.restarted || run_.phase == Phase::exited) return;
    const Nanos time = facts_.now.time.uptime;
    if (failed.cpu - run_.start->setup.total > kMostCpuOfFailedExec ||
        time - run_.start->time.uptime - run_.suspension.until(time) > kLongestFailedExec)
      return;
    (*this)(event::Exited{{.executed = false}});
  }

  void operator()(const event::Exit& exit) {
    // Whoever recorded the run may have died before freeing its CPUs.
    if (run_.ended()) return add({Effect::free_cpus});
    // The supervisor may know better than the calls that we saw.
    if (exit.watched.executed == true && !run_.start) run_.start = run_.created;
    if (exit.watched.executed == false) run_.start.reset();
    if (run_.initIsCaller() && run_.start) run_.delivered = exit.watched.delivered;
    // If the save fails, the run is recorded again, and the ledger keeps only one record.
    add({Effect::measure, Effect::spool});
    enter(Phase::ended);
    add({Effect::free_cpus});
  }

 private:
  void add(std::initializer_list<Effect> effects) {
    result_.effects.insert(result_.effects.end(), effects);
  }
  void answer(Outcome outcome) { result_.outcome = outcome; }

  void enter(Phase phase) {
    run_.phase = phase;
    add({Effect::save});
  }

  void suspend(bool Suspension::*cause, bool on) {
    run_.suspension.set(cause, on, facts_.now.time.uptime);
    add({Effect::save});
  }

  void thaw() {
    if (!run_.suspension.frozen) return;
    add({Effect::thaw});
    suspend(&Suspension::frozen, false);
  }

  void beginCall(Nanos lasts) {
    const Nanos time = facts_.now.time.uptime;
    std::erase_if(run_.calls, [&](const Call& call) {
      return call.process == facts_.caller || call.deadline < time;
    });
    run_.calls.push_back({facts_.caller, time + lasts});
  }

  // False if the caller had none.
  bool endCall() {
    return std::erase_if(run_.calls,
                         [&](const Call& call) { return call.process == facts_.caller; }) > 0;
  }

  void startClocks(Phase phase) {
    run_.suspension = {};
    run_.start = facts_.now;
    beginCall(kLongestStart);
    add({Effect::restart_counters});
    enter(phase);
  }

  // A job that can watch the whole node must not outlive its window. Whoever closes the window
  // kills it, but misses one that is still being created.
  void killIfWindowIsOver() {
    const WindowQueue& windows = facts_.gate.windows;
    if (run_.perf == PerfMode::node && run_.window &&
        (windows.empty() || windows.front().id != run_.window))
      add({Effect::kill});
  }

  void requestWindow() {
    if (run_.wants_node && !run_.window && !hasOwnWindow(facts_.gate.windows, run_.key))
      add({Effect::request_window});
  }

  void releaseIfFree() {
    if (facts_.busy || facts_.paused || run_.suspension.frozen) return;
    // If it is still starting, the process that was releasing it has died. It need not ask at the
    // gate again, since a window already counts it as running.
    if (run_.phase == Phase::starting ||
        (run_.phase == Phase::waiting && !mustWait(run_, facts_.gate))) {
      // A supervisor that stands for the job has let it go already, so its clocks run on.
      if (run_.phase == Phase::starting && run_.initIsCaller()) return enter(Phase::running);
      startClocks(Phase::starting);
      add({Effect::release});
    }
  }

  Step& result_;
  Run& run_;
  const Facts& facts_;
};

}  // namespace

Step step(Run run, const Event& event, const Facts& facts) {
  Step result{std::move(run)};
  if (!result.run.ended() || isOneOf<event::Exit, event::Removing, event::Delivered>(event)) {
    std::visit(Transition(result, facts), event);
  } else {
    result.outcome = Outcome::out_of_turn;
  }
  return result;
}

bool mustWait(const Run& run, const Gate& gate) {
  return (run.wants_node && !run.window) || whyClosedTo(gate, run);
}

bool disturbs(const Run& run, Waiting waiting, const Window& window) {
  if (!run.enforced() || run.passes_gate || run.window == window.id) return false;
  if (run.phase >= Phase::starting && !run.ended()) return true;
  return run.phase == Phase::admitted && waiting != Waiting::at_start && !run.wants_node;
}

}  // namespace runslot
