#include "core/kinds/command/command_kind.h"

#include "core/supervisor/supervisor.h"

namespace runslot {
namespace {

class CommandKind : public JobKind {
 public:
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
