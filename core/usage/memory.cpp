#include "core/usage/memory.h"

#include "core/usage/figure.h"

namespace runslot {
namespace {

constexpr std::uint64_t kMebibyte = 1 << 20;
constexpr std::uint64_t kAnyMemory = std::uint64_t{1} << 50;
// Some versions of HTCondor set memory.high to 90% of the limit.
constexpr double kNearLimit = 0.85;
constexpr double kTight = 0.9;

// In bytes a second.
constexpr double kFastWriting = 20e6;  // a disk may not keep up with more
constexpr double kThrashing = 200e3;

// cgroup v2 slows a writer down once about a fifth of its memory is dirty (vm.dirty_ratio).
constexpr std::uint64_t kMemoryPerDirtyByte = 5;

std::uint64_t cacheIn(const MemoryState& sample) { return less(sample.charged, sample.held); }

// A job whose own limit was never near has lost the process to a limit that it set itself, as a
// pilot does for a payload, or to a shortage on the whole node.
bool ranOut(const Record::Memory& memory, const std::optional<MemoryUse>& use) {
  const auto share = quotient(use ? use->most_held : memory.peak_bytes,
                              memory.limit_bytes ? memory.limit_bytes : memory.requested_bytes);
  return memory.oom_kills > 0U && (!share || share >= kNearLimit);
}

// The limit under which a runtime lets its heap grow to this size. Java takes a quarter, or half
// up to 126M (MaxRAMPercentage and MinRAMPercentage). Node takes half, and at least 256M.
std::uint64_t limitForHeap(const MemoryUse& use) {
  if (use.runtime == HeapRuntime::java) return use.heap * (use.heap > 126 * kMebibyte ? 4 : 2);
  return use.heap * (use.heap > 256 * kMebibyte ? 2 : 1);
}

void addNeed(Record::Memory& memory, const MemoryUse& use, bool stalled, bool on_v2) {
  const auto fills = [&](std::uint64_t bytes) {
    return quotient(bytes, memory.requested_bytes) >= kTight;
  };
  const std::uint64_t writing = use.dirty * (on_v2 ? kMemoryPerDirtyByte : 1);
  const std::uint64_t pages = std::max(use.most_used, use.least_held + writing);
  if (limitForHeap(use) > pages) memory.sized_by = use.runtime;
  if (fills(use.least_held)) {
    memory.needed_bytes = use.least_held;  // it got no more page cache than fitted beside that
  } else if (stalled) {
    memory.need_unknown = NeedUnknown::stalled;
  } else if (const std::uint64_t most = std::max(pages, limitForHeap(use)); fills(most)) {
    // It ran well, so a bound that reaches its request is no ground to ask for more.
    memory.need_unknown = memory.sized_by ? NeedUnknown::heap : NeedUnknown::cache;
  } else {
    memory.needed_bytes = most;
  }
}

}  // namespace

MemoryState memoryStateOf(const MemoryReading& reading) {
  MemoryState state{.charged = reading.charged,
                    .peak = reading.peak,
                    .swapped = reading.swapped,
                    .swap_peak = reading.swap_peak};
  if (!reading.stat) return state;
  const MemoryStat& stat = *reading.stat;
  state.held = stat.held();
  state.shmem = stat.shmem;
  state.kernel = stat.kernel;
  state.mapped = stat.file_mapped;
  state.dirty = stat.file_dirty + stat.file_writeback;
  const std::uint64_t page = reading.page;
  const std::uint64_t huge_page = page * (page / sizeof(std::uint64_t));
  state.events = {stat.pgfault * page + stat.thp_fault_alloc * huge_page,
                  std::max(stat.workingset_refault, stat.pgmajfault) * page};
  return state;
}

void MemoryMeter::add(Nanos active, const CpuTimes& cpu, const MemoryState& sample,
                      Record::Count limit) {
  const double length = toSeconds(active - active_);
  limit_ = limit;
  trackHeld(sample);
  trackStalls(length, cpu, sample);
  raiseTo(cache_, cacheIn(sample));
  raiseTo(mapped_, std::min(sample.mapped, cacheIn(sample)));
  raiseTo(dirty_, sample.dirty);
  dirtied_ += less(sample.dirty, last_.dirty);
  has_sampled_ = true;
  active_ = active;
  cpu_ = cpu;
  last_ = sample;
  trackUse();
}

// The parts peak at different moments, so the sum of their peaks would be too much.
void MemoryMeter::trackUse() {
  const std::uint64_t mapped = std::max(std::min(last_.mapped, cacheIn(last_)), files_.mapped());
  const std::uint64_t in_use = last_.held + last_.swapped.value_or(0) + last_.kernel + mapped;
  raiseTo(in_use_, in_use);
  raiseTo(writing_, in_use + last_.dirty);
}

// The kernel keeps an exact peak only with the page cache, and a sample can miss the peak without.
void MemoryMeter::trackHeld(const MemoryState& sample) {
  const std::uint64_t swapped = sample.swapped.value_or(0);
  use_.peak_swap = std::max({use_.peak_swap, sample.swapped, sample.swap_peak});
  if (sample.held > 0) use_.peak_anon = std::max(use_.peak_anon, Record::Count(sample.held));
  // A process gets no memory without a page fault.
  const std::uint64_t reach = sample.events && last_.events
                                  ? last_.held + last_.swapped.value_or(0) +
                                        less(sample.events->faulted, last_.events->faulted)
                                  : kAnyMemory;
  if (sample.peak > last_.peak) {
    const std::uint64_t unseen = less(*sample.peak, std::max(cacheIn(sample), cacheIn(last_)));
    raiseTo(unseen_, unseen);
    use_.peak_anon = std::max(use_.peak_anon.value_or(0), std::min(unseen, reach));
  }
  raiseTo(use_.least_held, std::max({sample.held + swapped, use_.peak_anon.value_or(0),
                                     use_.peak_swap.value_or(0)}));

  // Below the limit the cache stays where it is, and so the rest had no more room than it left.
  const std::uint64_t highest = sample.peak.value_or(limit_.value_or(kAnyMemory));
  const std::uint64_t stayed = isNearLimit(highest) ? 0 : std::min(cacheIn(sample), cacheIn(last_));
  const std::uint64_t room =
      less(highest, less(stayed, sample.kernel)) + use_.peak_swap.value_or(0);
  raiseTo(use_.most_held, std::max(std::min(room, reach + sample.kernel), use_.least_held));
}

// Without pressure files, all but the user time counts while the job is thrashing.
void MemoryMeter::trackStalls(double length, const CpuTimes& cpu, const MemoryState& sample) {
  if (!sample.events || !last_.events || !isNearLimit(sample.peak.value_or(sample.charged))) return;
  const auto refaulted =
      static_cast<double>(less(sample.events->refaulted, last_.events->refaulted));
  if (length <= 0 || refaulted < kThrashing * length) return;
  const double user = toSeconds(cpu.user - cpu_.user);
  const double all = std::max(length, user + toSeconds(cpu.system - cpu_.system));
  use_.stalled_seconds += length * (1 - user / all);
}

bool MemoryMeter::isNearLimit(std::uint64_t bytes) const {
  return quotient(bytes, limit_) >= kNearLimit;
}

void MemoryMeter::add(const Processes& processes, Record::Count mapped) {
  files_.add(processes, mapped, last_.shmem);
  trackUse();
  std::uint64_t all = 0;
  for (const ProcessFiles& process : processes) all += process.rss_anon;
  for (const ProcessFiles& process : processes) {
    if (!process.runtime || process.rss_anon <= use_.heap) continue;
    use_.runtime = process.runtime;
    use_.heap = process.rss_anon;
    heap_share_ = quotient(process.rss_anon, all).value_or(0);
  }
}

std::optional<MemoryUse> MemoryMeter::use() const {
  if (!has_sampled_) return std::nullopt;
  MemoryUse use = use_;
  // A file in tmpfs takes memory without a page fault, and without a disk.
  raiseTo(use.most_held, less(unseen_, files_.transferred()));
  const bool writes_fast = static_cast<double>(dirtied_) > kFastWriting * toSeconds(active_);
  if (writes_fast) use.dirty = dirty_;
  // A peak that no sample saw was brief, and the kernel can drop clean pages for so long.
  use.most_used = std::max(
      {use.most_held, in_use_ + files_.reread(less(cache_, mapped_)), writes_fast ? writing_ : 0});
  // The heap may have grown after the last look at it.
  raiseTo(use.heap, static_cast<std::uint64_t>(heap_share_ * static_cast<double>(use.least_held)));
  return use;
}

Record::Memory judged(Record::Memory memory, const std::optional<MemoryUse>& use,
                      const Figure& active_seconds, bool on_v2) {
  if (use) {
    memory.peak_anon_bytes = use->peak_anon;
    memory.peak_swap_bytes = use->peak_swap;
    memory.waiting_seconds = std::max(memory.waiting_seconds, rounded(use->stalled_seconds, 1e3));
  }
  const bool ran_out = ranOut(memory, use);
  // The kernel drops the page cache before it kills, so a job at its limit had no more of it.
  if (ran_out && (quotient(memory.peak_bytes, memory.limit_bytes) >= 0.98 || !memory.peak_bytes))
    memory.peak_anon_bytes = memory.peak_bytes;

  const bool stalled = use && quotient(use->stalled_seconds, active_seconds) >= kLeastLoss;
  if (memory.oom_kills > 0U || !use) {
    memory.need_unknown = memory.oom_kills > 0U ? NeedUnknown::killed : NeedUnknown::unsampled;
  } else {
    addNeed(memory, *use, stalled, on_v2);
  }
  memory.efficiency = rounded(quotient(memory.needed_bytes, memory.requested_bytes));
  if (ran_out) {
    memory.verdict = MemoryVerdict::oom;
  } else if (memory.efficiency >= kTight || stalled) {
    memory.verdict = MemoryVerdict::tight;
  } else if (memory.efficiency && memory.efficiency < 0.5 &&
             quotient(requestAbove(*memory.needed_bytes), memory.requested_bytes) <= 0.75) {
    memory.verdict = MemoryVerdict::wasteful;
  } else if (memory.requested_bytes && (use || memory.oom_kills > 0U)) {
    memory.verdict = MemoryVerdict::fits;
  }
  return memory;
}

std::uint64_t requestAbove(std::uint64_t needed_bytes) {
  return roundRequest(std::max(needed_bytes + needed_bytes / 4, 50 * kMebibyte));
}

std::uint64_t roundRequest(std::uint64_t bytes) {
  const std::uint64_t step = kMebibyte * (bytes <= 200 * kMebibyte    ? 10
                                          : bytes <= 1000 * kMebibyte ? 50
                                          : bytes <= 4000 * kMebibyte ? 100
                                                                      : 1024);
  return (bytes + step - 1) / step * step;
}

}  // namespace runslot
