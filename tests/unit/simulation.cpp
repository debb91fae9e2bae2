// Drives the real executor with random callers, windows and crashes on an imagined node.
#include <deque>
#include <random>

#include "core/ledger/ledger.h"
#include "core/policy/gate.h"
#include "core/policy/placement.h"
#include "core/run/executor.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

// No code of the product catches this, as none survives SIGKILL.
struct Crash {};

// A process that has told the lifecycle what it is about to do, and has yet to do it or report it.
struct Errand {
  enum class What { create, start, pause, resume } what;
  Process process;
  std::optional<bool> worked;
};

// What the kernel and the runtime know of a job, beside what we have stored.
struct SimulatedJob {
  runslot::Run stored;
  Waiting waiting = Waiting::at_start;
  std::vector<Errand> errands;
  std::vector<Process> releasers;
  bool locked = false;
  bool start_asked = false;
  bool begun = false;
  bool exited = false;  // a plain job's processes have, and its starter lives
  bool paused = false;
  bool frozen = false;
  bool kill_asked = false;
  bool killed = false;
  bool gone = false;
  Nanos cpu{};

  [[nodiscard]] bool isPlain() const { return stored.kind == Kind::plain; }
  [[nodiscard]] bool executes() const { return begun && !exited && !paused && !frozen && !gone; }
};

class Simulation {
 public:
  explicit Simulation(unsigned seed, std::map<std::string, int>& seen) : dice_(seed), seen_(seen) {}

  void run() {
    for (int turn = 0; turn < 400 && !testing::Test::HasFailure(); ++turn) takeTurn();
    settleDown();
  }

 private:
  // One process's view of one job.
  class Call : public World {
   public:
    Call(Simulation& node, SimulatedJob& job, Process caller)
        : node_(node), job_(job), caller_(caller) {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() override {
      Call::unlock();
      std::erase(job_.releasers, caller_);
    }

    void lock() override {
      EXPECT_FALSE(job_.locked) << "a lock is held across a long effect";
      if (node_.may_crash_ && node_.oneIn(30)) throw Timeout("a stopped process has the lock", "");
      job_.locked = holds_lock_ = true;
    }
    void unlock() override {
      if (std::exchange(holds_lock_, false)) job_.locked = false;
    }

    std::optional<runslot::Run> load() override { return job_.stored; }

    Facts facts(const runslot::Run& run) override {
      Facts facts{.waiting = job_.waiting,
                  .caller = caller_,
                  .now = {{node_.time_}, {job_.cpu}},
                  .gate = node_.gate_,
                  .has_begun = job_.begun && !job_.isPlain(),
                  .paused = job_.paused};
      for (const auto& call : run.calls) {
        const auto same = [&](const Errand& errand) { return errand.process == call.process; };
        const bool alive =
            std::any_of(job_.errands.begin(), job_.errands.end(), same) ||
            std::count(job_.releasers.begin(), job_.releasers.end(), call.process) > 0;
        facts.busy = facts.busy || (alive && call.process != caller_);
      }
      return facts;
    }

    void save(runslot::Run& run) override {
      mayCrash();
      EXPECT_TRUE(holds_lock_);
      job_.stored = run;
    }
    Process supervise(const runslot::Run& /*run*/) override { return node_.newProcess(); }
    Record measure(runslot::Run& run, const Watched& watched) override {
      return makeRecord(run, run.start ? Status::finished : Status::failed, {CpuTimes{job_.cpu}},
                        watched, {node_.time_});
    }
    void spool(const runslot::Run& run) override {
      mayCrash();
      node_.entries_.push_back({EntryKind::run, run.key, run.record.value()});
    }
    void restartCounters(const runslot::Run& /*run*/) override { mayCrash(); }
    void setFrozen(const runslot::Run& /*run*/, bool frozen) override {
      mayCrash();
      job_.frozen = frozen;
      job_.gone = job_.gone || (job_.killed && !frozen);
    }
    void kill(const runslot::Run& /*run*/) override {
      mayCrash();
      job_.killed = job_.killed || !job_.gone;
      job_.gone = job_.gone || !job_.frozen;
    }

    // The runtime takes its time, and other processes act meanwhile.
    bool release(const runslot::Run& /*run*/) override {
      ++node_.seen_["release"];
      job_.releasers.push_back(caller_);
      node_.letOthersAct();
      mayCrash();
      if (job_.isPlain()) return true;                 // its supervisor sees the phase
      const bool worked = !job_.paused && !job_.gone;  // runc starts no paused container
      job_.begun = job_.begun || worked;
      node_.letOthersAct();
      mayCrash();
      return worked;
    }

    void requestWindow(const runslot::Run& run) override {
      mayCrash();
      node_.gate_.windows.push_back({.id = std::to_string(++node_.last_pid_), .run = run.key});
    }
    void freeCpus(const runslot::Run& run) override {
      mayCrash();
      std::erase_if(node_.node_.grants, [&](const Grant& grant) { return grant.run == run.key; });
      node_.node_ = place(node_.node_, node_.site_, node_.time_);
    }

   private:
    void mayCrash() {
      if (node_.may_crash_ && node_.oneIn(15)) throw Crash();
    }

    Simulation& node_;
    SimulatedJob& job_;
    Process caller_;
    bool holds_lock_ = false;
  };

  bool oneIn(std::size_t count) { return dice_() % count == 0; }
  Process newProcess() { return {++last_pid_, 1}; }

  // Nothing if its sender has crashed, or has given up on the lock.
  std::optional<Step> send(SimulatedJob& job, const Event& event,
                           std::optional<Process> sender = {}) {
    try {
      Call call(*this, job, sender.value_or(newProcess()));
      return execute(call, event);
    } catch (const Crash&) {
      ++seen_["crash"];
    } catch (const Timeout&) {
      ++seen_["stopped lock holder"];
    }
    return std::nullopt;
  }

  void takeTurn() {
    time_ += 1ms;
    act();
    for (SimulatedJob& job : jobs_) {
      if (job.executes()) job.cpu += 1s;
      EXPECT_FALSE(window_is_open_ && job.executes() && job.stored.window != gate_.windows[0].id)
          << job.stored.key << " runs in a window";
      EXPECT_FALSE(job.killed && !job.kill_asked) << job.stored.key << " was killed unasked";
    }
  }

  void letOthersAct() {
    if (std::exchange(nested_, true)) return;
    while (may_crash_ && !oneIn(3)) takeTurn();
    nested_ = false;
  }

  void act() {
    if (jobs_.empty() || (jobs_.size() < 12 && oneIn(15))) return admit();
    if (oneIn(6)) return tendWindow();
    SimulatedJob& job = jobs_[dice_() % jobs_.size()];
    if (!job.errands.empty() && oneIn(2)) return advanceErrand(job);
    const auto choice = dice_() % 12;
    if (job.gone) {
      send(job, event::Exit{});
    } else if (choice < 4) {
      start(job);
    } else if (choice < 7) {
      job.isPlain() ? attend(job) : pauseOrResume(job);
    } else if (choice == 7) {
      end(job);
    } else {
      send(job, event::Check{});
    }
  }

  void admit() {
    const auto waiting = static_cast<Waiting>(oneIn(2) ? 0 : dice_() % 3);
    runslot::Run run{.key = std::to_string(jobs_.size()), .envelope = {.leaf_name = "leaf"}};
    if (waiting != Waiting::at_start && whyClosedTo(gate_, run)) {
      ++seen_[waiting == Waiting::never ? "refused at the gate" : "kept before admission"];
      return;
    }
    if (waiting == Waiting::at_start && oneIn(2)) {
      run.kind = Kind::plain;
      run.parent = newProcess();
    }
    if (waiting == Waiting::at_start && oneIn(6)) run.wants_node.emplace();
    const Process creator = newProcess();
    run.calls = {{creator, 1h}};
    node_.grants.push_back({.run = run.key, .asked_milli = 1000});
    node_ = place(node_, site_, time_);
    jobs_.push_back({run, waiting, {{Errand::What::create, creator}}});
  }

  void start(SimulatedJob& job) {
    if (job.stored.phase != Phase::created || !job.errands.empty()) return;
    const Process caller = newProcess();
    const auto result = send(job, event::Start{}, caller);
    if (!result) return;
    job.start_asked = result->run.phase == Phase::waiting;
    if (result->run.phase == Phase::running && !job.isPlain())
      job.errands.push_back({Errand::What::start, caller});
  }

  // As a plain job's supervisor does. The job's owner may make its wrapper lie.
  void attend(SimulatedJob& job) {
    const Phase phase = job.stored.phase;
    if (job.frozen || phase < Phase::starting) return;
    if (job.exited) {
      const auto result = send(job, event::Restarted{});
      job.exited = !result || result->outcome != Outcome::done;
      seen_["restart"] += job.exited ? 0 : 1;
    } else if (oneIn(4)) {
      send(job, event::ExecFailed{job.cpu});
      job.exited = job.stored.phase == Phase::exited;
      ++seen_[job.exited ? "failed exec" : "false claim of a failed exec"];
    } else if (!std::exchange(job.begun, true)) {
      ++seen_["plain start"];
    } else {
      job.exited = true;
      send(job, event::Exited{});
    }
  }

  void pauseOrResume(SimulatedJob& job) {
    if (!job.stored.created) return;
    const Process caller = newProcess();
    const auto result = send(job, event::CallBegins{}, caller);
    if (result && result->outcome == Outcome::done)
      job.errands.push_back({job.paused ? Errand::What::resume : Errand::What::pause, caller});
  }

  void end(SimulatedJob& job) {
    if (job.executes() || job.exited) {
      job.gone = true;
    } else if (oneIn(4)) {
      job.kill_asked = job.killed = true;
      send(job, oneIn(2) ? Event(event::Killed{}) : event::Removing{.forced = true});
      job.gone = !job.frozen;
    }
  }

  // First its call of the runtime, and in a later turn its report. It may die before either.
  void advanceErrand(SimulatedJob& job) {
    using enum Errand::What;
    const auto at = job.errands.begin() + static_cast<std::ptrdiff_t>(dice_() % job.errands.size());
    const bool dies = may_crash_ && oneIn(10);
    if (!dies && !at->worked && at->what != create) {
      at->worked = at->what != start || (!job.paused && !job.gone);
      if (at->what == start && *at->worked) job.begun = true;
      if (at->what != start) job.paused = at->what == pause;
      return;
    }
    const Errand errand = *at;
    job.errands.erase(at);
    if (errand.what == create) {
      const auto result = dies ? std::nullopt
                               : send(job, event::Created{job.stored.parent.value_or(newProcess())},
                                      errand.process);
      job.gone = job.gone || !result || result->outcome != Outcome::done;
      job.begun = !job.gone && job.waiting != Waiting::at_start;
    } else if (dies) {
      return;
    } else if (errand.what != start) {
      send(job, errand.what == pause ? Event(event::Pause{}) : event::Resume{}, errand.process);
    } else if (!*errand.worked) {
      send(job, event::StartFailed{}, errand.process);
    }
  }

  // As a holder does with --freeze. It may die at any point, and leave its jobs frozen.
  void tendWindow() {
    if (gate_.windows.empty()) return gate_.windows.push_back({.id = std::to_string(++last_pid_)});
    const Window window = gate_.windows.front();
    if (oneIn(window_is_open_ ? 3 : 10)) return closeWindow(window);
    bool quiet = true;
    for (SimulatedJob& job : jobs_) {
      if (job.gone || !disturbs(job.stored, job.waiting, window)) continue;
      const auto result = send(job, event::Freeze{window.id});
      quiet = quiet && result && result->outcome == Outcome::done;
    }
    if (!quiet || std::exchange(window_is_open_, true)) return;
    ++seen_["window"];
    if (window.run && send(jobs_.at(std::stoul(*window.run)), event::Join{window.id}))
      ++seen_["own window"];
  }

  void closeWindow(const Window& window) {
    window_is_open_ = false;
    for (SimulatedJob& job : jobs_) send(job, event::WindowEnds{window.id});
    gate_.windows.erase(gate_.windows.begin());
  }

  // With no more crashes, the supervisors' checks and the holders must get every job going.
  void settleDown() {
    may_crash_ = false;
    window_is_open_ = false;
    for (SimulatedJob& job : jobs_) {
      for (int round = 0; round < 3; ++round) {
        gate_.windows.clear();
        while (!job.errands.empty()) advanceErrand(job);
        job.paused = false;
        send(job, event::Check{});
        if (!gate_.windows.empty()) send(job, event::Join{gate_.windows[0].id});
      }
      const bool let_go = job.begun || (job.isPlain() && job.stored.phase >= Phase::running);
      EXPECT_TRUE(job.gone || (!job.frozen && (let_go || !job.start_asked)))
          << job.stored.key << " is stuck";
      send(job, event::Exit{});
    }
    EXPECT_THAT(node_.grants, testing::IsEmpty());
    EXPECT_EQ(node_.unowned, topology_.cpus);

    Database db = emptyLedger();
    writeEntries(db, entries_);
    EXPECT_EQ(db.run("SELECT count(*) FROM runs"), jobs_.size());
    for (const SimulatedJob& job : jobs_) {
      if (!job.isPlain()) continue;
      EXPECT_EQ(db.run("SELECT coalesce(cpu_seconds, 0) FROM runs WHERE run = ?", {job.stored.key}),
                toSeconds(job.cpu))
          << job.stored.key << " has CPU time that is not on its record";
    }
  }

  std::mt19937 dice_;
  std::map<std::string, int>& seen_;
  const Topology topology_ = Topology::parse("0 0 0,1 2,3").value();
  const Site site_{topology_};
  Nanos time_ = 1s;
  pid_t last_pid_ = 0;
  bool may_crash_ = true;
  bool nested_ = false;
  std::deque<SimulatedJob> jobs_;
  NodeState node_;
  Gate gate_;
  bool window_is_open_ = false;
  std::vector<Entry> entries_;
};

TEST(Lifecycle, HoldsItsPromisesUnderRandomEventsAndCrashes) {
  std::map<std::string, int> seen;
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation(seed, seen).run();
  }
  for (const char* what : {"window", "own window", "release", "crash", "stopped lock holder",
                           "refused at the gate", "kept before admission", "plain start", "restart",
                           "failed exec", "false claim of a failed exec"})
    EXPECT_GT(seen[what], 30) << what;
}

}  // namespace
}  // namespace runslot
