#include "core/kinds/container/primer.h"

#include <sys/wait.h>

#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/supervisor/supervisor.h"

namespace runslot {
namespace {

// True while the process that admitted the job before this one is still setting it up. That job has
// then paid the wait for both.
bool followsAnotherClosely(const StateDir& dir, const Run& run) {
  const std::vector<Grant> grants = dir.loadNode().value_or(NodeState{}).grants;
  const auto own = std::find_if(grants.begin(), grants.end(),
                                [&](const Grant& grant) { return grant.run == run.key; });
  if (own == grants.begin() || ageOfKey(std::prev(own)->run) >= 1s) return false;
  const auto watcher = readProcessStat(std::prev(own)->watcher);
  return watcher && watcher->command != kSupervisorName;
}

// Moving a dead process takes the same kernel lock, and puts nothing in the envelope that could be
// mistaken for the container.
void moveDeadChild(const Cgroup& envelope) {
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  siginfo_t ended{};
  if (child < 0 || ::waitid(P_PID, static_cast<id_t>(child), &ended, WEXITED | WNOWAIT) != 0)
    throwErrno("start", "a process");
  envelope.write("cpu", "cgroup.procs", fmt::to_string(child));
  ::waitpid(child, nullptr, 0);
}

}  // namespace

void primeCgroupMoves(const StateDir& dir, const Run& run) {
  attempt("prime cgroup moves", [&] {
    if (run.envelope.cgroup.v2 || followsAnotherClosely(dir, run) ||
        forkDetached("runslot-primer") > 0)
      return;
    ::_exit(attempt("prime cgroup moves", [&] { moveDeadChild(run.envelope.cgroup); }) ? 0 : 1);
  });
}

}  // namespace runslot
