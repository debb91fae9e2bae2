#pragma once

#include "core/base/json.h"

namespace runslot {

// What NVML says of one GPU. The answer of a call that failed is absent.
struct NvmlReading {
  // One process's average since the reading before, in per cent.
  struct Utilization {
    pid_t pid = 0;
    unsigned cores = 0, encoder = 0, decoder = 0;
  };
  struct Memory {
    pid_t pid = 0;
    std::optional<std::uint64_t> bytes;
  };

  bool mig = false;
  std::optional<std::vector<Utilization>> utilization;
  std::optional<unsigned> device_percent;  // of the whole GPU, over the last second or less
  std::optional<std::vector<Memory>> compute, graphics;  // a process can be in both lists
  std::optional<std::uint64_t> millijoules;              // since the driver was loaded
};
RUNSLOT_JSON_DECLARE(NvmlReading);

// A GPU that NVIDIA's management library knows. Any call can block for ever, or crash.
class NvmlGpu {
 public:
  // By its PCI address. Nothing if the library or its driver is missing, or the GPU is another
  // maker's.
  [[nodiscard]] static std::optional<NvmlGpu> open(const std::string& address);

  // Releases every GPU, so that it can be reset. No NvmlGpu may be used after that.
  static void closeAll();

  [[nodiscard]] NvmlReading read();

 private:
  explicit NvmlGpu(void* device) : device_(device) {}

  void* device_;
  Nanos asked_since_epoch_ = now().since_epoch;
};

}  // namespace runslot
