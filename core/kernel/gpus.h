#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/json.h"

namespace runslot {

// The most descriptors of a job that one reading of its GPUs looks at, since a job chooses how many
// it has.
inline constexpr std::size_t kMostDescriptorsRead = 4096;

struct Gpu {
  std::string address;  // on the PCI bus, such as "0000:3b:00.0"
  std::string name;     // "GPU 0" as nvidia-smi counts them, or else its render node
  std::optional<int> numa_node;
  CpuSet cpus;  // of that node

  // What else a job may call it. These are not stored.
  Strings device_files;  // "renderD128", "card0", "nvidia0"
  std::optional<int> nvidia_index;
  std::optional<int> amd_index;  // as ROCm counts them, for HIP and OpenCL
  std::string uuid;
  bool has_mig_instances = false;
};
RUNSLOT_JSON_DECLARE(Gpu);

// NVIDIA's GPUs, and all that have a DRM render node, in the order of their addresses. It asks no
// driver, and takes two system calls on a node that has none. Tests give another `root`.
[[nodiscard]] std::vector<Gpu> listGpus(const Path& root = "/");

// Adds the UUIDs and device files of NVIDIA's GPUs. Asking their driver wakes a sleeping GPU.
void askNvidiaDriver(std::vector<Gpu>& gpus, const Path& root = "/");

// The name of a character device, if it is a GPU's.
[[nodiscard]] std::optional<std::string> gpuDeviceFile(std::int64_t major, std::int64_t minor);

// The GPU device files that the processes have open. Gives nullopt if they have too many
// descriptors to look at.
[[nodiscard]] std::optional<std::set<std::string>> openGpuFiles(const std::set<pid_t>& pids);

}  // namespace runslot
