#pragma once

#include <set>

#include "core/kernel/gpu_reading.h"

namespace runslot {

// A GPU whose driver gives each client's use in /proc/PID/fdinfo, as the kernel's
// Documentation/gpu/drm-usage-stats.rst describes. Tests give another `root`.
class DrmGpu {
 public:
  explicit DrmGpu(std::string address, Path root = "/");

  // `own` has the job's processes, and `seconds` have passed since the reading before.
  [[nodiscard]] GpuReading read(const std::set<pid_t>& own, double seconds);

 private:
  using Client = std::map<std::string, std::string, std::less<>>;  // the keys of its fdinfo
  using Clients = std::map<std::string, Client>;                   // by their ids

  [[nodiscard]] Clients clientsOf(const std::set<pid_t>& own);
  [[nodiscard]] std::optional<double> joulesIn(double seconds);

  std::string address_;
  Path root_;
  bool reports_ = false;
  bool bypassed_ = false;  // ROCm's work goes through /dev/kfd, and is in no client's time
  Clients clients_;
  std::optional<double> joules_;
};

}  // namespace runslot
