#include "cli/reports/one_run.h"

#include "cli/reports/advice.h"
#include "cli/text/chart.h"
#include "cli/text/figures.h"
#include "core/usage/diagnosis.h"
#include "core/usage/memory.h"

namespace runslot {
namespace {

// Release 0.1.0 did not judge memory.
Json withMemoryJudged(Json record) {
  if (lookup(record, "memory").contains("verdict")) return record;
  Record whole = knownPartOf(record);
  whole.memory.requested_bytes = whole.memory.limit_bytes;
  whole.memory = judged(whole.memory, {}, {});
  record["memory"] = Json(whole)["memory"];
  return record;
}

class Report {
 public:
  Report(const Json& record, const Screen& screen) : record_(record), screen_(screen) {}

  void write() const {
    using Format = std::string (*)(const Json&);
    const auto part = [&](const char* before, const char* path, Format format = asText,
                          const char* after = "") {
      const Json& value = lookup(record_, path);
      return value.is_null() ? "" : fmt::format("{}{}{}", before, format(value), after);
    };
    const auto ifAny = [&](const char* path, const char* after) {
      return lookupAs<double>(record_, path) > 0.0 ? part("", path, asDuration, after) : "";
    };
    const Format time = [](const Json& value) { return asLocalTime(value); };
    const Json& kind = lookup(record_, "kind");
    line(kind == "command" ? "Command"
         : kind == "plain" ? "Plain job"
                           : "Container",
         {part("", "id")});
    line("Run", {part("", "run"), part("on ", "host"), part("uid ", "uid")});
    line("Job",
         {part("", "job/id"), part("of ", "job/owner"), part("group ", "job/group"),
          part("in ", "job/slot"), part("from ", "job/scheduler"), part("now ", "job/state"),
          lookup(record_, "job/self_test") == true ? "HTCondor's own test of Docker" : "",
          lookup(record_, "job/delivered") == false ? "which did not get these figures" : ""});
    line("Global id", {part("", "job/global_id")});
    line("Figures", origin());
    line("Status",
         {part("", "status"), part("exit code ", "exit_code"), part("in window ", "window")});
    line("Time", {part("", "wall_seconds", asDuration), part("from ", "started", time),
                  part("to ", "ended", time), ifAny("suspended_seconds", " suspended")});
    line("Grant",
         {lookup(record_, "grant/mode") == "observe" ? "only observed" : "",
          part("CPUs ", "grant/cpus"), part("", "grant/placement") + part(" on ", "grant/cpuset"),
          lookup(record_, "grant/held_by") == "affinity" ? "by affinity" : "",
          lookup(record_, "grant/capped") == true ? "capped" : "", part("weight ", "grant/weight"),
          part("perf ", "grant/perf")});
    line("", {part("", "grant/fallback"),
              ifAny("grant/shared_seconds", " with other jobs allowed on its CPUs")});
    const Record typed = knownPartOf(record_);
    for (const Record::Device& device : typed.grant.devices) line("GPU", {describeDevice(device)});
    line("GPU", {part("", "grant/devices_note")});
    line("CPU",
         {part("", "cpu/seconds", asDuration), part("user ", "cpu/user_seconds", asDuration),
          part("system ", "cpu/system_seconds", asDuration),
          ifAny("cpu/throttled_seconds", " throttled"), ifAny("cpu/waiting_seconds", " waiting"),
          ifAny("cpu/borrowed_seconds", " beyond its grant")});
    line("Cores", {part("average ", "cpu/average", asCores), part("peak ", "cpu/peak", asCores),
                   part("demand ", "cpu/demand", asCores),
                   part("efficiency ", "cpu/efficiency", asPercent)});
    line("Memory", {part("peak ", "memory/peak_bytes", asBytes),
                    part("", "memory/peak_anon_bytes", asBytes, " without page cache"),
                    typed.memory.peak_swap_bytes > 0U
                        ? part("", "memory/peak_swap_bytes", asBytes, " in swap")
                        : ""});
    line("",
         {part("needed ", "memory/needed_bytes", asBytes),
          part("efficiency ", "memory/efficiency", asPercent),
          part("limit ", "memory/limit_bytes", asBytes), part("OOM kills ", "memory/oom_kills")});
    line("I/O",
         {part("read ", "io/read_bytes", asBytes), part("written ", "io/write_bytes", asBytes)});
    for (const Record::GpuUse& gpu : typed.gpus)
      line("GPU use", {describeGpuUse(gpu, typed.activeSeconds())});
    line("Score", {part("", "score/hours", asHours, " hours"),
                   part("at ", "score/per_cpu", asText, " ") + part("", "score/name")});
    if (typed.energy.joules)
      line("Energy", {asEnergy(*typed.energy.joules), part("an estimate from ", "energy/source")});
    for (const auto& counter : lookup(record_, "counters").items()) {
      const Json& count = lookup(counter.value(), "count");
      line("Counter",
           {counter.key(), count.is_null() ? "not counted"
                                           : fmt::format("{}, coverage {}", asText(count),
                                                         asPercent(counter.value()["coverage"]))});
    }
    line("Counter", {part("instructions per cycle, ", "cpu/instructions_per_cycle", asCores)});
    if (const std::string chart = drawTimeline(record_, screen_.columns); !chart.empty())
      print('\n' + chart);
    advise(typed);
  }

 private:
  // Whose figures these are, and of which run, where that is not plain.
  [[nodiscard]] Strings origin() const {
    const Json& measured_by = lookup(record_, "measured_by");
    if (measured_by.is_null() || lookup(record_, "wall_seconds").is_null()) return {};
    const Json& starts = lookup(record_, "job/starts");
    const bool live = measured_by == "runslot" && lookup(record_, "status") == "running";
    return {measured_by == "runslot" ? "runslot's"
            : lookup(record_, "job/parallel") == true
                ? "HTCondor's own, with the CPU time that was reported, which may lack some ranks"
                : "HTCondor's own, which miss the last seconds and brief peaks",
            starts > 1 ? fmt::format("of the last of its {} runs only", asText(starts)) : "",
            live ? "as of " + asLocalTime(lookup(record_, "recorded")) : ""};
  }

  void advise(const Record& record) const {
    printLine("");
    for (const Strings& sentences : {verdictSentences(record), delaySentences(record)}) {
      for (const std::string& sentence : sentences)
        printLine(screen_.painted(fmt::format("It {}.", sentence), "1"));
    }
    if (record.cause) {
      printLine(screen_.painted(
          fmt::format("Cause: {}. {}", nameOf(*record.cause), explanationOf(*record.cause)), "1"));
    }
    const bool is_submitted = record.job.scheduler == "htcondor" && record.job.id;
    const Strings lines = is_submitted && (record.verdict || record.memory.verdict)
                              ? submitLines(adviceIn(record))
                              : Strings{};
    if (lines.empty()) return;
    printLine(record.status == Status::running ? "\nBy its use so far, submit it next time with:"
                                               : "\nSubmit it next time with:");
    for (const std::string& text : lines) printLine("  " + text);
  }

  void line(std::string_view label, Strings parts) const {
    std::erase(parts, "");
    if (!parts.empty())
      printLine(screen_.painted(fmt::format("{:11}", label), "1") +
                fmt::to_string(fmt::join(parts, ", ")));
  }

  const Json& record_;
  const Screen& screen_;
};

}  // namespace

void printRun(const Json& record, const Screen& screen) {
  Report(withMemoryJudged(record), screen).write();
}

}  // namespace runslot
