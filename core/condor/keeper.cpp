#include "core/condor/keeper.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/job_socket.h"
#include "core/condor/plain_kind.h"
#include "core/condor/plain_notes.h"
#include "core/condor/startd_config.h"
#include "core/condor/trust.h"
#include "core/kernel/envelope_driver.h"
#include "core/kernel/helper.h"
#include "core/kernel/seccomp.h"
#include "core/kernel/tracer.h"
#include "core/lifecycle/finish.h"
#include "core/lifecycle/start.h"
#include "core/repair/intake.h"

namespace runslot {
namespace {

// The startd looks at its policy every 5 s, unless the site has changed that.
constexpr Nanos kLongestWaitForHold = 60s;
// Only a startd that is swamped takes long, and it could not give the slot to another job
// meanwhile.
constexpr Nanos kLongestWaitForIdentity = 60s;
// By then even a swamped startd has heard of a job's last figures from its cron job.
constexpr Nanos kLongestCronDelay = 60s;

Path socketOf(const Starter& starter) {
  return fmt::format("{}/{}", kKeeperSockets, starter.process.pid);
}

// A process that the starter has started through the job's wrapper.
struct Child {
  Process process;
  bool is_visitor = false;  // the sshd of condor_ssh_to_job, as opposed to the job itself
  UniqueFd socket;          // until the wrapper has executed it
  UniqueFd exit;
};

class Keeper {
 public:
  Keeper(ConfigSource source, Config config, Starter starter, UniqueFd listener, UniqueFd perf)
      : source_(std::move(source)),
        config_(std::move(config)),
        starter_(std::move(starter)),
        listener_(std::move(listener)),
        perf_calls_(std::move(perf)),
        starter_exit_(starter_.process.watch()) {}

  void keep() {
    // The starter is busy with its own start meanwhile.
    attempt("ask for the site's job wrapper",
            [&] { site_wrapper_ = siteJobWrapper(starter_.subsystem_name, starter_.settings); });
    while (starter_exit_ && starter_.process.alive())
      attempt("look after a starter", [&] { handleNextEvents(); });
    passOnSignals();  // the startd hears of the starter's end only after us
    ::unlink(socketOf(starter_).c_str());
    // The monitor finishes the run, if it can.
    if (monitor_exit_) std::ignore = waitReadable(monitor_exit_.get(), 10s);
    if (run_) finish(dir(), run_->key);
    // The starter makes the envelope for a job that we never admit, too.
    if (!run_ && waitUntil(10s, [&] { return !starter_.envelope.cgroup.populated(); }))
      removeEnvelope(starter_.envelope, 0s);
  }

 private:
  [[nodiscard]] StateDir dir() const { return StateDir(config_.state_dir); }

  void handleNextEvents() {
    enum : std::size_t { kSignals, kPerfCalls, kMonitor, kCallers };
    std::vector<pollfd> events{{tracer_ ? tracer_->fd() : -1, POLLIN, 0},
                               {perf_calls_.get(), POLLIN, 0},
                               {monitor_exit_.get(), POLLIN, 0},
                               {listener_.get(), POLLIN, 0},
                               {starter_exit_.get(), POLLIN, 0}};
    for (const Child& child : children_) {
      events.push_back({child.socket.get(), POLLIN, 0});
      events.push_back({tracer_ ? -1 : child.exit.get(), POLLIN, 0});
    }
    const bool guarding = uptime() < guard_until_;
    ::poll(events.data(), events.size(), guarding ? 20 : -1);
    if ((events[kPerfCalls].revents & POLLIN) != 0) answerPerfCall(perf_calls_, perfScope());
    for (Child& child : children_) hearFrom(child);
    if (events[kSignals].revents != 0) passOnSignals();
    if (!tracer_) noteExits(false);
    if (events[kMonitor].revents != 0) replaceMonitor();
    // Without the file, the starter is clearing the sandbox away, and must not find a new one.
    if (guarding && figures_ && !figures_->sandbox.readUpdateAd().empty()) putFiguresBack();
    if (events[kCallers].revents == 0) return;
    if (auto connection = acceptConnection(listener_)) welcome(std::move(*connection));
  }

  // Until the job has come, only the starter and its plugins can call.
  [[nodiscard]] PerfScope perfScope() const {
    if (!decided_) return PerfScope::nothing;
    if (!run_ || !run_->enforced() || run_->perf == PerfMode::node) return PerfScope::anything;
    return run_->perf == PerfMode::self ? PerfScope::own_tasks : PerfScope::nothing;
  }

  // Anyone can connect. We read nothing from a caller that is not the starter's own child.
  void welcome(Connection connection) {
    const auto stat = readProcessStat(connection.peer.pid);
    if (!stat) return;
    const Process process{stat->pid, stat->start_ticks};
    const auto same = [&](const Child& child) { return child.process == process; };
    if (std::any_of(children_.begin(), children_.end(), same)) return;

    CallerFacts facts{.is_starters_child = stat->parent == starter_.process.pid,
                      .may_still_be_moved = true};
    if (judgeCaller(facts) == Caller::stranger) return;
    const auto command = readIfPresent(fmt::format("/proc/{}/cmdline", process.pid)).value_or("");
    facts.named_as_wrapper = command.c_str() == wrapperNameOf(sibling("runslot-job")).native();
    facts.job_is_running = !children_.empty() || runsDockerJob(starter_);
    if (judgeCaller(facts) == Caller::unknown) {
      facts.is_in_envelope = awaitLeaf(starter_, process).has_value();
      facts.may_still_be_moved = false;
    }
    const Caller caller = judgeCaller(facts);
    const bool enforced =
        config_.policyFor({connection.peer.uid, connection.peer.gid, "htcondor", Kind::plain})
            .mode == Mode::enforce;
    if (caller == Caller::misplaced && enforced) {
      return turnAway(process, Error("the starter has not put the job in a cgroup",
                                     "see its log, and `runslot doctor`"));
    }
    if (caller == Caller::script || caller == Caller::misplaced) {
      const std::string answer =
          caller == Caller::script ? std::string{kNotTheJob} : kGo + site_wrapper_.value_or("");
      ::send(connection.socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
      return;
    }
    const bool is_visitor = caller == Caller::visitor;
    const bool is_first = !decided_ && !is_visitor;
    if (!is_visitor) unstarted_ = process;
    try {
      if (is_first) admit(process, connection.peer);
      if (!is_first && run_) readmit(process, is_visitor);
    } catch (const std::exception& error) {
      if (!is_visitor && process.alive()) turnAway(process, error);
      return;
    }
    const std::string answer = kGo + site_wrapper_.value_or("");
    if (::send(connection.socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL) < 0) return;
    if (!is_visitor) unstarted_.reset();
    children_.push_back({process, is_visitor, std::move(connection.socket), process.watch()});
    if (!is_first || !run_) return;
    tryExecute(dir(), run_->key, event::CallEnded{});
    identify();
  }

  // Returns when the job may run. Only a job that is to be enforced can fail here.
  void admit(const Process& process, const ucred& peer) {
    const Subject subject{peer.uid, peer.gid, "htcondor", Kind::plain};
    const Mode mode = config_.policyFor(subject).mode;
    // From now on other users cannot even connect.
    std::ignore = ::chown(socketOf(starter_).c_str(), peer.uid, peer.gid);
    ::chmod(socketOf(starter_).c_str(), 0600);
    if (!site_wrapper_) {
      throw Error("HTCondor does not say whether the site has a USER_JOB_WRAPPER",
                  "check that root can run `condor_config_val`");
    }
    if (mode != Mode::off && config_.condor_wait > 0s)
      attempt("hold back a job's exit", [&] { tracer_.emplace(starter_.process.pid); });
    const auto start = [&] { startRun(process, peer, subject); };
    if (mode == Mode::enforce) start();
    if (mode == Mode::observe) attempt("observe a job", start);
    decided_ = true;
  }

  void startRun(const Process& process, const ucred& peer, const Subject& subject) {
    // The input's transfer may have taken hours, and only the policy has to stay as it was.
    const bool enforced = config_.policyFor(subject).mode == Mode::enforce;
    Config latest = enforced ? source_.load() : source_.salvage();
    latest.policy = config_.policy;
    latest.rules = config_.rules;
    config_ = std::move(latest);

    const auto leaf = awaitLeaf(starter_, process);
    if (!leaf) throw Error("the job has ended before its start", "submit it again");
    run_ = takeIn(config_, draftPlainJob(config_, starter_, peer, *leaf),
                  [&](const Run& run) { bringUnderGrant(run, process.pid); });
    noteCreated(dir(), run_->key, run_->id, starter_.process.pid);
    // The starter has made the leaf without the cap, which belongs there.
    if (run_->enforced() && run_->hasQuota()) changeGrant(dir(), *run_, kLongLockWait);
    watchMonitor();
    if (!requestStart(dir(), run_->key, [&] { return *run_; })) {
      identify();
      awaitRelease(dir(), *run_, process, [&] { passOnSignals(); });
    }
  }

  // For a visitor, or a job that starts again from its checkpoint, in a leaf that is made anew.
  void readmit(const Process& process, bool is_visitor) {
    const auto enter = [&] {
      if (!is_visitor) std::ignore = awaitLeaf(starter_, process);
      noteRestart(dir(), run_->key);
      bringUnderGrant(*run_, process.pid);
      if (!is_visitor && run_->enforced()) changeGrant(dir(), *run_, kLongLockWait);
    };
    if (run_->enforced()) return enter();
    attempt("observe a job", enter);
  }

  // Only the startd knows whose job it is. It may be slow to answer, so a helper asks.
  void identify() {
    if (identifier_.pid > 0 || !slot_) return;
    attempt("identify an HTCondor job", [&] {
      identifier_ = startHelper("runslot-identify", HelperMove::in_background,
                                [&] { noteIdentity(dir(), run_->key, starter_, *slot_); });
    });
  }

  void turnAway(const Process& process, const std::exception& error) {
    noteRefusal(config_, slot_.value_or("?"), error);
    const auto* refusal = dynamic_cast<const Refusal*>(&error);
    if (refusal != nullptr && (refusal->reason == "ask" || refusal->reason == "perf"))
      return hold(process, fmt::format("runslot: {}", error.what()), 0);
    requeue(process, kPauseBeforeRequeue);
  }

  // For what is the job's own doing. If the startd does not hold it, it goes back to the queue.
  void hold(const Process& process, const std::string& reason, int subcode) {
    const bool asked = slot_ && attempt("ask the startd to hold a job",
                                        [&] { publishHold(dir(), *slot_, reason, subcode); });
    requeue(process, asked ? kLongestWaitForHold : kPauseBeforeRequeue);
    if (asked) withdrawHold(dir(), *slot_);
  }

  // A starter that is told to shut down kills the job, and leaves it in the queue.
  void requeue(const Process& process, Nanos pause) {
    const auto gone = [&] {
      passOnSignals();
      return !process.alive();
    };
    if (waitUntil(pause, gone)) return;
    starter_.process.signal(SIGQUIT);
    waitUntil(kLongestWaitForHold, gone);
  }

  // The wrapper hangs up as it executes the job, or says why it could not.
  void hearFrom(Child& child) {
    int error = 0;
    const auto size = child.socket ? ::recv(child.socket.get(), &error, sizeof error, 0) : -1;
    if (size < 0 && (!child.socket || errno == EAGAIN)) return;
    const UniqueFd socket = std::move(child.socket);
    if (size != sizeof error || child.is_visitor) return;
    if (run_) noteFailedExec(dir(), run_->key);
    if (!site_wrapper_->empty()) {
      logFault(fmt::format("cannot execute the site's USER_JOB_WRAPPER {}: {}", *site_wrapper_,
                           std::generic_category().message(error)));
      return requeue(child.process, kPauseBeforeRequeue);
    }
    // In HTCondor's own words, which sites match their rules against.
    const std::string command =
        readIfPresent(fmt::format("/proc/{}/cmdline", child.process.pid)).value_or("");
    const auto words = split(command, '\0');
    hold(child.process,
         fmt::format("Failed to execute '{}': (errno={}: '{}')", words.size() > 1 ? words[1] : "",
                     error, std::generic_category().message(error)),
         error);
  }

  void passOnSignals() {
    if (!tracer_) return;
    const auto on_child_exit = [&] {
      // The starter would take the death of the wrapper for the job's own.
      if (unstarted_ && !unstarted_->alive()) {
        starter_.process.signal(SIGQUIT);
        if (run_ && !figures_) noteFailedExec(dir(), run_->key);
        unstarted_.reset();
      }
      attempt("note a job's exit", [&] { noteExits(true); });
    };
    // The startd forgets whose job it was as soon as the starter has gone. At any earlier stop the
    // startd could be waiting for the starter, and so answer nobody.
    tracer_->passOnSignals(on_child_exit,
                           [&] { identifier_.waitForExit(kLongestWaitForIdentity); });
  }

  void noteExits(bool starter_waits) {
    std::optional<LastExit> exit;
    std::erase_if(children_, [&](const Child& child) {
      const auto stat = child.process.stat();
      if (!waitReadable(child.exit.get(), 0s) && child.exit) return false;
      if (!child.is_visitor)
        exit_code_ = stat ? std::optional(exitCodeOf(stat->wait_status)) : std::nullopt;
      exit = {now(), exit_code_};
      starter_waits = starter_waits && stat;
      return true;
    });
    if (!run_) return;
    if (exit && children_.empty()) {
      figures_ = noteExit(dir(), run_->key, *exit, starter_waits);
      guard_until_ = uptime() + kLongestCronDelay;
    }
    // The starter's last report follows the end of the output's transfer, which brings us here too.
    putFiguresBack();
  }

  // The startd writes the same file, and lacks the figures until its cron job has printed them.
  void putFiguresBack() const {
    if (children_.empty() && figures_) figures_->putBack();
  }

  void watchMonitor() { monitor_exit_ = dir().loadRun(run_->key).value_or(*run_).monitor.watch(); }

  void replaceMonitor() {
    monitor_exit_ = {};
    const Process dead = dir().loadRun(run_->key).value_or(*run_).monitor;
    if (dead.pid > 0) ::waitpid(dead.pid, nullptr, WNOHANG);
    if (!starter_.process.alive()) return;
    callHook("monitor", dir(), *run_);
    if (dir().loadRun(run_->key).value_or(*run_).monitor != dead) watchMonitor();
  }

  ConfigSource source_;
  Config config_;
  Starter starter_;
  UniqueFd listener_;
  UniqueFd perf_calls_;
  UniqueFd starter_exit_;
  UniqueFd monitor_exit_;
  std::optional<std::string> site_wrapper_;  // empty if the site has none
  std::optional<std::string> slot_ = starter_.slot;
  bool decided_ = false;    // the job has been let in, with a run or without
  std::optional<Run> run_;  // as it was admitted
  Process identifier_;
  std::optional<Process> unstarted_;  // the job's wrapper, until we have let it go
  std::vector<Child> children_;
  std::optional<int> exit_code_;
  std::optional<FinalFigures> figures_;
  Nanos guard_until_{};  // until then we keep putting them back
  std::optional<ChildExitTracer> tracer_;
};

}  // namespace

UniqueFd startKeeper(const ConfigSource& source, const Config& config, const Starter& starter) {
  makeFolder(kKeeperSockets, 0755);
  UniqueFd listener = listenAt(socketOf(starter));
  std::array ends = socketPair();
  startUnrelatedHelper("runslot-keeper", {listener.get(), ends[1].get()}, [&] {
    UniqueFd perf_calls = receiveDescriptor(ends[1]);
    Keeper(source, config, starter, std::move(listener), std::move(perf_calls)).keep();
  });
  return std::move(ends[0]);
}

}  // namespace runslot
