#include "core/usage/memory.h"

#include "core/usage/figure.h"

namespace runslot {
namespace {

constexpr std::uint64_t kMebibyte = 1 << 20;
// Some versions of HTCondor set memory.high to 90% of the limit.
constexpr double kNearLimit = 0.85;
constexpr double kTight = 0.9;

// In bytes a second.
constexpr double kFastWriting = 20e6;       // a disk may not keep up with more
constexpr double kFastestReading = 2e9;     // from the page cache, for each second of system time
constexpr double kHarmlessRereading = 3e6;  // a few per cent of what a disk delivers
constexpr double kThrashing = 200e3;

// Of its page cache. To fetch less than this again adds under a tenth to a job's work on the disk.
constexpr double kHarmlessShareReread = 0.1;

// cgroup v2 slows a writer down once about a fifth of its memory is dirty (vm.dirty_ratio).
constexpr std::uint64_t kMemoryPerDirtyByte = 5;

std::uint64_t less(std::uint64_t whole, std::uint64_t part) {
  return whole - std::min(whole, part);
}

void raiseTo(std::uint64_t& highest, std::uint64_t bytes) { highest = std::max(highest, bytes); }

std::uint64_t cacheIn(const MemoryState& sample) { return less(sample.charged, sample.held); }

// A job whose own limit was never near has lost the process to a limit that it set itself, as a
// pilot does for a payload, or to a shortage on the whole node.
bool ranOut(const Record::Memory& memory, const std::optional<MemoryUse>& use) {
  const auto share = quotient(use ? use->most_held : memory.peak_bytes,
                              memory.limit_bytes ? memory.limit_bytes : memory.requested_bytes);
  return memory.oom_kills > 0U && (!share || share >= kNearLimit);
}

std::optional<NeedUnknown> whyUnknown(const Record::Memory& memory,
                                      const std::optional<MemoryUse>& use, bool stalled) {
  if (memory.oom_kills > 0U) return NeedUnknown::killed;
  if (!use) return NeedUnknown::unsampled;
  if (quotient(use->least_held, memory.requested_bytes) >= kTight) return std::nullopt;
  if (stalled) return NeedUnknown::stalled;
  // The bound is high, and that is no ground to ask for more.
  if (quotient(use->most_needed, memory.requested_bytes) >= kTight) return NeedUnknown::cache;
  return std::nullopt;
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
  state.kernel = stat.kernel;
  state.mapped = stat.file_mapped;
  state.dirty = stat.file_dirty + stat.file_writeback;
  const std::uint64_t page = reading.page;
  const std::uint64_t huge_page = page * (page / sizeof(std::uint64_t));
  state.events = {stat.pgfault * page + stat.thp_fault_alloc * huge_page, stat.pgsteal * page,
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
  if (static_cast<double>(less(sample.dirty, last_.dirty)) > kFastWriting * std::max(length, 1.0))
    raiseTo(dirty_, sample.dirty);
  has_sampled_ = true;
  active_ = active;
  cpu_ = cpu;
  last_ = sample;
}

// The kernel keeps an exact peak only with the page cache, and a sample can miss the peak without.
void MemoryMeter::trackHeld(const MemoryState& sample) {
  const std::uint64_t swapped = sample.swapped.value_or(0);
  use_.peak_swap = std::max({use_.peak_swap, sample.swapped, sample.swap_peak});
  if (sample.held > 0) use_.peak_anon = std::max(use_.peak_anon, Record::Count(sample.held));
  // If the kernel's peak has risen, all of it counts but the cache that either sample saw.
  if (sample.peak > last_.peak) {
    use_.peak_anon = std::max(use_.peak_anon.value_or(0),
                              less(*sample.peak, std::max(cacheIn(sample), cacheIn(last_))));
  }
  raiseTo(use_.least_held, std::max({sample.held + swapped, use_.peak_anon.value_or(0),
                                     use_.peak_swap.value_or(0)}));

  // Below the limit the cache stays where it is, and so the rest had no more room than it left.
  const std::uint64_t highest = sample.peak.value_or(limit_.value_or(std::uint64_t{1} << 50));
  const std::uint64_t stayed = isNearLimit(highest) ? 0 : std::min(cacheIn(sample), cacheIn(last_));
  std::uint64_t most = less(highest, stayed) + use_.peak_swap.value_or(0);
  // Nor can a process get memory without a page fault. A file in tmpfs can, but pushes cache out.
  if (sample.events && last_.events) {
    const std::uint64_t pushed_out =
        std::min(less(cacheIn(last_), cacheIn(sample)),
                 less(sample.events->reclaimed, last_.events->reclaimed));
    const std::uint64_t faulted = less(sample.events->faulted, last_.events->faulted);
    most = std::min(most, last_.held + last_.swapped.value_or(0) + std::max(faulted, pushed_out));
  }
  raiseTo(use_.most_held, std::max(most, use_.least_held) + sample.kernel);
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

void MemoryMeter::add(const FileUse& files) {
  // The sum falls when a process is reaped outside the job.
  read_from_memory_ += less(files.read_from_memory, files_.read_from_memory);
  raiseTo(others_cache_, less(files.mapped + files.reread_files, cacheIn(last_)));
  files_ = files;
  system_time_at_files_ = cpu_.system;
}

std::optional<MemoryUse> MemoryMeter::use() const {
  if (!has_sampled_) return std::nullopt;
  // What it has read since its processes were last looked at can only be bounded.
  const double unseen = toSeconds(cpu_.system - system_time_at_files_) * kFastestReading -
                        toSeconds(active_) * kHarmlessRereading;
  // A page is still there for its second reading only if all that came in between has had room too.
  const std::uint64_t reread =
      quotient(read_from_memory_, cache_) >= kHarmlessShareReread ? cache_ : read_from_memory_;
  const std::uint64_t used_cache =
      std::min(cache_, mapped_ + reread + static_cast<std::uint64_t>(std::max(unseen, 0.0)));
  std::uint64_t own = use_.most_held + used_cache;
  if (last_.peak) own = std::min(own, *last_.peak + use_.peak_swap.value_or(0));
  MemoryUse use = use_;
  use.most_needed = std::max({own, use.least_held, use.least_held + kMemoryPerDirtyByte * dirty_}) +
                    others_cache_;
  return use;
}

Record::Memory judged(Record::Memory memory, const std::optional<MemoryUse>& use,
                      const Figure& active_seconds) {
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
  memory.need_unknown = whyUnknown(memory, use, stalled);
  if (!memory.need_unknown) {
    // A job that has filled its request got no more page cache than fitted beside the rest.
    const bool full = quotient(use->least_held, memory.requested_bytes) >= kTight;
    memory.needed_bytes = full ? use->least_held : use->most_needed;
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
