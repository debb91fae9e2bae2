#pragma once

#include "core/store/state_dir.h"
#include "core/usage/gpu_activity.h"

namespace runslot {

// Follows a job's GPUs through a process of its own, so that a driver that hangs or crashes costs
// only these figures.
class GpuReader {
 public:
  GpuReader(const StateDir& dir, const Run& run);
  GpuReader(const GpuReader&) = delete;
  GpuReader& operator=(const GpuReader&) = delete;
  ~GpuReader();

  // What the process has read meanwhile.
  [[nodiscard]] std::vector<GpuSample> collect(const Run& run);

 private:
  UniqueFd socket_;
  Process reader_;
  std::string unread_;  // the start of a line
};

}  // namespace runslot
