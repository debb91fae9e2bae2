#include "core/condor/ads.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <csignal>
#include <cstring>

#include "core/condor/packed_record.h"
#include "core/usage/delivery.h"

namespace runslot {
namespace {

// Each metric, and the field of the record that it carries.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kUsageFields{{
    {"RunslotCpuSeconds", "cpu/seconds"},
    {"RunslotUserCpuSeconds", "cpu/user_seconds"},
    {"RunslotSysCpuSeconds", "cpu/system_seconds"},
    {"RunslotAverageCpus", "cpu/average"},
    {"RunslotPeakCpus", "cpu/peak"},
    {"RunslotSuspendedSeconds", "suspended_seconds"},
    {"RunslotMemoryPeakBytes", "memory/peak_bytes"},
    {"RunslotAdvisedCpus", "advice/cpus"},
    {"RunslotScoreHours", "score/hours"},
    {"RunslotJoules", "energy/joules"},
    {"Cpus", "cpu/average"},
}};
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

// A trace of a job's energy would tell its owner what the node's other jobs do.
void dropEnergy(Json& record) {
  record.erase("energy");
  for (Json& gpu : record["gpus"]) gpu.erase("joules");
}

void addGpuFigures(Json& figures, const Json& record) {
  const Json& gpus = lookup(record, "gpus");
  if (gpus.empty()) return;
  Figure idle;
  Record::Count memory;
  for (const Json& gpu : gpus) {
    idle = std::max(idle, lookupAs<double>(gpu, "idle_seconds"));
    memory = std::max(memory, lookupAs<std::uint64_t>(gpu, "peak_memory_bytes"));
  }
  // A policy must not go on to act on a figure that the driver no longer gives.
  figures[fmt::format("{}Usage", kGpuBusyMetric)] = rounded(gpuEfficiencyOf(record)).value_or(-1);
  figures[fmt::format("{}Usage", kGpuIdleMetric)] = idle.value_or(0);
  if (memory) figures[fmt::format("{}Usage", kGpuMemoryMetric)] = *memory;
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
  for (const auto& field : kUsageFields) names.emplace_back(field.first);
  return names;
}

std::string_view adValue(std::string_view ad, std::string_view name) {
  for (auto line : split(ad, '\n')) {
    if (!sameWord(trim(takeUntil(line, '=')), name)) continue;
    line = trim(line);
    return line.size() > 1 && line.starts_with('"') ? line.substr(1, line.size() - 2) : line;
  }
  return "";
}

std::uint64_t killSignalsIn(std::string_view job_ad) {
  const auto bit = [](int signal) { return std::uint64_t{1} << (signal - 1); };
  std::uint64_t signals = bit(SIGTERM) | bit(SIGKILL);
  for (const char* attribute : {"KillSig", "RemoveKillSig", "HoldKillSig"}) {
    const std::string_view value = adValue(job_ad, attribute);
    for (int signal = 1; signal <= SIGSYS; ++signal) {
      if (parseNumber<int>(value) == signal ||
          sameWord(value, fmt::format("SIG{}", ::sigabbrev_np(signal))))
        signals |= bit(signal);
    }
  }
  return signals;
}

std::string usageLines(Json record, Nanos now_since_epoch, std::string_view receipt) {
  if (receipt.empty()) dropEnergy(record);
  Json figures{{fmt::format("{}Usage", kTimeMetric), now_since_epoch / 1s},
               {fmt::format("{}Usage", kFinalMetric), receipt.empty() ? 0 : 1},
               {fmt::format("{}Usage", kRecordMetric), packRecord(record)}};
  addGpuFigures(figures, record);
  // An attribute that we left out would keep an earlier value.
  figures[fmt::format("{}Usage", kCauseMetric)] =
      lookupAs<std::string>(record, "cause").value_or("");
  if (const auto bytes = lookupAs<std::uint64_t>(record, "advice/memory_bytes"))
    figures[fmt::format("{}Usage", kAdvisedMemoryMetric)] = (*bytes + (1 << 20) - 1) >> 20;
  for (const auto& [metric, path] : kUsageFields) {
    if (const Json& value = lookup(record, path); value.is_number())
      figures[fmt::format("{}Usage", metric)] = value;
  }
  return adLines(figures) +
         (receipt.empty() ? "" : fmt::format("{}Usage = {}\n", kReceiptMetric, receipt));
}

std::string otherUsageIn(std::string_view ad) {
  std::string kept;
  for (auto line : split(ad, '\n')) {
    const std::string_view name = trim(takeUntil(line, '='));
    const auto value = parseNumber<double>(trim(line));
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
