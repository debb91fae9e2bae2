#include "cli/reports/advice.h"

#include "cli/text/figures.h"
#include "core/usage/memory.h"
#include "core/usage/record.h"

namespace runslot {
namespace {

Figure waitingShare(const Record& record) {
  return quotient(record.cpu.waiting_seconds, record.activeSeconds());
}

// A job that the kernel has killed says nothing of the CPUs that it would have used.
bool wasCutShort(const Record& record) { return record.memory.verdict == MemoryVerdict::oom; }

bool lostCpusToOthers(const Record& record) {
  return waitingShare(record) && record.cpu.efficiency < 0.75;
}

Figure enoughCpus(const Record& record) {
  const Figure& cpus = record.grant.cpus;
  if (!cpus || !record.cpu.average || wasCutShort(record)) return cpus;
  // Nobody knows how many more it has work for.
  if (record.verdict == Verdict::starved && !lostCpusToOthers(record)) return 2 * *cpus;
  if (record.verdict != Verdict::wasteful) return cpus;
  const double busiest =
      unhindered(record.cpu.peak.value_or(*record.cpu.average), waitingShare(record));
  return std::min(std::max(std::ceil(busiest - 0.1), 1.0), *cpus);
}

std::string cpuAdvice(const Record& record) {
  if (!record.verdict || wasCutShort(record)) return "";
  if (record.verdict == Verdict::fits) return ": that fits";
  if (record.verdict == Verdict::starved) {
    return lostCpusToOthers(record) ? ": others used its CPUs"
                                    : ": it had work for more, and should ask for more";
  }
  if (const Figure enough = enoughCpus(record); enough < record.grant.cpus)
    return fmt::format(": {} would do", counted(*enough, "CPU"));
  return waitingShare(record) ? ": it was idle most of the time"
                              : ": it was idle or waiting for a CPU most of the time; these "
                                "figures cannot tell which";
}

std::string memorySentence(const Record::Memory& memory) {
  const std::string asked = asBytes(memory.requested_bytes);
  if (memory.verdict == MemoryVerdict::oom) {
    return fmt::format(
        "ran out of memory{}, and the kernel killed a process",
        memory.requested_bytes ? fmt::format(", of which it had asked for {}", asked) : "");
  }
  const std::string advice =
      memory.verdict == MemoryVerdict::wasteful ? asBytes(enoughMemory(memory)) + " would do"
      : memory.verdict == MemoryVerdict::tight  ? "that is tight, and it should ask for more"
                                                : "that fits";
  return fmt::format("asked for {} of memory, used {}: {}", asked, asBytes(memory.peak_anon_bytes),
                     advice);
}

}  // namespace

Strings verdictSentences(const Record& record) {
  if (!record.started && !record.wall_seconds)
    return {record.status == Status::running ? "has not started yet" : "never started"};
  const Figure& cpus = record.grant.cpus;
  const Figure& average = record.cpu.average;
  Strings sentences{
      fmt::format("asked for {}{}{}", cpus ? counted(*cpus, "CPU") : "no CPUs",
                  average ? fmt::format(", used {:.1f}", *average) : ", and its use is not known",
                  cpuAdvice(record))};
  if (record.grant.placement == Placement::backfill)
    sentences = {fmt::format("ran as backfill{}",
                             average ? fmt::format(", and used {:.1f} CPUs", *average) : "")};
  if (record.memory.verdict) sentences.push_back(memorySentence(record.memory));
  return sentences;
}

Strings delaySentences(const Record& record) {
  if (record.grant.placement == Placement::backfill) return {};  // waiting is its part
  Strings sentences;
  for (const auto& [seconds, words] :
       {std::pair{record.cpu.waiting_seconds, "waited for a CPU"},
        {record.cpu.throttled_seconds, "was throttled by its CPU quota"},
        {record.suspended_seconds, "was suspended"}}) {
    if (const Figure share = quotient(seconds, record.wall_seconds);
        share >= 0.05 && seconds >= kShortestDelay) {
      sentences.push_back(fmt::format("{} for {}, or {} of its time", words, asDuration(seconds),
                                      asPercent(std::min(*share, 1.0))));
    }
  }
  // What they took while it was idle is no loss.
  const Figure& delay = record.cpu.foreign_delay_seconds;
  if (const Figure share = quotient(delay, record.activeSeconds());
      share >= 0.05 && delay >= kShortestDelay) {
    sentences.push_back(
        fmt::format("had other processes on its CPUs, which delayed it by {}, or {} of its time",
                    asDuration(delay), asPercent(std::min(*share, 1.0))));
  }
  return sentences;
}

std::string describeDevice(const Record::Device& device) {
  std::string name = printable(fmt::format("{} at {}", device.name, device.address));
  if (!device.numa_node) return name;
  return fmt::format("{}, on NUMA node {}{}", name, *device.numa_node,
                     !device.near   ? ""
                     : *device.near ? " with its CPUs"
                                    : "; not all of its CPUs could be there");
}

Strings submitLines(const Record& record) {
  const Record::Memory& memory = record.memory;
  if (!record.verdict && !memory.verdict) return {};
  Strings lines;
  if (const Figure cpus = enoughCpus(record))
    lines.push_back(fmt::format("request_cpus = {:.0f}", std::ceil(*cpus)));
  const bool keep = memory.verdict.value_or(MemoryVerdict::fits) == MemoryVerdict::fits;
  if (const Record::Count bytes = keep ? memory.requested_bytes : enoughMemory(memory)) {
    const std::uint64_t mebibytes = (*bytes + (1 << 20) - 1) >> 20;
    lines.push_back(mebibytes % 1024 == 0 ? fmt::format("request_memory = {}G", mebibytes / 1024)
                                          : fmt::format("request_memory = {}M", mebibytes));
  }
  return lines;
}

}  // namespace runslot
