#pragma once

#include "core/kernel/memory.h"
#include "core/kernel/totals.h"
#include "core/model/record.h"
#include "core/usage/file_use.h"

// How much memory a job needs. docs/advice.md explains the method.
namespace runslot {

// What one reading says of a job's memory, in bytes.
struct MemoryState {
  std::uint64_t held = 0;
  std::uint64_t charged = 0;
  Record::Count peak, swapped, swap_peak;
  std::uint64_t shmem = 0;   // a part of what it holds
  std::uint64_t kernel = 0;  // what the kernel keeps for it and cannot drop
  std::uint64_t mapped = 0;  // of its page cache
  std::uint64_t dirty = 0;   // likewise; not on the disk yet

  // These only grow. They are absent once the job's own cgroup is gone.
  struct Events {
    std::uint64_t faulted = 0;    // the most that its page faults can have allocated
    std::uint64_t refaulted = 0;  // read back after it was reclaimed
  };
  std::optional<Events> events;
};

[[nodiscard]] MemoryState memoryStateOf(const MemoryReading& reading);

// What the samples tell, in bytes.
struct MemoryUse {
  Record::Count peak_anon;
  Record::Count peak_swap;
  std::uint64_t least_held = 0;  // it has surely held this at once, in memory or in swap
  std::uint64_t most_held = 0;   // and at no time more than this, even between two samples
  std::uint64_t most_used = 0;   // that, or what it held and used of files at one sample
  std::uint64_t dirty = 0;       // what it had written ahead of the disk, if it writes fast
  double stalled_seconds = 0;    // while it read back what its limit had pushed out
  std::optional<HeapRuntime> runtime;
  std::uint64_t heap = 0;  // what that runtime held
};

class MemoryMeter {
 public:
  // For counts of events that do not begin at zero. The job has not started yet.
  void begin(const MemoryState& sample) {
    last_ = {.held = sample.held, .charged = sample.held, .events = sample.events};
  }
  // `active` and `cpu` count from the job's start.
  void add(Nanos active, const CpuTimes& cpu, const MemoryState& sample, Record::Count limit);
  // As it was at the latest sample.
  void add(const Processes& processes, Record::Count mapped);

  [[nodiscard]] std::optional<MemoryUse> use() const;

 private:
  void trackHeld(const MemoryState& sample);
  void trackUse();
  void trackStalls(double length, const CpuTimes& cpu, const MemoryState& sample);
  [[nodiscard]] bool isNearLimit(std::uint64_t bytes) const;

  Record::Count limit_;
  bool has_sampled_ = false;
  Nanos active_{};
  CpuTimes cpu_;
  MemoryState last_{.events = MemoryState::Events{}};
  MemoryUse use_;

  // The highest of each.
  std::uint64_t cache_ = 0;
  std::uint64_t mapped_ = 0;
  std::uint64_t dirty_ = 0;
  std::uint64_t unseen_ = 0;   // of the kernel's peak, what no sample saw as page cache
  std::uint64_t in_use_ = 0;   // held and mapped, at one sample
  std::uint64_t writing_ = 0;  // held, mapped and dirty, at one sample

  std::uint64_t dirtied_ = 0;  // the sum of all rises of its dirty pages
  FileMeter files_;
  double heap_share_ = 0;  // of all that the processes held, when the heap was largest
};

// Fills in all that follows from the samples: the need, the efficiency and the verdict.
[[nodiscard]] Record::Memory judged(Record::Memory memory, const std::optional<MemoryUse>& use,
                                    const Record::Figure& active_seconds, bool on_v2 = false);

// A round request with room above this need.
[[nodiscard]] std::uint64_t requestAbove(std::uint64_t needed_bytes);
[[nodiscard]] std::uint64_t roundRequest(std::uint64_t bytes);

}  // namespace runslot
