#include "core/kernel/memory.h"

#include "core/base/files.h"
#include "core/kernel/totals.h"

namespace runslot {
namespace {

using Text = std::optional<std::string>;

std::optional<MemoryStat> memoryStatIn(const Text& text, bool v2) {
  if (!text) return std::nullopt;
  // By its name on v2, and on v1 where that differs.
  const auto stat = [&](const char* name, const char* on_v1 = nullptr) {
    return countAfter(text, v2 ? name : fmt::format("total_{}", on_v1 != nullptr ? on_v1 : name))
        .value_or(0);
  };
  return MemoryStat{
      .anon = stat("anon", "rss"),
      .shmem = stat("shmem"),
      .file_mapped = stat("file_mapped", "mapped_file"),
      .file_dirty = stat("file_dirty", "dirty"),
      .file_writeback = stat("file_writeback", "writeback"),
      .kernel = stat("slab_unreclaimable") + stat("kernel_stack") + stat("pagetables") +
                stat("sock") + stat("percpu"),
      .pgfault = stat("pgfault"),
      .pgmajfault = stat("pgmajfault"),
      .pgsteal = stat("pgsteal"),
      .workingset_refault = stat("workingset_refault_anon") + stat("workingset_refault_file"),
      .thp_fault_alloc = stat("thp_fault_alloc")};
}

}  // namespace

std::optional<std::uint64_t> readHeldBytes(const Cgroup& innermost) {
  const auto stat = memoryStatIn(innermost.read("memory", "memory.stat"), innermost.v2);
  return stat ? std::optional(stat->held()) : std::nullopt;
}

std::optional<MemoryReading> readMemory(const Envelope& envelope) {
  const Cgroup& cgroup = envelope.cgroup;
  // The peak comes first, or it could have page cache that the other figures have not.
  MemoryReading reading{.page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE)),
                        .peak = readMemoryPeak(cgroup)};
  const auto readCharged = [&] {
    return cgroup.readCount("memory", cgroup.v2 ? "memory.current" : "memory.usage_in_bytes");
  };
  // The job runs on between the readings. What it takes or frees meanwhile would be in the charge
  // and not in the statistics, and so would look like page cache.
  const auto before = readCharged();
  const Text stat = envelope.innermost().read("memory", "memory.stat");
  const auto charged = std::min(before, readCharged());
  if (!charged) return std::nullopt;
  reading.charged = *charged;
  reading.stat = memoryStatIn(stat, cgroup.v2);
  if (cgroup.v2) {
    reading.swapped = cgroup.readCount("memory", "memory.swap.current");
    reading.swap_peak = cgroup.readCount("memory", "memory.swap.peak");
  } else if (reading.stat) {
    reading.swapped = countAfter(stat, "total_swap");
    reading.stat->thp_fault_alloc =
        countAfter(readIfPresent("/proc/vmstat"), "thp_fault_alloc").value_or(0);
  }
  return reading;
}

RUNSLOT_JSON_DEFINE(MemoryStat, anon, shmem, file_mapped, file_dirty, file_writeback, kernel,
                    pgfault, pgmajfault, pgsteal, workingset_refault, thp_fault_alloc);
RUNSLOT_JSON_DEFINE(MemoryReading, page, charged, peak, swapped, swap_peak, stat);

}  // namespace runslot
