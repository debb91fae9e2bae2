#include "core/kinds/command/command_kind.h"

#include "core/base/subprocess.h"
#include "core/supervisor/supervisor.h"

namespace runslot {
namespace {

class CommandKind : public JobKind {
 public:
  // The first process of a tree is its reaper, which executes nothing.
  [[nodiscard]] bool hasBegun(const Run& run, const ProcessStat& init) const override {
    const auto& tree = run.envelope.cgroup.tree;
    if (!tree) return init.has_executed;
    if (const auto end = tree->end()) return end->executed;
    // On a full disk not even the start may have been noted.
    return run.start || (init.ended ? exitCodeOf(init.wait_status) != kFailed : tree->populated());
  }

  // `runslot run` is watching the run's phase, and lets its own child go.
  void release(const Run& /*run*/) const override {}

  [[nodiscard]] Process resupervise(const StateDir& dir, const Run& run) const override {
    return startSupervisor(dir, run, Watching::as_a_replacement);
  }
};

}  // namespace

const JobKind& commandKind() {
  static const CommandKind kind;
  return kind;
}

}  // namespace runslot
