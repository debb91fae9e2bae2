#include "core/kinds/command/command_kind.h"

#include "core/kernel/process_tree.h"
#include "core/supervisor/supervisor.h"

namespace runslot {
namespace {

class CommandKind : public JobKind {
 public:
  // The first process of a tree is its reaper, which executes nothing.
  [[nodiscard]] bool hasBegun(const Run& run, const ProcessStat& init) const override {
    const auto& tree = run.envelope.cgroup.tree;
    return tree ? ProcessTree::load(*tree).executed.value_or(run.start.has_value())
                : init.has_executed;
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
