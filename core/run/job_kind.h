#pragma once

#include "core/policy/config.h"
#include "core/run/step.h"
#include "core/store/state_dir.h"

namespace runslot {

// All that differs between kinds of job, once they are admitted.
class JobKind {
 public:
  virtual ~JobKind() = default;

  [[nodiscard]] virtual Waiting waiting(const Run& /*run*/) const { return Waiting::at_start; }

  // Whether the job's own program has been executed, judging by its first process.
  [[nodiscard]] virtual bool hasBegun(const Run& /*run*/, const ProcessStat& init) const {
    return init.has_executed;
  }

  // Whether every pause comes to us as an event. If not, its supervisor has to look.
  [[nodiscard]] virtual bool reportsPauses(const Run& /*run*/) const { return true; }

  // Whether the caller is trying to end a job that a window has frozen, and has not told us.
  [[nodiscard]] virtual bool isBeingKilled(const Run& /*run*/) const { return false; }

  // Its supervisor calls this now and then with the figures so far.
  virtual void report(const StateDir& /*dir*/, const Run& /*run*/, const Record& /*record*/) const {
  }

  // Starts a supervisor in the place of one that has died.
  [[nodiscard]] virtual Process resupervise(const StateDir& dir, const Run& run) const = 0;

  // Lets a job that has waited run. Throws if it cannot.
  virtual void release(const Run& run) const = 0;

  // Whether the caller has removed an ended run without telling us.
  [[nodiscard]] virtual bool forgotten(const Run& run) const {
    return !run.parent || !run.parent->alive();
  }

  // The caller removes an ended run, and has been waiting for us since `began`.
  virtual void finish(const StateDir& /*dir*/, const Run& /*run*/, Nanos /*began*/) const {}

  // Removes what the kind has stored about a run, or about runs that are gone.
  virtual void clearAway(const StateDir& /*dir*/, const Run& /*run*/) const {}
  virtual void sweep() const {}

  // Throws if no job of this kind could be started. `enforcing` says whether a fault of ours would
  // fail a job.
  virtual void requireWorking(const Config& /*config*/, bool /*enforcing*/) const {}
};

// These are defined in core/kinds, above the kinds themselves.
[[nodiscard]] const JobKind& kindOf(Kind kind);
[[nodiscard]] const JobKind& kindOf(const Run& run);
[[nodiscard]] std::vector<const JobKind*> allKinds();

}  // namespace runslot
