#pragma once

#include "core/kernel/oom_watch.h"
#include "core/supervisor/energy_gauge.h"
#include "core/supervisor/gpu_watch.h"
#include "core/supervisor/survey.h"
#include "core/usage/record.h"

namespace runslot {

enum class Watching {
  from_the_start,
  as_a_replacement,  // it has missed samples, and so reports none
};

// Measures what the kernel keeps no total of, or none that outlasts the job's leaf.
class Gauges {
 public:
  Gauges(const StateDir& dir, const Run& run, Watching watching);

  // Readable when the kernel is about to kill for want of memory, where that has to be caught.
  [[nodiscard]] int oomFd() const { return oom_ ? oom_->fd() : -1; }
  void countOomKills();
  void restartCounters();

  [[nodiscard]] Nanos untilNextReading(const Run& run) const;
  // Takes the readings that are due.
  void read(const Run& run, Nanos time);
  // Takes the last ones, for a job whose processes ended at that time.
  void readLast(const Run& run, Nanos time);

  [[nodiscard]] bool hasSampled() const { return samples_ > 0; }
  [[nodiscard]] bool hasAllSamples() const { return sampler_.has_value(); }
  [[nodiscard]] Watched addedTo(Watched watched, const Run& run) const;

  void readThrottling(const Run& run);

 private:
  void sample(const Run& run, Nanos time, bool exited);
  void readDevices(const Run& run, Nanos time);
  void takeSurvey(const Run& run, Nanos patience);

  std::optional<Sampler> sampler_;
  std::int64_t samples_ = 0;
  std::optional<Nanos> sampled_cpu_;
  MemoryMeter memory_;
  DemandMeter demand_;
  Surveyor surveyor_;
  std::optional<GpuWatch> gpus_;
  std::optional<EnergyGauge> energy_;
  Nanos wall_{};  // at the last reading
  std::optional<Nanos> throttled_;
  std::optional<CgroupCounters> counters_;
  std::optional<OomWatch> oom_;
};

}  // namespace runslot
