#include "core/node/broker.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "core/base/files.h"
#include "core/kernel/threads.h"
#include "core/node/node_change.h"
#include "core/store/trace.h"

namespace runslot {
namespace {

// All that a decision can ask of a round, for a trace.
Json lineOf(const NodeState& state, const Round& round) {
  Json jobs = Json::object();
  for (const Grant& grant : state.grants) {
    const std::string& run = grant.run;
    if (!round.cores.contains(run)) continue;
    jobs[run] = {{"cores", round.cores.at(run)},
                 {"borrowed", grant.borrowed},
                 {"runnable_threads", round.runnable_threads(run)},
                 {"supervised", round.is_supervised(run)}};
  }
  return {{"grants", state.grants}, {"length", round.length}, {"busy", round.busy}, {"jobs", jobs}};
}

}  // namespace

Nanos pauseAfterRound(Nanos took) { return std::clamp<Nanos>(100 * took, 500ms, 20s); }

void Broker::work(const StateDir& dir, const LedgerPlace& ledger) {
  const Nanos began = uptime();
  due_ = began + 2s;
  if (!takeLock(dir)) return;
  due_ = began + 5s;  // after a round that throws
  holdRound(dir, ledger);
  due_ = uptime() + pauseAfterRound(uptime() - began);
}

bool Broker::takeLock(const StateDir& dir) {
  if (struct stat status{}; lock_ && ::fstat(lock_.get(), &status) == 0 && status.st_nlink > 0)
    return true;
  lock_ = openFile(dir.brokerLockFile(), O_RDWR | O_CREAT, 0600);
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) lock_ = {};
  return static_cast<bool>(lock_);
}

void Broker::holdRound(const StateDir& dir, const LedgerPlace& ledger) {
  const auto state = dir.loadNode();
  if (!state) return;
  if (!machine_ || machine_->stamp != state->machine)
    machine_ = loadMachine(dir, Caching::read_only);
  const Round round = measure(dir, *state);
  if (Trace trace = Trace::begin(dir, "lending")) trace.write(lineOf(*state, round));
  const auto changes = lending_.decide(*state, machine_->site(state->reserved), round);
  // Retry a weight that could not be written, without waiting for the next job.
  const auto is_pending = [](const Grant& grant) {
    return grant.isElasticOwner() && grant.limits_pending;
  };
  if (changes.empty() && std::none_of(state->grants.begin(), state->grants.end(), is_pending))
    return;

  NodeChange node(dir, ledger, kShortLockWait);
  for (Grant& grant : node.state.grants) {
    if (changes.contains(grant.run)) grant.borrow(changes.at(grant.run));
  }
  node.replan();
  node.commit();
}

Round Broker::measure(const StateDir& dir, const NodeState& state) {
  const BusyTimes busy_before = std::exchange(busy_, readBusyTimes());
  const Nanos time = uptime();
  Round round{.length = time - std::exchange(measured_, time)};
  const auto share = [&](Nanos used) { return toSeconds(used) / toSeconds(round.length); };
  for (const auto& [cpu, before] : busy_before) {
    if (busy_.contains(cpu)) round.busy[cpu] = share(busy_.at(cpu) - before);
  }

  std::map<std::string, Owner> known = std::exchange(jobs_, {});
  for (const Grant& grant : state.grants) {
    if (!grant.isElasticOwner()) continue;
    if (!jobs_.insert(known.extract(grant.run)).inserted) {
      const auto run = dir.loadRun(grant.run);
      if (!run) continue;
      jobs_[grant.run] = {run->envelope.cgroup, run->supervisor};
    }
    Owner& job = jobs_[grant.run];
    const auto before = std::exchange(job.cpu, readCpuTotal(job.cgroup));
    if (before && job.cpu) round.cores[grant.run] = share(*job.cpu - *before);
  }

  round.runnable_threads = [this](const std::string& key) {
    return countRunnable(jobs_.at(key).cgroup);
  };
  round.is_supervised = [this, &dir](const std::string& key) {
    Process& supervisor = jobs_.at(key).supervisor;
    if (supervisor.alive()) return true;
    supervisor = dir.loadRun(key).value_or(Run{}).supervisor;
    return supervisor.alive();
  };
  return round;
}

}  // namespace runslot
