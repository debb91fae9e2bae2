#include "cli/reports/ranking.h"

namespace runslot {
namespace {

// Nothing for the order of the names.
const char* totalsFieldOf(SortBy sort) {
  switch (sort) {
    case SortBy::runs: return "runs";
    case SortBy::wall: return "wall_seconds";
    case SortBy::cpu: return "cpu_seconds";
    case SortBy::granted: return "granted_cpu_seconds";
    case SortBy::efficiency: return "efficiency";
    case SortBy::wasted_cpu: return "wasted_core_hours";
    case SortBy::memory: return "memory_peak_bytes";
    case SortBy::memory_efficiency: return "memory_efficiency";
    case SortBy::wasted_memory: return "wasted_gib_hours";
    case SortBy::oom: return "oom_kills";
    case SortBy::score: return "score_hours";
    case SortBy::gpu: return "gpu_hours";
    case SortBy::energy: return "kwh";
    default: return nullptr;
  }
}

}  // namespace

std::vector<Json> ranked(const GroupTotals& groups, std::string_view key, const Query& query) {
  std::vector<Json> rows;
  for (const auto& [name, totals] : groups) rows.emplace_back(totals)[std::string(key)] = name;
  if (const char* field = totalsFieldOf(query.sort)) {
    std::stable_sort(rows.begin(), rows.end(),
                     [&](const Json& one, const Json& other) { return one[field] < other[field]; });
  }
  if (query.limit && *query.limit < std::ssize(rows))
    rows.erase(rows.begin(), rows.end() - *query.limit);
  if (query.reverse) std::reverse(rows.begin(), rows.end());
  return rows;
}

Strings caveatsOf(const UsageTotals& all) {
  const auto runs = [](std::int64_t count) { return counted(static_cast<double>(count), "run"); };
  Strings caveats;
  if (all.runs_measured_by_condor > 0) {
    caveats.push_back(fmt::format(
        "{} without runslot's figures {} by HTCondor's own, which miss the last seconds of CPU "
        "time, and give no memory efficiency",
        runs(all.runs_measured_by_condor), all.runs_measured_by_condor == 1 ? "counts" : "count"));
  }
  if (all.parallel_runs > 0) {
    caveats.push_back(
        fmt::format("the CPU efficiency and waste leave out {}, whose CPU time may lack some ranks",
                    counted(static_cast<double>(all.parallel_runs), "parallel run")));
  }
  if (all.mixes_scores) {
    caveats.emplace_back(
        "the runs have scores of different names, which cannot be added up; choose a time or a set "
        "of nodes with one usage.score");
  } else if (all.score_hours && all.runs_without_score > 0) {
    caveats.push_back(fmt::format("the score-hours leave out {} for which no score is known",
                                  runs(all.runs_without_score)));
  }
  return caveats;
}

}  // namespace runslot
