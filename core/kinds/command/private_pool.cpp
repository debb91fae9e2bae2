#include "core/kinds/command/private_pool.h"

#include "core/kernel/delegation.h"
#include "core/store/node_cpus.h"

namespace runslot {

Envelope locateInPrivatePool(const Config& config, std::string_view run) {
  const StateDir dir(config.state_dir);
  const NodeCpus ours = callersCpus(config.pool_cpus);
  claimPrivatePool(dir, ours);
  if (auto controllers = takeDelegation(*ours.home))
    return {.cgroup = ours.home->child(envelopeFolderName(run)),
            .controllers = std::move(controllers)};
  return {.cgroup = {.tree = ProcessTree{dir.treeFile(run)}}, .controllers = Strings{}};
}

void requireEnforceable(Run& run) {
  const auto require = [&](const char* controller, bool needed, const char* what) {
    if (!needed || !run.envelope.lacks(controller)) return;
    throw Refusal(
        "ask",
        fmt::format(
            "{} cannot be enforced here, since this pool has no cgroup with the {} controller",
            what, controller),
        "leave it out, or start runslot in a cgroup that is delegated to you");
  };
  require("memory", run.resources.memory_limit_bytes > 0, "--memory");
  require("cpu", run.resources.quota_usec > 0, "a fraction of a CPU");
  if (!run.enforced()) return;
  const Placement placement = run.policy.placement;
  require("cpu", placement == Placement::backfill, "backfill");
  require("cpu", placement == Placement::elastic, "the placement elastic");
  require("cpu", placement == Placement::shared && run.grant.asked_milli > 0,
          "a share of the CPUs");
  require("cpu", run.policy.cap && run.grant.asked_milli > 0, "the key cap");
  if (run.envelope.lacks("cpu")) run.policy.when_full = WhenFull::refuse;
}

}  // namespace runslot
