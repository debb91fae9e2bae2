#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "core/base/clock.h"

namespace runslot {

// The times count from the job's start.
struct CpuSample {
  Nanos wall{};
  Nanos active{};
  Nanos cpu{};
  double granted_cpus = 0;
};

// Cores in use during each step of wall time; the last step may be shorter.
struct Timeline {
  Nanos step{};
  std::vector<double> cores;
};

// Keeps the peak and the timeline of a job of any length in bounded memory.
class CpuMeter {
 public:
  static constexpr std::size_t kLongestTimeline = 240;

  CpuMeter(Nanos period, Nanos peak_window) : window_(peak_window), step_(period) {}

  void add(const CpuSample& sample);

  // Cores over the busiest window of active time; nothing until one whole window has passed.
  [[nodiscard]] std::optional<double> peak() const { return peak_; }
  [[nodiscard]] Timeline timeline() const;
  // CPU time beyond the grant, sample by sample.
  [[nodiscard]] Nanos borrowed() const { return borrowed_; }

 private:
  void trackPeak(const CpuSample& sample);
  void trackTimeline(const CpuSample& sample);

  Nanos window_;
  std::deque<CpuSample> recent_{CpuSample{}};  // reaches one window back
  std::optional<double> peak_;

  Nanos step_;
  std::vector<Nanos> marks_{Nanos{}};  // the CPU total at each multiple of the step
  CpuSample last_;
  Nanos borrowed_{};
};

}  // namespace runslot
