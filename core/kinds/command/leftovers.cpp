#include "core/kinds/command/leftovers.h"

#include <sys/wait.h>

#include "core/base/log.h"
#include "core/kernel/process_tree.h"

namespace runslot {

void awaitLastProcess(const Cgroup& cgroup, SignalForwarder& first, bool was_killed,
                      const std::function<bool()>& is_empty, const std::function<void()>& on_kill) {
  for (Nanos pause = 1ms; !was_killed && !first.wasToldToEnd();
       pause = std::min<Nanos>(2 * pause, 100ms)) {
    if (is_empty()) return;
    first.passOnSignal(pause);
  }
  cgroup.signalAll(SIGTERM);
  if (waitUntil(2s, is_empty)) return;
  cgroup.killAll();
  on_kill();
  waitUntil(10s, is_empty);
}

void reapTree(const Cgroup& tree, pid_t first) {
  // The first process stays a zombie to the end, so that no other process gets its pid and our
  // signals.
  const auto reapOrphans = [&] {
    std::vector<pid_t> orphans = childrenOf(::getpid());
    std::erase(orphans, first);
    for (const pid_t orphan : orphans) ::waitpid(orphan, nullptr, WNOHANG | __WALL);
    // An orphan that has just ended may have left children, which are now ours.
    return orphans.empty();
  };
  std::optional<int> status;
  bool executed = false;
  {
    SignalForwarder forwarder(first);
    while (!(status = forwarder.waitFor(250ms))) reapOrphans();
    executed = readProcessStat(first).value_or(ProcessStat{}).has_executed;
    awaitLastProcess(tree, forwarder, WIFSIGNALED(*status), reapOrphans, [] {});
  }
  attempt("keep a job's totals", [&] { tree.tree->saveEnd(executed, *status); });
  ::_exit(exitCodeOf(*status));
}

void killOrphansBut(const std::vector<pid_t>& kept) {
  // Each round of kills leaves the next generation to us.
  waitUntil(10s, [&] {
    std::vector<pid_t> orphans = childrenOf(::getpid());
    for (const pid_t pid : kept) std::erase(orphans, pid);
    for (const pid_t orphan : orphans) {
      ::kill(orphan, SIGKILL);
      ::waitpid(orphan, nullptr, WNOHANG | __WALL);
    }
    return orphans.empty();
  });
}

}  // namespace runslot
