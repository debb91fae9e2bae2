#pragma once

#include "core/store/state_dir.h"
#include "core/usage/gpu_use.h"

namespace runslot {

// Follows a job's GPUs through a process of its own, so that a driver that hangs or crashes costs
// only these figures.
class GpuWatch {
 public:
  GpuWatch(const StateDir& dir, const Run& run);
  GpuWatch(const GpuWatch&) = delete;
  GpuWatch& operator=(const GpuWatch&) = delete;
  ~GpuWatch();

  // Takes what the process has read meanwhile. That counts if the run is active, and had started.
  void collect(const Run& run);
  [[nodiscard]] const std::vector<GpuMeter>& meters() const { return meters_; }

 private:
  UniqueFd socket_;
  Process reader_;
  std::vector<GpuMeter> meters_;  // in the order of the run's watched GPUs
};

}  // namespace runslot
