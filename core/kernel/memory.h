#pragma once

#include "core/kernel/envelope.h"

namespace runslot {

// From the file memory.stat. What a kernel does not have is zero.
struct MemoryStat {
  // In bytes.
  std::uint64_t anon = 0;
  std::uint64_t shmem = 0;
  std::uint64_t file_mapped = 0;
  std::uint64_t file_dirty = 0;
  std::uint64_t file_writeback = 0;
  std::uint64_t kernel = 0;  // unreclaimable slab, stacks, page tables, sockets and per-CPU data

  // Counts, which only grow.
  std::uint64_t pgfault = 0;
  std::uint64_t pgmajfault = 0;
  std::uint64_t pgsteal = 0;
  std::uint64_t workingset_refault = 0;
  std::uint64_t thp_fault_alloc = 0;  // cgroup v1 has none, and there it is the whole node's

  // Memory that the kernel cannot drop: anonymous, shared and in tmpfs.
  [[nodiscard]] std::uint64_t held() const { return anon + shmem; }
};
RUNSLOT_JSON_DECLARE(MemoryStat);

// A job's memory at one moment, in bytes.
struct MemoryReading {
  std::uint64_t page = 0;             // the size of one
  std::uint64_t charged = 0;          // with the page cache and the kernel's own
  std::optional<std::uint64_t> peak;  // the highest charge so far
  std::optional<std::uint64_t> swapped;
  std::optional<std::uint64_t> swap_peak;  // only cgroup v2 has it, from Linux 6.5
  std::optional<MemoryStat> stat;          // absent once the job's own cgroup is gone
};
RUNSLOT_JSON_DECLARE(MemoryReading);

// Nothing without a memory controller.
[[nodiscard]] std::optional<MemoryReading> readMemory(const Envelope& envelope);

// MemoryStat::held(). Above the cgroup that holds the processes, it can be two seconds old.
[[nodiscard]] std::optional<std::uint64_t> readHeldBytes(const Cgroup& innermost);

}  // namespace runslot
