#include "core/kernel/totals.h"

#include "core/base/files.h"
#include "core/kernel/process_tree.h"

namespace runslot {
namespace {

using Text = std::optional<std::string>;
using Count = std::optional<std::uint64_t>;

// The sum of the numbers that follow `marker`, wherever it stands.
Count summed(const Text& text, std::string_view marker) {
  if (!text) return std::nullopt;
  std::uint64_t sum = 0;
  for (auto line : split(*text, '\n')) {
    const auto at = line.find(marker);
    if (at == std::string_view::npos) continue;
    line.remove_prefix(at + marker.size());
    sum += parseNumber<std::uint64_t>(takeUntil(line, ' ')).value_or(0);
  }
  return sum;
}

std::optional<Nanos> inUnits(const Count& count, Nanos unit) {
  if (!count) return std::nullopt;
  return Nanos(static_cast<Nanos::rep>(*count * static_cast<std::uint64_t>(unit.count())));
}

// On cgroup v2 each reading of this file makes the kernel visit every CPU, under a lock that the
// whole node shares.
Text readCpuStat(const Cgroup& cgroup) { return cgroup.read("cpu", "cpu.stat"); }

std::optional<CpuTimes> cpuTimesOf(const Cgroup& cgroup, const Text& stat) {
  const auto part = [&](const char* key, const char* v1_file) {
    return cgroup.v2 ? inUnits(countAfter(stat, key), 1us)
                     : inUnits(cgroup.readCount("cpuacct", v1_file), 1ns);
  };
  const auto total = part("usage_usec", "cpuacct.usage");
  if (!total) return std::nullopt;
  return CpuTimes{*total, part("user_usec", "cpuacct.usage_user").value_or(0s),
                  part("system_usec", "cpuacct.usage_sys").value_or(0s)};
}

std::optional<Nanos> throttledOf(const Envelope& envelope, const Text& envelopes_stat) {
  const auto in = [&](const Text& stat) {
    return envelope.cgroup.v2 ? inUnits(countAfter(stat, "throttled_usec"), 1us)
                              : inUnits(countAfter(stat, "throttled_time"), 1ns);
  };
  if (!envelope.hasLeaf()) return in(envelopes_stat);
  const auto own = in(readCpuStat(envelope.innermost()));
  if (!own) return std::nullopt;
  const Nanos of_leaf =
      envelope.hasInnerLevel() ? in(readCpuStat(envelope.leaf())).value_or(0s) : 0s;
  return *own + of_leaf + in(envelopes_stat).value_or(0s);
}

std::optional<Nanos> stalledTime(const Text& pressure, std::string_view of_tasks) {
  for (std::string_view rest = pressure ? *pressure : std::string_view(); !rest.empty();) {
    const auto line = takeUntil(rest, '\n');
    if (line.starts_with(of_tasks)) return inUnits(summed(std::string(line), "total="), 1us);
  }
  return std::nullopt;
}

Totals totalsOfTree(const ProcessTree& tree) {
  const auto totals = tree.readTotals();
  if (!totals) return {};
  return {.cpu = CpuTimes{totals->user + totals->system, totals->user, totals->system},
          .read_bytes = totals->read_bytes,
          .write_bytes = totals->write_bytes};
}

void addV2Totals(const Cgroup& cgroup, Totals& totals) {
  totals.oom_kills = countAfter(cgroup.read("memory", "memory.events"), "oom_kill");
  const Text io = cgroup.read("io", "io.stat");
  totals.read_bytes = summed(io, " rbytes=");
  totals.write_bytes = summed(io, " wbytes=");
}

void addV1Totals(const Envelope& envelope, Totals& totals) {
  // These counts do not reach the envelope, and vanish with the leaf.
  const Cgroup leaf = envelope.leaf();
  totals.oom_kills = readV1OomKills(leaf);
  const Text io = leaf.read("blkio", "blkio.throttle.io_service_bytes_recursive");
  // Recent kernels count a device only once some cgroup throttles it, and list none till then.
  if (io && io->find(':') != std::string::npos) {
    totals.read_bytes = summed(io, " Read ");
    totals.write_bytes = summed(io, " Write ");
  }
}

}  // namespace

Count readMemoryPeak(const Cgroup& cgroup) {
  // Cgroup v2 has it from Linux 5.19.
  return cgroup.readCount("memory", cgroup.v2 ? "memory.peak" : "memory.max_usage_in_bytes");
}

std::optional<CpuTimes> readCpuTimes(const Cgroup& cgroup) {
  if (cgroup.tree) return totalsOfTree(*cgroup.tree).cpu;
  return cpuTimesOf(cgroup, cgroup.v2 ? readCpuStat(cgroup) : std::nullopt);
}

Totals readTotals(const Envelope& envelope) {
  if (envelope.cgroup.tree) return totalsOfTree(*envelope.cgroup.tree);
  const Text stat = readCpuStat(envelope.cgroup);
  Totals totals{.cpu = cpuTimesOf(envelope.cgroup, stat),
                .throttled = throttledOf(envelope, stat),
                .memory_peak_bytes = readMemoryPeak(envelope.cgroup)};
  if (envelope.cgroup.v2) {
    addV2Totals(envelope.cgroup, totals);
  } else {
    addV1Totals(envelope, totals);
  }
  const Text pressure = envelope.cgroup.read(kUnified, "cpu.pressure");
  totals.waiting = stalledTime(pressure, "some");
  totals.kept_off = stalledTime(pressure, "full");
  if (pressure) {
    totals.io_waiting = stalledTime(envelope.cgroup.read(kUnified, "io.pressure"), "some");
    totals.memory_waiting = stalledTime(envelope.cgroup.read(kUnified, "memory.pressure"), "some");
  }
  return totals;
}

std::optional<Nanos> readThrottled(const Envelope& envelope) {
  return throttledOf(envelope, readCpuStat(envelope.cgroup));
}

Totals highest(const Totals& first, const Totals& second) {
  const bool first_cpu = first.cpu && (!second.cpu || first.cpu->total > second.cpu->total);
  return {first_cpu ? first.cpu : second.cpu,
          std::max(first.throttled, second.throttled),
          std::max(first.waiting, second.waiting),
          std::max(first.memory_peak_bytes, second.memory_peak_bytes),
          std::max(first.oom_kills, second.oom_kills),
          std::max(first.read_bytes, second.read_bytes),
          std::max(first.write_bytes, second.write_bytes),
          std::max(first.kept_off, second.kept_off),
          std::max(first.io_waiting, second.io_waiting),
          std::max(first.memory_waiting, second.memory_waiting)};
}

std::optional<Nanos> readCpuTotal(const Cgroup& cgroup) {
  if (cgroup.tree) {
    const auto times = readCpuTimes(cgroup);
    return times ? std::optional(times->total) : std::nullopt;
  }
  return cgroup.v2 ? inUnits(countAfter(readCpuStat(cgroup), "usage_usec"), 1us)
                   : inUnits(cgroup.readCount("cpuacct", "cpuacct.usage"), 1ns);
}

std::optional<Nanos> readCpuTotalOn(const Cgroup& cgroup, const CpuSet& cpus) {
  const Text text = cgroup.read("cpuacct", "cpuacct.usage_percpu");
  if (!text) return std::nullopt;
  Nanos total{};
  for (int cpu = 0; const auto word : split(trim(*text), ' ')) {
    if (cpus.contains(cpu++)) total += Nanos(parseNumber<std::int64_t>(word).value_or(0));
  }
  return total;
}

std::optional<std::uint64_t> readV1OomKills(const Cgroup& cgroup) {
  Count sum;
  for (const Path& folder : cgroupTree(cgroup.folder("memory"))) {
    if (const auto kills = countAfter(readIfPresent(folder / "memory.oom_control"), "oom_kill"))
      sum = sum.value_or(0) + *kills;
  }
  return sum;
}

std::optional<Nanos> readWaiting(const Cgroup& cgroup) {
  return stalledTime(cgroup.read(kUnified, "cpu.pressure"), "some");
}

RUNSLOT_JSON_DEFINE(CpuTimes, total, user, system);
RUNSLOT_JSON_DEFINE(Totals, cpu, throttled, waiting, memory_peak_bytes, oom_kills, read_bytes,
                    write_bytes, kept_off, io_waiting, memory_waiting);

}  // namespace runslot
