#include "core/run/events.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/run/executor.h"
#include "core/run/facts.h"
#include "core/run/foreign_time.h"
#include "core/run/job_kind.h"
#include "core/run/records.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

class RealWorld : public World {
 public:
  RealWorld(const StateDir& dir, std::string_view key, const StepOptions& options)
      : dir_(dir), key_(key), options_(options) {}

  void lock() override { lock_ = dir_.lockName(key_, options_.patience); }
  void unlock() override { lock_.reset(); }
  std::optional<Run> load() override { return dir_.loadRun(key_); }
  Facts facts(const Run& run) override { return gatherFacts(dir_, run); }

  void save(Run& run) override {
    if (run.ended()) {
      std::ignore = openFile(dir_.endedFile(key_), O_WRONLY | O_CREAT);
    } else {
      keepForeignClock(run);
    }
    dir_.saveRun(run);
  }

  Process supervise(const Run& run) override { return options_.supervise(run); }

  Record measure(Run& run, const Watched& watched) override {
    run.grant = dir_.loadGrant(key_).value_or(run.grant);
    return finalRecord(dir_, run, watched);
  }

  void spool(const Run& run) override {
    const Record& record = run.record.value();
    spoolEntry(dir_, run.ledger, {EntryKind::run, run.key, record});
    logDecision(fmt::format("{} is {} after {:g} CPU seconds; run {}", run, nameOf(record.status),
                            record.cpu.seconds.value_or(0), run.key));
  }

  void restartCounters(const Run& run) override {
    if (!countsEvents(run)) return;
    removeFile(dir_.liveFile(key_));
    run.supervisor.signal(kStartSignal);
    if (run.supervisor != Process::self()) awaitCounters(dir_, run);
  }

  void setFrozen(const Run& run, bool frozen) override {
    const Cgroup& cgroup = run.envelope.cgroup;
    if (frozen) return cgroup.pressFreeze();
    if (cgroup.freezes()) cgroup.setFrozen(false);
  }

  void kill(const Run& run) override { run.envelope.cgroup.killAll(); }

  bool release(const Run& run) override {
    return attempt(fmt::format("start {} after its wait", run), [&] { kindOf(run).release(run); });
  }

  void requestWindow(const Run& run) override { callHook("hold", dir_, run); }
  void freeCpus(const Run& run) override { options_.free_cpus(run); }

 private:
  const StateDir& dir_;
  std::string key_;
  const StepOptions& options_;
  std::optional<Lock> lock_;
};

}  // namespace

bool countsEvents(const Run& run) {
  return run.enforced() && run.perf == PerfMode::deny && !run.envelope.adopted &&
         !run.policy.perf_count.empty();
}

bool hasCounters(const Run& run) { return countsEvents(run) || run.envelope.adopted; }

void awaitCounters(const StateDir& dir, const Run& run) {
  awaitSupervisor(run, [&] { return present(dir.liveFile(run.key)); });
}

void awaitSupervisor(const Run& run, const std::function<bool()>& done) {
  bool at_work = true;
  const auto is_over = [&] {
    if (done()) return true;
    const auto supervisor = run.supervisor.stat();
    at_work = at_work || (supervisor && supervisor->at_work);
    return !supervisor || supervisor->ended;
  };
  for (int second = 0; second < 20 && std::exchange(at_work, false); ++second) {
    if (waitUntil(1s, is_over)) return;
  }
}

std::optional<Step> execute(const StateDir& dir, std::string_view key, const Event& event,
                            const StepOptions& options) {
  RealWorld world(dir, key, options);
  return execute(world, event);
}

std::optional<Step> tryExecute(const StateDir& dir, std::string_view key, const Event& event,
                               const StepOptions& options) {
  std::optional<Step> result;
  attempt(fmt::format("note an event of run {}", key),
          [&] { result = execute(dir, key, event, options); });
  return result;
}

void callHook(const char* verb, const StateDir& dir, const Run& run) {
  outputOf({sibling("runslot-hook"), verb, "--state-dir", dir.root(), "--ledger", run.ledger.file,
            "--run", run.key},
           30s);
}

}  // namespace runslot
