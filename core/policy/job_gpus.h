#pragma once

#include "core/kernel/gpus.h"

// Which of the node's GPUs a job has. Its names for them are only hints, and so are never refused.
namespace runslot {

// The names in a list such as that of NVIDIA_VISIBLE_DEVICES, cut to a sensible size and number.
[[nodiscard]] Strings gpuNamesIn(std::string_view list);

// Whether only NVIDIA's driver can tell which GPU this is.
[[nodiscard]] bool isNvidiaName(std::string_view name);

struct GpuMatch {
  std::vector<Gpu> gpus;
  Strings problems;         // why a name gives no CPUs to prefer
  std::vector<Gpu> usable;  // also set for a job that has every GPU, and so prefers none
  bool sees_all = false;  // only its use can tell which are its own, as for a privileged container

  // The first few problems, if there are any.
  [[nodiscard]] std::optional<std::string> note() const;
};

// A name is a device's file or path, a PCI address, one of NVIDIA's indexes, UUIDs, short UUIDs and
// MIG devices, one of HTCondor's "CUDA0", "OCL0" and "GPU0", or any of these as a CDI name.
[[nodiscard]] GpuMatch matchGpus(const Strings& names, const std::vector<Gpu>& on_node);

}  // namespace runslot
