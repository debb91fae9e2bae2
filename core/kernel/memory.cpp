#include "core/kernel/memory.h"

#include "core/base/files.h"
#include "core/kernel/totals.h"

namespace runslot {
namespace {

// The file memory.stat.
class MemoryStat {
 public:
  explicit MemoryStat(const Cgroup& cgroup)
      : v2_(cgroup.v2), text_(cgroup.read("memory", "memory.stat")) {}

  [[nodiscard]] bool exists() const { return text_.has_value(); }
  // By its name on v2, and on v1 where that differs.
  [[nodiscard]] std::optional<std::uint64_t> find(const char* name,
                                                  const char* on_v1 = nullptr) const {
    return countAfter(text_, v2_ ? name : fmt::format("total_{}", on_v1 != nullptr ? on_v1 : name));
  }
  std::uint64_t operator()(const char* name, const char* on_v1 = nullptr) const {
    return find(name, on_v1).value_or(0);
  }
  [[nodiscard]] std::uint64_t held() const { return (*this)("anon", "rss") + (*this)("shmem"); }

 private:
  bool v2_;
  std::optional<std::string> text_;
};

MemorySample::Events eventsIn(const MemoryStat& stat, bool v2) {
  const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  const std::uint64_t huge_page = page * (page / sizeof(void*));
  // cgroup v1 does not count huge pages, so there the whole node's count is the bound.
  const std::uint64_t huge_faults =
      v2 ? stat("thp_fault_alloc")
         : countAfter(readIfPresent("/proc/vmstat"), "thp_fault_alloc").value_or(0);
  const std::uint64_t refaults = stat("workingset_refault_anon") + stat("workingset_refault_file");
  return {stat("pgfault") * page + huge_faults * huge_page, stat("pgsteal") * page,
          std::max(refaults, stat("pgmajfault")) * page};
}

}  // namespace

std::optional<std::uint64_t> readHeldBytes(const Cgroup& innermost) {
  const MemoryStat stat(innermost);
  return stat.exists() ? std::optional(stat.held()) : std::nullopt;
}

std::optional<MemorySample> readMemory(const Envelope& envelope) {
  const Cgroup& cgroup = envelope.cgroup;
  // The peak comes first, or it could have page cache that the other figures have not.
  MemorySample sample{.peak = readMemoryPeak(cgroup)};
  const MemoryStat stat(envelope.innermost());
  const auto charged =
      cgroup.readCount("memory", cgroup.v2 ? "memory.current" : "memory.usage_in_bytes");
  if (!charged) return std::nullopt;
  sample.charged = *charged;
  sample.swapped =
      cgroup.v2 ? cgroup.readCount("memory", "memory.swap.current") : stat.find("swap");
  if (cgroup.v2) sample.swap_peak = cgroup.readCount("memory", "memory.swap.peak");
  if (!stat.exists()) return sample;
  sample.held = stat.held();
  sample.kernel = stat("slab_unreclaimable") + stat("kernel_stack") + stat("pagetables") +
                  stat("sock") + stat("percpu");
  sample.mapped = stat("file_mapped", "mapped_file");
  sample.dirty = stat("file_dirty", "dirty") + stat("file_writeback", "writeback");
  sample.events = eventsIn(stat, cgroup.v2);
  return sample;
}

}  // namespace runslot
