#include "core/kinds/plain/plain_supervisor.h"

#include <sys/stat.h>

#include <list>

#include "core/admission/admit.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/sockets.h"
#include "core/condor/ads.h"
#include "core/kernel/helper.h"
#include "core/kernel/seccomp.h"
#include "core/kernel/tracer.h"
#include "core/kinds/plain/admission.h"
#include "core/kinds/plain/job_socket.h"
#include "core/kinds/plain/rank_reporter.h"
#include "core/kinds/plain/slot_query.h"
#include "core/kinds/plain/trust.h"

namespace runslot {
namespace {

// The startd looks at its policy every 5 s, unless the site has changed that.
constexpr Nanos kLongestWaitForHold = 60s;
// On cgroup v1 the starter moves the job into its cgroup within 0.1 s, unless the node is swamped.
constexpr Nanos kLongestWaitForMove = 10s;
// Any user can connect, so those who have no business here get only a little of our time.
constexpr Nanos kRestAfterStranger = 50ms;

// The startd is asked whose job it is once the job has had so long to load, or has ended.
constexpr Nanos kJobsHeadStart = 300ms;

// A child of the starter that has called as the job's wrapper.
struct Child : Applicant {
  enum class Stage {
    arriving,
    waiting,  // at the gate
    refused,  // it is kept waiting until the starter kills it
    started,
    failed,  // like refused, but it was let go, and could not execute the job
  };

  Stage stage = Stage::arriving;
  bool is_ssh_session = false;
  Nanos came = uptime();
  UniqueFd socket;  // until the wrapper has executed the job
  UniqueFd exit;
};

// Turns what a starter and its children do into the events of their run.
class StarterEvents : public EventSource {
 public:
  StarterEvents(Starter starter, UniqueFd listener)
      : starter_(std::move(starter)), listener_(std::move(listener)) {}

  void awaitJob(const ConfigSource& source, const Config& config, UniqueFd perf_calls) {
    source_ = source;
    config_ = config;
    perf_calls_ = std::move(perf_calls);
    superviseToEnd();
  }

  void resume(const StateDir& dir, const Run& run) {
    supervisor_.adopt(dir, run, Watching::as_a_replacement);
    decided_ = true;
    for (const pid_t pid : run.envelope.cgroup.pids()) {
      if (readProcessStat(pid).value_or(ProcessStat{}).parent != starter_.process.pid) continue;
      const Process process = Process::of(pid);
      children_.push_back(
          {{process}, Child::Stage::started, !children_.empty(), {}, {}, process.watch()});
    }
    const Handover handover = run.details.get<PlainDetails>().handover;
    if (starter_.process.alive()) traceStarter(handover.uid, handover.gid, handover.patience > 0s);
    starter_.process.signal(SIGCHLD);  // the supervisor before us may have held one back
    if (!run.job.id) slot_.begin();
    beginRankReports();
    superviseToEnd();
  }

  [[nodiscard]] std::vector<int> descriptors() const override {
    std::vector<int> fds{perf_calls_.get(), slot_.fd(),
                         uptime() < resting_until_ ? -1 : listener_.get()};
    for (const Child& child : children_) {
      if (child.stage == Child::Stage::started) fds.push_back(child.socket.get());
      if (!tracer_) fds.push_back(child.exit.get());
    }
    return fds;
  }

  [[nodiscard]] Nanos patience() const override {
    if (has(Child::Stage::arriving)) return slot_.pending() ? 100ms : 2ms;
    if (uptime() < resting_until_) return kRestAfterStranger;
    if (reap_at_) return std::clamp<Nanos>(*reap_at_ - uptime(), 0s, kJobsHeadStart);
    if (ask_at_) return std::max(*ask_at_ - uptime(), Nanos{});
    return slot_.pending() || requeue_at_ ? 1s : 1h;
  }

  void takeEvents(const std::vector<int>& readable) override {
    const auto has_news = [&](const UniqueFd& fd) {
      return std::count(readable.begin(), readable.end(), fd.get()) > 0;
    };
    if (has_news(perf_calls_)) answerPerfCall(perf_calls_, perfScope());
    if (ask_at_ && uptime() >= *ask_at_) {
      ask_at_.reset();
      slot_.begin();
    }
    if (slot_.advance() && run() != nullptr &&
        supervisor_.send(event::Identified{slot_.answer().job}))
      attempt("correct a grant", [&] { resizeToSlot(supervisor_.dir(), *run(), slot_.answer()); });
    for (Child& child : children_) {
      if (child.stage == Child::Stage::started && child.socket) hearFrom(child);
    }
    if (tracer_) {
      passOnSignals();
    } else {
      noteExits();
    }
    if (has_news(listener_)) acceptCallers();
    children_.remove_if(
        [&](Child& child) { return child.stage == Child::Stage::arriving && !judge(child); });
    for (Child& child : children_) {
      if (child.stage == Child::Stage::waiting &&
          (run() == nullptr || run()->phase != Phase::waiting))
        letGo(child);
    }
    holdOrRequeue();
    if (rank_reporter_ && rank_reporter_->isDue() && !last_figures_)
      rank_reporter_->report(supervisor_.cpuSoFar());
  }

 private:
  [[nodiscard]] const Run* run() const { return supervisor_.run(); }

  [[nodiscard]] bool has(Child::Stage stage) const {
    return std::any_of(children_.begin(), children_.end(),
                       [&](const Child& child) { return child.stage == stage; });
  }

  void superviseToEnd() {
    // The starter is busy with its own start meanwhile.
    attempt("ask for the site's job wrapper",
            [&] { site_wrapper_ = starter_.setting("USER_JOB_WRAPPER"); });
    Watched end = supervisor_.awaitExit(this);
    end.delivered = wasDelivered(delivery_);
    attempt("clear away after a starter", [&] { forgetStarter(starter_); });
    if (run() != nullptr) supervisor_.conclude(end);
  }

  // Until the job has come, only the starter and its plugins can call.
  [[nodiscard]] PerfScope perfScope() const {
    if (!decided_) return PerfScope::nothing;
    if (run() == nullptr || !run()->enforced() || run()->perf == PerfMode::node)
      return PerfScope::anything;
    return run()->perf == PerfMode::self ? PerfScope::own_tasks : PerfScope::nothing;
  }

  void acceptCallers() {
    for (int count = 0; count <= kLongestBacklog; ++count) {
      auto connection = acceptConnection(listener_);
      if (!connection) return;
      const ProcessStat stat = readProcessStat(connection->peer.pid).value_or(ProcessStat{});
      const Process process{stat.pid, stat.start_ticks};
      const auto same = [&](const Child& child) { return child.process == process; };
      // We read nothing from any other caller.
      if (stat.parent != starter_.process.pid ||
          std::any_of(children_.begin(), children_.end(), same)) {
        resting_until_ = uptime() + kRestAfterStranger;
        continue;
      }
      children_.push_back({{process, connection->peer},
                           Child::Stage::arriving,
                           false,
                           uptime(),
                           std::move(connection->socket),
                           process.watch()});
    }
  }

  // False if we are done with it.
  bool judge(Child& child) {
    const Strings arguments = argumentsOf(child.process.pid);
    if (arguments.empty()) return child.process.alive();
    child.leaf = leafOf(starter_, child.process);
    const WrapperRole caller = judgeCaller(
        {.is_in_envelope = child.leaf.has_value(),
         .named_as_wrapper = arguments.front() == wrapperNameOf(sibling("runslot-job")).native(),
         .may_still_be_moved =
             !starter_.envelope.cgroup.v2 && uptime() - child.came < kLongestWaitForMove,
         .job_is_running =
             has(Child::Stage::started) || has(Child::Stage::waiting) || runsDockerJob(starter_)});
    if (caller == WrapperRole::unknown) return true;
    if (caller == WrapperRole::script) {
      answer(child, {kNotTheJob});
      return false;
    }
    child.is_ssh_session = caller == WrapperRole::ssh_session;
    try {
      if (!site_wrapper_) {
        throw Error("HTCondor does not say whether the site has a USER_JOB_WRAPPER",
                    "check that root can run `condor_config_val`");
      }
      if (caller != WrapperRole::misplaced) {
        letIn(child);
        return true;
      }
      if (run() != nullptr ? run()->enforced()
                           : config_.policyFor(child.subject()).mode == Mode::enforce)
        throw Error("the starter has not put the job in a cgroup",
                    "see its log, and `runslot doctor`");
      answer(child, kGo + *site_wrapper_);
      return false;
    } catch (const std::exception& error) {
      if (!child.is_ssh_session) turnAway(child, error);
      return !child.is_ssh_session;
    }
  }

  void letIn(Child& child) {
    if (decided_ || child.is_ssh_session) {
      readmit(child.process, child.is_ssh_session, supervisor_);
      last_figures_.reset();
      delivery_ = {};
    } else {
      if (config_.hasRuleForOwners() || needsStartdsWord(starter_, child.peer, *child.leaf))
        slot_.begin();
      if (slot_.pending()) return;
      child.cpus = requestOfLeaf(starter_, *child.leaf, slot_.answer());
      child.owner = slot_.answer().job.owner;
      const bool is_off = config_.policyFor(child.subject()).mode == Mode::off;
      traceStarter(child.peer.uid, child.peer.gid, !is_off && config_.condor_wait > 0s);
      admitPlainJob(source_, config_, starter_, child, slot_.answer(), supervisor_);
      decided_ = true;
      beginRankReports();
      if (run() != nullptr && run()->phase == Phase::waiting) slot_.begin();
    }
    child.stage = Child::Stage::waiting;
  }

  void traceStarter(uid_t uid, gid_t gid, bool holds_exits) {
    // From now on other users cannot even connect.
    std::ignore = ::chown(starter_.socket().c_str(), uid, gid);
    ::chmod(starter_.socket().c_str(), 0600);
    if (holds_exits && !tracer_)
      attempt("hold back a job's exit", [&] { tracer_.emplace(starter_.process.pid); });
  }

  void beginRankReports() {
    if (run() == nullptr) return;
    const PlainDetails details = run()->details;
    if (details.rank && details.rank->number > 0) {
      attempt("report a rank's CPU time",
              [&] { rank_reporter_.emplace(*details.rank, details.sandbox()); });
    }
  }

  static bool answer(const Child& child, const std::string& words) {
    return ::send(child.socket.get(), words.data(), words.size(), MSG_NOSIGNAL) >= 0;
  }

  void letGo(Child& child) {
    supervisor_.takeSignals();
    std::string words = kGo + *site_wrapper_;
    for (const std::string& variable : run() != nullptr ? run()->variables : Strings{})
      words += '\0' + variable;
    child.stage = answer(child, words) ? Child::Stage::started : Child::Stage::refused;
  }

  // The wrapper hangs up as it executes the job, or says why it could not.
  void hearFrom(Child& child) {
    int error = 0;
    const auto size = ::recv(child.socket.get(), &error, sizeof error, 0);
    if (size < 0 && errno == EAGAIN) return;
    if (run() != nullptr) {
      supervisor_.send(event::CallEnded{});
      ask_at_ = uptime() + kJobsHeadStart;
    }
    if (size != sizeof error || child.is_ssh_session) {
      child.socket = {};
      return;
    }
    child.stage = Child::Stage::failed;
    if (run() != nullptr)
      supervisor_.send(event::ExecFailed{readCpuTotal(run()->envelope.cgroup).value_or(0s)});
    const std::string why = std::generic_category().message(error);
    if (!site_wrapper_->empty()) {
      logFault(
          fmt::format("cannot execute the site's USER_JOB_WRAPPER {}: {}", *site_wrapper_, why));
      requeue_at_ = uptime() + kPauseBeforeRequeue;
      return;
    }
    // In HTCondor's own words, which sites match their rules against.
    const Strings words = argumentsOf(child.process.pid);
    hold_ = {fmt::format("Failed to execute '{}': (errno={}: '{}')",
                         words.size() > 1 ? words[1] : "", error, why),
             error};
  }

  void turnAway(Child& child, const std::exception& error) {
    child.stage = Child::Stage::refused;
    noteRefusal(config_, starter_.slot.value_or("?"), error);
    const auto* refusal = dynamic_cast<const Refusal*>(&error);
    if (refusal != nullptr && (refusal->reason == "ask" || refusal->reason == "perf")) {
      hold_ = {fmt::format("runslot: {}", error.what()), 0};
    } else {
      requeue_at_ = uptime() + kPauseBeforeRequeue;
    }
  }

  // A hold is for what is the job's own doing. If the startd does not hold it, it goes back to the
  // queue too: a starter that is told to shut down kills the job, and leaves it there.
  void holdOrRequeue() {
    if (hold_) slot_.begin();
    if (hold_ && !slot_.pending()) {
      const Job& job = run() != nullptr && run()->job.id ? run()->job : slot_.answer().job;
      const bool asked = job.id && attempt("ask the startd to hold a job", [&] {
                           publishHold(StateDir(starter_.state_dir), starter_.key, job,
                                       hold_->reason, hold_->subcode);
                         });
      requeue_at_ = uptime() + (asked ? kLongestWaitForHold : kPauseBeforeRequeue);
      hold_.reset();
    }
    if (!requeue_at_ || uptime() < *requeue_at_) return;
    requeue_at_.reset();
    if (has(Child::Stage::refused) || has(Child::Stage::failed)) starter_.process.signal(SIGQUIT);
  }

  void passOnSignals() {
    if (reap_at_ && uptime() >= *reap_at_) {
      reap_at_.reset();
      starter_.process.signal(SIGCHLD);
    }
    const auto on_child_exit = [&] {
      attempt("note a job's exit", [&] { noteExits(); });
      return !reap_at_;
    };
    // The startd forgets whose job it was as soon as the starter has gone. At any earlier stop the
    // startd could be waiting for the starter, and so answer nobody.
    tracer_->passOnSignals(on_child_exit, [&](int status) {
      delivery_.starters_status = status;
      return !slot_.pending();
    });
  }

  // With a tracer, the starter is stopped meanwhile.
  void noteExits() {
    std::optional<Watched> exit;
    bool in_time = tracer_.has_value();
    children_.remove_if([&](const Child& child) {
      if (child.exit && !waitReadable(child.exit.get(), 0s)) return false;
      const auto zombie = child.process.stat();
      in_time = in_time && zombie;
      const bool ran = child.stage == Child::Stage::started || child.stage == Child::Stage::failed;
      if (!child.is_ssh_session) {
        exit_code_ = zombie ? std::optional(exitCodeOf(zombie->wait_status)) : std::nullopt;
        // The starter would take the death of the wrapper for the job's own.
        if (!ran && in_time && child.leaf) starter_.process.signal(SIGQUIT);
      }
      if (child.stage != Child::Stage::arriving)
        exit = {.ended = now(), .executed = ran || child.is_ssh_session, .exit_code = exit_code_};
      return true;
    });
    if (exit && children_.empty() && run() != nullptr) return giveLastFigures(*exit, in_time);
    // A PostCmd may have removed them. The starter's last report follows the end of the output's
    // transfer, which brings us here too.
    if (last_figures_ && tracer_) writeLastFigures();
  }

  void giveLastFigures(const Watched& exit, bool in_time) {
    slot_.renew();
    // The starter is about to kill what the job has left, which must not run on while it waits.
    if (const Cgroup& cgroup = run()->envelope.cgroup; in_time && cgroup.populated()) {
      cgroup.killAll();
      waitUntil(500ms, [&] { return !cgroup.populated(); });
    }
    supervisor_.reload();
    if (!supervisor_.send(event::Exited{supervisor_.lastFigures(exit)}) || !run()->start) return;
    const Record& record = run()->record.value();
    const PlainDetails details = run()->details;
    last_figures_ = usageLines(energy_.shown(record, details.sandbox().read(".job.ad")),
                               now().since_epoch, newReceipt());
    if (const auto& rank = details.rank; rank && rank->number == 0)
      *last_figures_ += ranksSumLines(*rank, record.cpu, now().since_epoch);
    if (rank_reporter_) rank_reporter_->report(record.cpu);
    delivery_ = {.written = in_time, .oom_killed = record.memory.oom_kills > 0U};
    if (const Nanos wait = untilFirstUpdate(record, details.handover); in_time && wait > 0s)
      reap_at_ = uptime() + wait;
    writeLastFigures();
  }

  void writeLastFigures() {
    const Sandbox sandbox = run()->details.get<PlainDetails>().sandbox();
    if (!attempt("give a starter its job's usage", [&] { sandbox.writeLastUsage(*last_figures_); }))
      delivery_.written = false;
  }

  struct Hold {
    std::string reason;
    int subcode;
  };

  Starter starter_;
  Supervisor supervisor_{starter_.process};
  SlotQuery slot_{starter_};
  ConfigSource source_;
  Config config_{.state_dir = starter_.state_dir};
  std::optional<std::string> site_wrapper_;  // empty if the site has none

  UniqueFd listener_;
  Nanos resting_until_{};
  UniqueFd perf_calls_;
  std::optional<ChildExitTracer> tracer_;
  std::optional<RankReporter> rank_reporter_;
  std::list<Child> children_;
  bool decided_ = false;  // the job has been let in, with a run or without

  std::optional<Nanos> ask_at_;
  std::optional<Nanos> reap_at_;  // until then, the starter does not hear of the job's exit
  std::optional<Hold> hold_;      // until the startd has been asked for it
  std::optional<Nanos> requeue_at_;
  std::optional<int> exit_code_;
  std::optional<std::string> last_figures_;
  EnergyOnce energy_;
  DeliveryFacts delivery_;
};

}  // namespace

UniqueFd startPlainSupervisor(const ConfigSource& source, const Config& config,
                              const Starter& starter) {
  UniqueFd listener = registerStarter(starter);
  std::array ends = socketPair();
  startUnrelatedHelper(kSupervisorName, {listener.get(), ends[1].get()}, [&] {
    UniqueFd perf_calls = receiveDescriptor(ends[1]);
    StarterEvents(starter, std::move(listener)).awaitJob(source, config, std::move(perf_calls));
  });
  return std::move(ends[0]);
}

Process resumePlainSupervisor(const StateDir& dir, const Run& run) {
  const auto starter = loadStarter(run.init.pid);
  if (!starter || !run.init.alive()) return startSupervisor(dir, run, Watching::as_a_replacement);
  return startHelper(kSupervisorName, HelperMove::before_return, [&] {
    StarterEvents(*starter, listenAt(starter->socket())).resume(dir, run);
  });
}

}  // namespace runslot
