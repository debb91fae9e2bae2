#include "core/admission/in_turn.h"

#include "core/base/files.h"
#include "core/policy/gate.h"
#include "core/repair/sweep.h"
#include "core/run/facts.h"
#include "core/store/machine.h"
#include "core/store/waiters.h"
#include "core/window/gate.h"

namespace runslot {
namespace {

// The first waiter reads the node's files once in each short period. In each long period it also
// looks for events that change no file, such as a crash or a new config.
constexpr Nanos kShortWaitersPeriod = 50ms;
constexpr Nanos kLongWaitersPeriod = 2s;

Grant grantAmong(NodeState others, Run run, const Site& site) {
  std::ignore = withRun(std::move(others), run, site);
  return run.grant;
}

void requireCouldOwn(const Run& run, const Site& site) {
  const Grant alone = grantAmong({}, run, site);
  if (alone.wanted == Placement::shared || alone.isBackfill()) {
    throw Refusal("ask",
                  fmt::format("--wait needs a job that owns CPUs, but its placement is {}",
                              nameOf(alone.wanted)),
                  "leave --wait out, or set the placement to pinned or elastic");
  }
  if (alone.own.empty() || alone.granted_milli < alone.asked_milli) {
    throw Refusal(
        "full",
        fmt::format(
            "the job could never have {} of its own{}, with {} to give",
            counted(static_cast<double>(alone.asked_milli) / 1000, "CPU"),
            alone.whole_cores ? " on whole cores" : "",
            (alone.allowed.empty() ? site.grantable() : site.grantable() & alone.allowed).size()),
        "ask for fewer");
  }
}

// Jobs that hold CPUs while they wait for more could wait for each other for ever.
void requireNoCpusHeld(const StateDir& dir) {
  const NodeState node = dir.loadNode().value_or(NodeState{});
  for (const Grant& grant : node.grants) {
    const auto run = grant.own.empty() ? std::nullopt : dir.loadRun(grant.run);
    if (!run || !includesCaller(*run)) continue;
    throw Refusal(
        "ask", fmt::format("this command is part of {}, and could wait for that job's CPUs", *run),
        "use --wait for the outer command or for the inner ones, and not for both");
  }
}

// It takes no lock, so that a waiter which is stopped here holds up nobody.
std::optional<std::string> whyNotYet(const Config& config, const Run& run, bool is_first) {
  const StateDir dir(config.state_dir);
  const Machine machine = loadMachine(dir, Caching::read_only);
  const Site site = machine.site(config.reserved_cpus);
  requireCouldOwn(run, site);
  if (auto closure = whyClosedTo(dir.loadGate(), run)) return closure;
  if (!is_first) return "other commands came first";
  if (!grantAmong(dir.loadNode().value_or(NodeState{}), run, site).overflow) return std::nullopt;
  return "too few CPUs are free";
}

// If a job dies with its supervisor, or a window's holder dies, the waiters may be the only ones to
// notice.
void repairForWaiters(const Config& config) {
  const StateDir dir(config.state_dir);
  const NodeState node = dir.loadNode().value_or(NodeState{});
  const auto is_unwatched = [](const Grant& grant) {
    if (grant.own.empty()) return false;
    const auto watcher = readProcessStat(grant.watcher);
    return !watcher || watcher->ended;
  };
  if (dir.hasAbandonedWindow() || std::any_of(node.grants.begin(), node.grants.end(), is_unwatched))
    sweep(dir, config.ledger);
  refreshScoreGate(config);
}

// Changes whenever the grants or the gate do.
std::string nodeVersion(const StateDir& dir) {
  return fmt::format("{} {} {}", present(dir.windowsFile()), present(dir.gateFile()),
                     readIfPresent(dir.nodeFile()).value_or(""));
}

// Also returns once the long period has passed.
void awaitOtherVersion(const StateDir& dir, const std::string& version) {
  for (Nanos waited{}; waited < kLongWaitersPeriod; waited += kShortWaitersPeriod) {
    std::this_thread::sleep_for(kShortWaitersPeriod);
    if (nodeVersion(dir) != version) return;
  }
}

}  // namespace

Run admitInTurn(Config config, const WaitingJob& job,
                const std::function<void(const Run&)>& pass_on) {
  Run run = job.plan(config);
  // Nobody owns CPUs in a window, and the queue waits for that window's end.
  if (run.window) return admit(config, std::move(run), pass_on);
  const StateDir dir(config.state_dir);
  dir.prepare();
  requireNoCpusHeld(dir);
  Waiter waiter(dir, run.policy.mode);
  const auto leave_and_pass_on = [&](const Run& admitted) {
    waiter.leave();
    pass_on(admitted);
  };
  Nanos next_repair = uptime() + kLongWaitersPeriod;
  for (bool has_waited = false;; has_waited = true) {
    const std::string version = nodeVersion(dir);
    const bool is_first = waiter.isFirst();
    const auto why = whyNotYet(config, run, is_first);
    if (!why) {
      if (has_waited) run = job.plan(config);
      if (auto admitted = admitIfRoom(config, run, leave_and_pass_on)) return std::move(*admitted);
    }
    if (!has_waited) job.on_wait(why.value_or("the node has no room for it yet"));
    if (is_first) {
      awaitOtherVersion(dir, version);
    } else {
      waiter.awaitTurn();
    }
    config = job.load_again();
    config.state_dir = dir.root();  // its place in the queue is there
    if (uptime() < next_repair) continue;
    repairForWaiters(config);
    next_repair = uptime() + kLongWaitersPeriod;
  }
}

}  // namespace runslot
