#include "core/condor/ads.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <csignal>
#include <cstring>

#include "core/condor/packed_record.h"
#include "core/model/fields.h"
#include "core/usage/diagnosis.h"
#include "core/usage/figure.h"

namespace runslot {
namespace {

// The table of fields names the metrics that carry one figure as it is. These are the others.

// HTCondor's own name for the average number of CPUs in use.
constexpr std::string_view kCpusMetric = "Cpus";
constexpr std::string_view kReceiptMetric = "RunslotReceipt";
// The figures stay in the job's ad if it runs again elsewhere. This tells which run they are of.
constexpr std::string_view kTimeMetric = "RunslotTime";
// 1 for the figures of a job that has exited, and 0 for earlier ones.
constexpr std::string_view kFinalMetric = "RunslotFinal";
constexpr std::string_view kCauseMetric = "RunslotCause";
// In MiB, as request_memory is.
constexpr std::string_view kAdvisedMemoryMetric = "RunslotAdvisedMemory";
// The share of the time in which its GPUs were busy, the longest that one has now been idle, and
// the most memory that it has had on one.
constexpr std::string_view kGpuBusyMetric = "RunslotGpuBusy";
constexpr std::string_view kGpuIdleMetric = "RunslotGpuIdleSeconds";
constexpr std::string_view kGpuMemoryMetric = "RunslotGpuMemoryPeakBytes";
constexpr std::string_view kRecordMetric = "RunslotRecord";

// Whether the job's latest run ended in a hold for resources other than the disk. A release or a
// removal moves the hold to the attributes that begin with "Last".
constexpr std::string_view kWasHeldForMemory =
    "(JobStatus =?= 5 || LastJobStatus =?= 5) && (HoldReasonCode ?: LastHoldReasonCode) =?= 34 && "
    "(HoldReasonSubCode ?: LastHoldReasonSubCode) =!= 104";

Json inMebibytes(const Record::Count& bytes) {
  return bytes ? Json((*bytes + (1 << 20) - 1) >> 20) : Json();
}

// The starter holds a job for memory without reading our last figures
// (VanillaProc::outOfMemoryEvent, DockerProc::JobReaper). So those of a running job are expressions
// that already have the cause and the advice for that end.
std::string adviceLines(const Record& record, bool is_final) {
  const auto line = [&](std::string_view metric, const Json& value, const Json& if_held) {
    if (is_final || if_held.is_null())
      return value.is_null() ? "" : fmt::format("{}Usage = {}\n", metric, adLiteral(value));
    return fmt::format("{}Usage = ifThenElse({}, {}, {})\n", metric, kWasHeldForMemory,
                       adLiteral(if_held), adLiteral(value));
  };
  // An attribute that we left out would keep an earlier value.
  return line(kCauseMetric, record.cause ? nameOf(*record.cause) : "", nameOf(Cause::memory)) +
         line(kAdvisedMemoryMetric, inMebibytes(record.advice.memory_bytes),
              inMebibytes(guessedMemory(record.memory)));
}

Json gpuFigures(const Record& record) {
  Figure idle;
  Record::Count memory;
  for (const Record::GpuUse& gpu : record.gpus) {
    idle = std::max(idle, gpu.idle_seconds);
    memory = std::max(memory, gpu.peak_memory_bytes);
  }
  // A policy must not go on to act on a figure that the driver no longer gives.
  return {{kGpuBusyMetric, rounded(record.gpuEfficiency()).value_or(-1)},
          {kGpuIdleMetric, idle.value_or(0)},
          {kGpuMemoryMetric, memory}};
}

// Whether the starter runs the job again after this exit (VanillaProc::JobReaper).
bool isCheckpointExit(std::string_view job_ad, std::optional<int> exit_code) {
  const auto number = [&](const char* name) { return parseNumber<int>(adValue(job_ad, name)); };
  if (!exit_code) return false;
  return sameWord(adValue(job_ad, "SuccessCheckpointExitBySignal"), "true")
             ? number("SuccessCheckpointExitSignal") == *exit_code - 128
             : number("SuccessCheckpointExitCode") == exit_code;
}

}  // namespace

bool isPlainWord(std::string_view word) {
  return !word.empty() && std::all_of(word.begin(), word.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_';
  });
}

std::string adLiteral(const Json& value) {
  if (value.is_null()) return "undefined";
  if (!value.is_string()) return dump(value);
  // The old and the new ClassAd syntax read a backslash differently, so none reaches either.
  std::string text = printable(value.get<std::string>());
  std::replace(text.begin(), text.end(), '\\', '/');
  std::replace(text.begin(), text.end(), '"', '\'');
  return fmt::format("\"{}\"", text);
}

std::string adLines(const Json& attributes) {
  std::string text;
  for (const auto& item : attributes.items())
    text += fmt::format("{} = {}\n", item.key(), adLiteral(item.value()));
  return text;
}

bool isSlotName(std::string_view name) { return name.size() < 64 && isPlainWord(name); }

Strings usageMetrics() {
  Strings names(kRanksMetrics.begin(), kRanksMetrics.end());
  for (const auto name : {kReceiptMetric, kTimeMetric, kRecordMetric, kFinalMetric, kCauseMetric,
                          kAdvisedMemoryMetric, kGpuBusyMetric, kGpuIdleMetric, kGpuMemoryMetric})
    names.emplace_back(name);
  for (const Field& field : recordFields()) {
    if (!field.metric.empty()) names.emplace_back(field.metric);
  }
  names.emplace_back(kCpusMetric);
  return names;
}

std::uint64_t killSignalsIn(std::string_view job_ad) {
  const auto bit = [](int signal) { return std::uint64_t{1} << (signal - 1); };
  std::uint64_t signals = bit(SIGTERM) | bit(SIGKILL);
  for (const char* attribute : {"KillSig", "RemoveKillSig", "HoldKillSig"}) {
    const std::string value = adValue(job_ad, attribute);
    for (int signal = 1; signal <= SIGSYS; ++signal) {
      if (parseNumber<int>(value) == signal ||
          sameWord(value, fmt::format("SIG{}", ::sigabbrev_np(signal))))
        signals |= bit(signal);
    }
  }
  return signals;
}

std::string usageLines(const Record& record, Nanos now_since_epoch, std::string_view receipt) {
  // Only the last figures have a job's energy. A trace of it would tell the job's owner what the
  // node's other jobs do.
  const bool is_final = !receipt.empty();
  Json metrics{{kTimeMetric, now_since_epoch / 1s},
               {kFinalMetric, is_final ? 1 : 0},
               {kRecordMetric, packRecord(record, is_final)},
               {kCpusMetric, record.cpu.average}};
  if (!record.gpus.empty()) metrics.update(gpuFigures(record));
  Record shown = record;
  if (!is_final) shown.energy = {};
  for (const Field& field : recordFields()) {
    if (!field.metric.empty()) metrics.emplace(field.metric, field.get(shown));
  }
  Json figures = Json::object();
  for (const auto& metric : metrics.items()) {
    if (!metric.value().is_null()) figures[metric.key() + "Usage"] = metric.value();
  }
  return adLines(figures) + adviceLines(record, is_final) +
         (is_final ? fmt::format("{}Usage = {}\n", kReceiptMetric, receipt) : "");
}

Record EnergyOnce::shown(Record record, std::string_view job_ad) {
  if (!isCheckpointExit(job_ad, record.exit_code) && !std::exchange(told_, true)) return record;
  record.energy = {};
  for (Record::GpuUse& gpu : record.gpus) gpu.joules.reset();
  return record;
}

std::string otherUsageIn(std::string_view ad) {
  std::string kept;
  for (const auto line : split(ad, '\n')) {
    const auto [name, written] = parseAdLine(line);
    const auto value = parseNumber<double>(written);
    const bool ours = sameWord(name.substr(0, 7), "Runslot") || sameWord(name, "CpusUsage");
    if (!ours && name.ends_with("Usage") && isPlainWord(name) && std::isalpha(name.front()) != 0 &&
        value && std::isfinite(*value))
      kept += fmt::format("{} = {}\n", name, *value);
  }
  return kept;
}

std::string slotAd(const Job& job, Nanos admitted_since_epoch, std::string_view lines,
                   bool urgent) {
  // The slot's name alone would match its next job too, and the id a later run of the same job.
  // The startd never frees a tag, hence one for each slot.
  return fmt::format(
      "SlotMergeConstraint = splitSlotName(Name)[0] == {}{} && JobStart <= {}\n"
      "{}- {} update:{}\n",
      adLiteral(job.slot), job.id ? fmt::format(" && JobId =?= {}", adLiteral(job.id)) : "",
      admitted_since_epoch / 1s, lines, job.slot.value_or(""), urgent);
}

}  // namespace runslot
