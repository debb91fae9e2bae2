#pragma once

#include "core/run/step.h"

namespace runslot {

// Everything that the steps of one run read and change. core/run/events has the real World, and the
// tests have a simulated World.
class World {
 public:
  virtual ~World() = default;

  // The run's own lock. Throws a Timeout if another process keeps it.
  virtual void lock() = 0;
  virtual void unlock() = 0;

  [[nodiscard]] virtual std::optional<Run> load() = 0;
  [[nodiscard]] virtual Facts facts(const Run& run) = 0;

  virtual void save(Run& run) = 0;
  [[nodiscard]] virtual Process supervise(const Run& run) = 0;
  // Brings the run's totals up to date, and gives its record as they are now.
  [[nodiscard]] virtual Record measure(Run& run, const Watched& watched) = 0;
  virtual void spool(const Run& run) = 0;
  virtual void restartCounters(const Run& run) = 0;
  virtual void setFrozen(const Run& run, bool frozen) = 0;
  virtual void kill(const Run& run) = 0;
  // False if the job could not be started.
  [[nodiscard]] virtual bool release(const Run& run) = 0;
  virtual void requestWindow(const Run& run) = 0;
  virtual void freeCpus(const Run& run) = 0;
};

// The one place where a run changes. It takes the run's lock, reads the run and the facts, calls
// step() and carries out the effects. Nothing if there is no such run.
std::optional<Step> execute(World& world, const Event& event);

}  // namespace runslot
