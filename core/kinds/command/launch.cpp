#include "core/kinds/command/launch.h"

#include <sys/wait.h>

#include <cmath>

#include "core/admission/in_turn.h"
#include "core/base/subprocess.h"
#include "core/kernel/systemd.h"
#include "core/kinds/command/leftovers.h"
#include "core/kinds/command/private_pool.h"
#include "core/node/calls.h"
#include "core/node/finish.h"
#include "core/node/node_change.h"
#include "core/policy/gate.h"
#include "core/supervisor/created.h"

namespace runslot {
namespace {

// Under systemd the envelope is a sibling of Docker's containers, so that their weights compare.
// Otherwise it is below the caller's cgroup on v1, and beside it on v2.
Envelope locateCommand(const CgroupView& view, std::string_view run) {
  if (systemdRuns()) return sliceBelow(view.root, "system", run);
  // On v2 our own cgroup, having a process, can hand down no controller.
  const bool beside_us = view.root.v2 && view.own.folders != view.root.folders;
  return {.cgroup = (beside_us ? view.own.parent() : view.own).child(envelopeFolderName(run))};
}

Run planCommand(const Config& config, const CommandRequest& asked) {
  const std::string program = Path(asked.command.argv.front()).filename();
  JobRequest request{
      .key = newKey(),
      .subject = subjectOf(asked),
      .job = {.owner = asked.owner, .name = asked.name.value_or(program), .batch = program},
      .cpus = {asked.cpus, asked.cpus > 0 ? asked.cpus : 1},
      .resources = {.memory_limit_bytes = asked.memory_bytes},
      .asks = asked.asks,
      .gpus = asked.gpus,
      .creator = Process::self(),
      .parent = Process::self()};
  request.id = shortId(request.key);
  // A fraction cannot be pinned, so a quota holds the job to it.
  if (asked.cpus != std::floor(asked.cpus))
    request.resources.quota_usec =
        std::llround(asked.cpus * static_cast<double>(Quota{}.period_usec));
  if (asked.in_private_pool) {
    request.envelope = locateInPrivatePool(config, request.key);
    Run run = planRun(config, std::move(request));
    requireEnforceable(run);
    return run;
  }
  const CgroupView view = viewCgroups();
  if (config.policyFor(request.subject).mode == Mode::enforce) requireControllers(view);
  request.envelope = locateCommand(view, request.key);
  return planRun(config, std::move(request));
}

// On cgroup v1 a new slice makes systemd move the processes of the units beside it. systemd may
// have listed those while the command was still in its caller's unit, and would move it back. Once
// systemd has answered a call, it holds no such list.
void keepFromCallersUnit(const Envelope& envelope, pid_t command) {
  if (envelope.cgroup.v2 || !envelope.underSystemd()) return;
  pingSystemd(kLongestSystemdCall);
  envelope.cgroup.moveHere(command);
}

}  // namespace

Subject subjectOf(const CommandRequest& request) {
  const Command& command = request.command;
  return {.uid = command.user ? command.user->uid : ::getuid(),
          .gid = command.user ? command.user->gid : ::getgid(),
          .kind = Kind::command,
          .cpus = request.cpus,
          .owner = request.owner};
}

CommandResult runAsJob(const Config& config, const CommandRequest& request,
                       const std::function<Config()>& load_again,
                       const std::function<void(const std::string&)>& on_wait) {
  const StateDir dir(config.state_dir);
  // If our caller left SIGCHLD ignored, we would get no status. The command inherits it as it was.
  const sighandler_t on_sigchld = std::signal(SIGCHLD, SIG_DFL);
  std::optional<HeldChild> child;
  Run run;
  const auto plan = [&](const Config& in_force) { return planCommand(in_force, request); };
  const auto fork_child = [&](const Run& admitted) {
    child.emplace(admitted, request.command, on_sigchld);
    keepFromCallersUnit(admitted.envelope, child->pid());
  };
  try {
    run = request.waits ? admitInTurn(config, {load_again, plan, on_wait}, fork_child)
                        : admit(config, plan(config), fork_child);
  } catch (const std::exception& error) {
    noteRefusal(config, request.command.argv.front(), error);
    throw;
  }
  // From here on, if we die or throw, the supervisor kills the job and cleans up.
  noteCreated(dir, run.key, run.id, child->pid());
  auto& tree = run.envelope.cgroup.tree;
  if (tree) {
    tree->reaper = Process::of(child->pid());
    adoptOrphans();
  }
  const std::vector<pid_t> own_children = tree ? childrenOf(::getpid()) : std::vector<pid_t>{};
  // Another job may have changed its CPUs before it had a process to move.
  if (run.enforced() && run.envelope.heldByAffinity() && run.grant.own.empty())
    changeGrant(dir, run, kLongLockWait);
  if (!requestStart(dir, run.key)) {
    on_wait(whyClosedTo(dir.loadGate(), run).value_or("the node is closed"));
    awaitRelease(dir, run, Process::of(child->pid()));
  }
  // This keeps the first process as a zombie, from which the supervisor reads the exit status.
  SignalForwarder first(child->pid());
  tryExecute(dir, run.key, event::CallEnded{});
  child->release();
  int status = first.wait();
  if (tree && WIFSIGNALED(status)) killOrphansBut(own_children);
  if (const auto end = tree ? tree->end() : std::nullopt) status = end->wait_status;
  const Cgroup& cgroup = run.envelope.cgroup;
  awaitLastProcess(
      cgroup, first, WIFSIGNALED(status), [&] { return !cgroup.populated(); },
      [&] { tryExecute(dir, run.key, event::Killed{}); });
  return {status, finish(dir, run.key, {.ended = now(), .exit_code = exitCodeOf(status)})};
}

}  // namespace runslot
