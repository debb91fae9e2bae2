#include "core/kinds/plain/plain_kind.h"

#include <algorithm>

#include "core/base/subprocess.h"
#include "core/condor/ads.h"
#include "core/condor/startd_config.h"
#include "core/kinds/plain/plain_job.h"
#include "core/kinds/plain/plain_policy.h"
#include "core/kinds/plain/plain_supervisor.h"
#include "core/run/events.h"

namespace runslot {
namespace {

class PlainKind : public JobKind {
 public:
  // The starter freezes the leaf by itself.
  [[nodiscard]] bool reportsPauses(const Run& /*run*/) const override { return false; }

  // The starter signals its own children, and a frozen child cannot take the signal.
  [[nodiscard]] bool isBeingKilled(const Run& run) const override {
    const PlainDetails details = run.details;
    const std::vector<pid_t> pids = run.envelope.cgroup.pids();
    return std::any_of(pids.begin(), pids.end(), [&](pid_t pid) {
      const auto stat = readProcessStat(pid);
      return stat && stat->parent == run.init.pid &&
             (pendingSignals(pid) & details.kill_signals) != 0;
    });
  }

  [[nodiscard]] Process resupervise(const StateDir& dir, const Run& run) const override {
    return resumePlainSupervisor(dir, run);
  }

  // Its supervisor then answers the job's wrapper.
  void release(const Run& run) const override { run.supervisor.signal(kLookSignal); }

  void report(const StateDir& dir, const Run& run, const Record& record) const override {
    const PlainDetails details = run.details;
    publishUsage(dir, record, details.handover);
    if (details.hidden_from_startd)
      details.sandbox().writeUsage(usageLines(record, now().since_epoch, ""));
  }

  void clearAway(const StateDir& dir, const Run& run) const override {
    withdrawFromStartd(dir, run.key);
  }
  void sweep() const override { sweepStarters(); }

  void requireWorking(const Config& config, bool /*enforcing*/) const override {
    if (!planStarter(config).enforces || !takesPlainJobs()) return;
    std::ignore = requireSibling("runslot-job");
  }
};

}  // namespace

const JobKind& plainKind() {
  static const PlainKind kind;
  return kind;
}

}  // namespace runslot
