#pragma once

#include <set>

#include "core/kernel/gpu_reading.h"

namespace runslot {

// A GPU that NVIDIA's management library knows. Any call can block for ever, or crash.
class NvmlGpu {
 public:
  // By its PCI address. Nothing if the library or its driver is missing, or the GPU is another
  // maker's.
  [[nodiscard]] static std::optional<NvmlGpu> open(const std::string& address);

  // `own` has the job's processes.
  [[nodiscard]] GpuReading read(const std::set<pid_t>& own);

 private:
  explicit NvmlGpu(void* device) : device_(device) {}
  void addBusyTime(GpuReading& reading, const std::set<pid_t>& own);
  [[nodiscard]] std::optional<std::uint64_t> memoryOf(const std::set<pid_t>& own) const;

  void* device_;
  Nanos asked_since_epoch_ = now().since_epoch;
  std::optional<double> joules_;
};

}  // namespace runslot
