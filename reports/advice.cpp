#include "reports/advice.h"

#include "core/usage/diagnosis.h"
#include "core/usage/figure.h"
#include "reports/text/figures.h"

namespace runslot {
namespace {

// Why a job that used little is not told to ask for less.
std::string whyNotLess(const Record& record) {
  const auto doubt = doubtOf(record);
  if (doubt == Doubt::unfinished) return "it has not run to its end, and may need more later";
  if (doubt == Doubt::brief) return "that is too short a run to advise less";
  if (doubt == Doubt::failed) return "it failed, and a run that succeeds may need more";
  return "its record cannot tell whether less would do";
}

std::string cpuAdvice(const Record& record) {
  const Figure advised = adviceIn(record).cpus;
  const Figure request = record.requestedCpus();
  if (request && advised > request) return fmt::format(": it should ask for {:g}", *advised);
  if (advised < request) return fmt::format(": {} would do", counted(*advised, "CPU"));
  if (advised == 2.0 && record.cpu.demand < 1.0 && waitedForDisk(record) && !doubtOf(record))
    return ": it waited for I/O, which can be slower on one CPU";
  if (record.cause.value_or(Cause::none) != Cause::none && record.cause != Cause::serial) return "";
  if (record.verdict == Verdict::fits) return ": that fits";
  if (record.verdict != Verdict::wasteful || !(request > 1.0) ||
      record.memory.verdict == MemoryVerdict::oom)
    return "";
  return record.cpu.demand && !doubtOf(record) ? ": at times it needed them all"
                                               : ": " + whyNotLess(record);
}

std::string whyNeedIsUnknown(const Record& record) {
  const Record::Memory& memory = record.memory;
  if (memory.need_unknown == NeedUnknown::killed) {
    return "had room, though the kernel killed a process, for a limit within the job or for the "
           "node's sake";
  }
  if (memory.need_unknown == NeedUnknown::stalled)
    return "kept reading back what did not fit: it should ask for more";
  return fmt::format(
      "held {}: {}", asBytes(memory.peak_anon_bytes),
      memory.verdict == MemoryVerdict::tight ? "that is tight, and it should ask for more"
      : memory.need_unknown == NeedUnknown::cache
          ? "it may have needed the rest for its files, so it should keep the request"
          : "its record cannot tell whether less would do");
}

std::string memorySentence(const Record& record) {
  const Record::Memory& memory = record.memory;
  const std::string asked = asBytes(memory.requested_bytes);
  if (memory.verdict == MemoryVerdict::oom) {
    return fmt::format(
        "ran out of memory{}, and the kernel killed a process",
        memory.requested_bytes ? fmt::format(", of which it had asked for {}", asked) : "");
  }
  if (!memory.needed_bytes)
    return fmt::format("asked for {} of memory, and {}", asked, whyNeedIsUnknown(record));
  const Record::Count advised = record.advice.memory_bytes;
  const std::string advice = memory.verdict == MemoryVerdict::tight ? "it should ask for more"
                             : advised < memory.requested_bytes     ? asBytes(advised) + " would do"
                             : memory.verdict == MemoryVerdict::wasteful ? whyNotLess(record)
                                                                         : "that fits";
  return fmt::format(
      "asked for {} of memory, needed {}{}: {}", asked, asBytes(memory.needed_bytes),
      memory.peak_swap_bytes >= 1U << 20
          ? fmt::format(", of which {} went to swap",
                        asBytes(std::min(memory.peak_swap_bytes, memory.needed_bytes)))
          : "",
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
  if (record.memory.verdict) sentences.push_back(memorySentence(record));
  for (const Record::GpuUse& gpu : record.gpus) {
    if (gpu.verdict == GpuVerdict::idle) {
      sentences.push_back(
          fmt::format("left {} idle: ask for one GPU less, or check that the program finds it",
                      printable(gpu.name)));
    } else if (gpu.verdict == GpuVerdict::wasteful) {
      sentences.push_back(
          fmt::format("kept {} busy for only {} of its time", printable(gpu.name),
                      asPercent(quotient(gpu.busy_seconds, record.activeSeconds()))));
    }
  }
  return sentences;
}

Strings delaySentences(const Record& record) {
  // Backfill is meant to wait for CPUs, so waiting is no delay.
  if (record.grant.placement == Placement::backfill) return {};
  Strings sentences;
  for (const auto& [seconds, words] :
       {std::pair{record.cpu.waiting_seconds, "waited for a CPU"},
        {record.cpu.throttled_seconds, "was throttled by its CPU quota"},
        {record.io.waiting_seconds, "waited for I/O"},
        {record.memory.waiting_seconds, "waited for memory"},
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

std::string describeGpuUse(const Record::GpuUse& gpu, const Figure& active_seconds) {
  Strings parts{printable(gpu.name),
                gpu.busy_seconds
                    ? fmt::format("busy for {} or {}", asDuration(gpu.busy_seconds),
                                  asPercent(quotient(gpu.busy_seconds, active_seconds)))
                    : "whose busy time is not known"};
  if (gpu.peak_memory_bytes) parts.push_back(asBytes(gpu.peak_memory_bytes) + " at most");
  if (gpu.joules) parts.push_back(asEnergy(*gpu.joules));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describeDevice(const Record::Device& device) {
  std::string name = printable(fmt::format("{} at {}", device.name, device.address));
  if (!device.numa_node) return name;
  return fmt::format("{}, on NUMA node {}{}", name, *device.numa_node,
                     !device.near   ? ""
                     : *device.near ? " with its CPUs"
                                    : "; not all of its CPUs could be there");
}

std::string_view explanationOf(Cause cause) {
  constexpr std::array<std::string_view, namesOf(Cause{}).size()> sentences{
      "Nothing held it up.",
      "It had work for fewer threads than it had CPUs: ask for fewer, or run more threads.",
      "It had more threads ready to run than it had CPUs: ask for more, or run fewer threads.",
      "It bound its threads to only some of its CPUs: turn off the binding, as of taskset, OpenMP "
      "or MPI.",
      "It waited for a disk or a file system: read, write and sync less, or use faster storage.",
      "It was short of memory: ask for more.",
      "Its CPU quota held it back: ask for more CPUs, or run fewer threads.",
      "Other processes took its CPUs: tell the site's admins, since a larger request would not "
      "help.",
      "It was paused, or frozen for a benchmark: the job itself needs no change.",
      "It slept for most of its time: find out what it waits for, such as a server or a lock."};
  return sentences.at(static_cast<std::size_t>(cause));
}

Strings submitLines(const Record::Advice& advice) {
  Strings lines;
  if (advice.cpus) lines.push_back(fmt::format("request_cpus = {:.0f}", std::ceil(*advice.cpus)));
  if (advice.memory_bytes) {
    const std::uint64_t mebibytes = (*advice.memory_bytes + (1 << 20) - 1) >> 20;
    lines.push_back(mebibytes % 1024 == 0 ? fmt::format("request_memory = {}G", mebibytes / 1024)
                                          : fmt::format("request_memory = {}M", mebibytes));
  }
  return lines;
}

}  // namespace runslot
