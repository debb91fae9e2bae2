#pragma once

#include "core/kernel/envelope.h"

namespace runslot {

// Memory that the kernel cannot drop: anonymous, shared and in tmpfs. Above the cgroup that holds
// the processes, the kernel's figure can be two seconds old.
[[nodiscard]] std::optional<std::uint64_t> readHeldBytes(const Cgroup& innermost);

// A job's memory at one moment, in bytes.
struct MemorySample {
  std::uint64_t held = 0;
  std::uint64_t charged = 0;          // with the page cache and the kernel's own
  std::optional<std::uint64_t> peak;  // the highest charge so far
  std::optional<std::uint64_t> swapped;
  std::optional<std::uint64_t> swap_peak;  // only cgroup v2 has it, from Linux 6.5
  std::uint64_t kernel = 0;                // what the kernel keeps for it and cannot drop
  std::uint64_t mapped = 0;                // of its page cache
  std::uint64_t dirty = 0;                 // likewise; not on the disk yet

  // These only grow. They are absent once the job's own cgroup is gone.
  struct Events {
    std::uint64_t faulted = 0;    // the most that its page faults can have allocated
    std::uint64_t reclaimed = 0;  // only cgroup v2 counts it
    std::uint64_t refaulted = 0;  // read back after it was reclaimed
  };
  std::optional<Events> events;
};

// Nothing without a memory controller.
[[nodiscard]] std::optional<MemorySample> readMemory(const Envelope& envelope);

}  // namespace runslot
