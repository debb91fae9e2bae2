#include "core/window/holder.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/random.h"
#include "core/kernel/helper.h"
#include "core/kernel/host.h"
#include "core/run/events.h"
#include "core/run/facts.h"
#include "core/window/queue.h"

namespace runslot {
namespace {

std::vector<Cgroup> foreignCgroups(const Strings& names) {
  if (names.empty()) return {};
  const CgroupView view = viewCgroups();
  std::vector<Cgroup> cgroups;
  for (const std::string& name : names) {
    const auto cgroup = findCgroup(view, name, "freezer");
    if (!cgroup) continue;
    const std::vector<pid_t> pids = cgroup->pids("freezer");
    if (std::count(pids.begin(), pids.end(), ::getpid()) > 0) {
      throw Error(fmt::format("this command runs inside {}, and would freeze itself", name),
                  "name only the jobs' cgroups in window.foreign_cgroups, or run it from outside");
    }
    cgroups.push_back(*cgroup);
  }
  return cgroups;
}

// A job that asked for no CPUs is a service, and would never end.
bool mustDrain(const Run& run) { return run.grant.asked_milli > 0 && isInhabited(run); }

}  // namespace

WindowHolder::WindowHolder(StateDir dir, Window window, const WindowSettings& settings)
    : dir_(std::move(dir)),
      window_(std::move(window)),
      foreign_names_(settings.foreign_cgroups),
      foreign_(foreignCgroups(foreign_names_)) {
  window_.id = newKey();
  window_.token = randomHex(32);
  window_.boot = bootId();
  window_.holder = Process::self();
  window_.queued = now();
  window_.deadline = window_.queued.uptime + settings.longest;
  dir_.prepare();
  startGuard();
  try {
    changeWindows(dir_, [&](WindowQueue& queue) { queue.push_back(window_); });
  } catch (const std::exception&) {
    window_.guard.signal(SIGKILL);
    throw;
  }
  logDecision(fmt::format("window {} of {} closes the node", window_.id, window_.user));
  for (const std::string& name : missingCgroups(foreign_names_))
    logRepair(fmt::format("window.foreign_cgroups names {}, which does not exist", inQuotes(name)));
}

WindowHolder::~WindowHolder() {
  attempt("close a window", [&] { close({{"outcome", "failed"}}); });
}

void WindowHolder::startGuard() {
  window_.guard = startHelper("runslot-guard", HelperMove::before_return, [&] {
    window_.holder.waitForExit(window_.lastMoment() - uptime());
    repairWindows(dir_);
  });
}

void WindowHolder::store() {
  changeWindows(dir_, [&](WindowQueue& queue) {
    for (Window& stored : queue) {
      if (stored.id == window_.id) stored = window_;
    }
  });
}

bool WindowHolder::keep() {
  if (!window_.guard.alive()) {
    ::waitpid(window_.guard.pid, nullptr, WNOHANG);
    attempt("replace a window's guard", [&] {
      startGuard();
      store();
    });
  }
  const WindowQueue queue = dir_.loadWindows();
  return uptime() < window_.deadline &&
         std::any_of(queue.begin(), queue.end(),
                     [&](const Window& window) { return window.id == window_.id; });
}

Strings WindowHolder::jobsLeft() {
  // The drain goes on while any one job runs, so the other jobs are checked only now and then.
  if (!draining_.empty() && (uptime() >= next_count_ || !mustDrain(draining_.back()))) {
    std::erase_if(draining_, std::not_fn(mustDrain));
    next_count_ = uptime() + 2s;
  }
  Strings left;
  if (window_.quieting != Quieting::drain) return left;
  for (const Run& run : draining_) left.push_back(run.toString());
  for (const Cgroup& cgroup : foreign_) {
    const auto processes = static_cast<double>(cgroup.pids("freezer").size());
    if (processes > 0)
      left.push_back(fmt::format("{} in {}", counted(processes, "task"), cgroup.folder("freezer")));
  }
  return left;
}

Strings WindowHolder::freezeRest(const std::vector<Run>& runs) {
  Strings left;
  for (const Run& run : runs) {
    const Cgroup& cgroup = run.envelope.cgroup;
    if (cgroup.exists() && !isInhabited(run)) continue;
    const auto result = execute(dir_, run.key, event::Freeze{window_.id});
    if (result && !result->run.ended() && !(result->outcome == Outcome::done && cgroup.frozen()))
      left.push_back(fmt::format("{} to freeze", run));
  }
  for (const Cgroup& cgroup : foreign_) {
    const auto same = [&](const Cgroup& other) { return other.folders == cgroup.folders; };
    if (!present(cgroup.folder("freezer"))) continue;
    if (std::none_of(window_.foreign.begin(), window_.foreign.end(), same)) {
      if (cgroup.freezes()) continue;  // frozen by somebody else, who will want it to stay frozen
      window_.foreign.push_back(cgroup);
      store();
    }
    cgroup.pressFreeze();
    if (!cgroup.frozen()) left.push_back(fmt::format("{} to freeze", cgroup.folder("freezer")));
  }
  return left;
}

Strings WindowHolder::advance() {
  if (dir_.hasAbandonedWindow()) repairWindows(dir_);
  const WindowQueue queue = dir_.loadWindows();
  if (queue.empty()) return {"its place in the queue"};
  if (queue.front().id != window_.id)
    return {fmt::format("the window of {}", printable(queue.front().user))};

  // A scheduler makes its cgroup with its first job, which may come during a drain.
  if (foreign_.size() < foreign_names_.size()) foreign_ = foreignCgroups(foreign_names_);
  if (Strings left = jobsLeft(); !left.empty() && counted_) return left;

  // Under each run's lock: a start has then either been noted, or will find the node closed.
  std::vector<Run> runs;
  for (const std::string& key : dir_.runKeys()) {
    const Lock lock = dir_.lockName(key, 10s);
    if (auto run = dir_.loadRun(key); run && disturbs(*run, kindOf(*run).waiting(*run), window_))
      runs.push_back(std::move(*run));
  }
  counted_ = true;
  if (window_.quieting == Quieting::drain)
    std::copy_if(runs.begin(), runs.end(), std::back_inserter(draining_), mustDrain);
  Strings left = jobsLeft();
  if (left.empty()) left = freezeRest(runs);
  if (left.empty()) {
    window_.opened = now();
    store();
  }
  return left;
}

void WindowHolder::close(const Json& findings) {
  if (closed_) return;
  closeWindow(dir_, window_.id, findings);
  closed_ = true;
  window_.guard.signal(SIGKILL);
  ::waitpid(window_.guard.pid, nullptr, 0);
}

}  // namespace runslot
