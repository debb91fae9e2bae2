#pragma once

#include <functional>

#include "core/node/broker.h"
#include "core/run/events.h"
#include "core/supervisor/exit_listener.h"
#include "core/supervisor/sampler.h"

namespace runslot {

// What a kind of job adds to its supervisor's loop.
class EventSource {
 public:
  virtual ~EventSource() = default;

  // The loop wakes when one of these is readable, at any SIGCHLD, and at the latest after
  // patience().
  [[nodiscard]] virtual std::vector<int> descriptors() const = 0;
  [[nodiscard]] virtual Nanos patience() const = 0;

  // Called each time that it wakes, with those of the descriptors that are readable. It must not
  // wait for long, since no sample is taken meanwhile.
  virtual void takeEvents(const std::vector<int>& readable) = 0;
};

// The one process that stays with a run. It takes events in, samples the job, gives its figures
// out, and at the end records it and frees its CPUs.
class Supervisor {
 public:
  // The supervisor lives until `first` and the job's other processes have ended.
  explicit Supervisor(const Process& first, ExitListener exits = {});

  // A plain job's supervisor begins before the run does.
  void adopt(const StateDir& dir, Run run, Watching watching);
  // As it was last read. Null until there is one.
  [[nodiscard]] const Run* run() const { return sampler_ ? &run_ : nullptr; }
  [[nodiscard]] const StateDir& dir() const { return dir_; }

  // Executes an event of its run. False if that fails, or is out of turn.
  bool send(const Event& event);
  // Reads the run again, if another process has changed it.
  void reload();
  // Acts on the signals that have come, such as the one that restarts its counters.
  void takeSignals();

  // Of a job that still runs, as of its last live record. That is made every ten seconds.
  [[nodiscard]] const Record::Cpu& cpuSoFar() const { return cpu_so_far_; }
  // All that it knows of a job whose processes have ended, given what is known of the end.
  [[nodiscard]] Watched lastFigures(Watched end);

  // Runs the loop until the first process has ended, and the last.
  [[nodiscard]] Watched awaitExit(EventSource* source = nullptr);
  void conclude(Watched end);

 private:
  // Whether something is due that happens once in each period.
  struct Every {
    Nanos period;
    Nanos next{};
    bool due(Nanos time);
  };

  bool firstHasEnded(EventSource* source);
  void sayCountersAreReady() const;
  void tick();
  void planNextTick();
  void checkRun();
  void publish(Nanos time);
  void keepOnItsCpus();
  void lookAtNode();
  bool adoptStoredRun();
  void restoreOwnRun();

  UniqueFd first_;
  UniqueFd signals_;
  UniqueFd parent_;
  ExitListener exits_;
  bool first_has_ended_ = false;
  StateDir dir_{{}};
  Run run_;
  std::tuple<ino_t, time_t, long> version_;  // of the run's file
  std::optional<Sampler> sampler_;
  std::optional<Broker> broker_;  // for an elastic job
  CpuSet affinity_;
  Record::Cpu cpu_so_far_;
  Nanos next_tick_ = Nanos::max();
  Every live_{10s};
  Every reports_{30s};
  Every checkpoints_{60s};
  Every looks_{5s};
  Every complaints_{1h};
};

// Forks a supervisor that has no other source of events.
[[nodiscard]] Process startSupervisor(const StateDir& dir, const Run& run, Watching watching);

// Gives the run a new supervisor, if its own has died and its job has not.
void replaceSupervisor(const StateDir& dir, std::string_view key);

}  // namespace runslot
