#pragma once

#include <optional>

#include "core/kernel/envelope.h"

namespace runslot {

struct CpuTimes {
  Nanos total{};  // exact
  Nanos user{};   // sampled at ticks, so that only the ratio of these two can be trusted
  Nanos system{};
};
RUNSLOT_JSON_DECLARE(CpuTimes);

// The kernel's running totals for a container. What it does not offer is absent.
struct Totals {
  std::optional<CpuTimes> cpu;
  std::optional<Nanos> throttled;
  std::optional<Nanos> waiting;
  std::optional<std::uint64_t> memory_peak_bytes;
  std::optional<std::uint64_t> oom_kills;
  std::optional<std::uint64_t> read_bytes;
  std::optional<std::uint64_t> write_bytes;
  std::optional<Nanos> kept_off;  // the part of the waiting in which none of the job's tasks ran
  std::optional<Nanos> io_waiting;
  std::optional<Nanos> memory_waiting;
};
RUNSLOT_JSON_DECLARE(Totals);

[[nodiscard]] Totals readTotals(const Envelope& envelope);

// Totals only grow, but some vanish with the leaf. This keeps the highest reading of each.
[[nodiscard]] Totals highest(const Totals& first, const Totals& second);

[[nodiscard]] std::optional<CpuTimes> readCpuTimes(const Cgroup& cgroup);

[[nodiscard]] std::optional<std::uint64_t> readV1OomKills(const Cgroup& cgroup);
// The time that quotas held the job back. The count vanishes with the leaf.
[[nodiscard]] std::optional<Nanos> readThrottled(const Envelope& envelope);
[[nodiscard]] std::optional<Nanos> readCpuTotal(const Cgroup& cgroup);
// Its CPU time on these CPUs. Only cgroup v1 keeps that.
[[nodiscard]] std::optional<Nanos> readCpuTotalOn(const Cgroup& cgroup, const CpuSet& cpus);
// The time in which some task waited for a CPU.
[[nodiscard]] std::optional<Nanos> readWaiting(const Cgroup& cgroup);

// The highest charge so far, with the page cache.
[[nodiscard]] std::optional<std::uint64_t> readMemoryPeak(const Cgroup& cgroup);

}  // namespace runslot
