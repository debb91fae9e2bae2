#include "reports/totals_columns.h"

#include "core/model/fields.h"
#include "reports/text/figures.h"

namespace runslot {
namespace {

using Value = std::function<Json(const UsageTotals&)>;

Value exactly(auto member) {
  return [=](const UsageTotals& totals) { return Json(std::invoke(member, totals)); };
}

Value roundedTo(double scale, auto member) {
  return
      [=](const UsageTotals& totals) { return Json(rounded(std::invoke(member, totals), scale)); };
}

Value sumOf(const Field& field) {
  return [field](const UsageTotals& totals) {
    return field.column.type == ColumnType::integer
               ? field.get(totals.sums)
               : Json(rounded(field.get_number(totals.sums), 1e6));
  };
}

Value sumOf(std::string_view path) {
  const std::vector<Field> summed = fieldsWhere(&Field::sum);
  const auto field = std::find_if(summed.begin(), summed.end(),
                                  [&](const Field& each) { return each.path == path; });
  return sumOf(summed.at(static_cast<std::size_t>(field - summed.begin())));
}

Json commonScoreName(const UsageTotals& totals) {
  return totals.mixes_scores ? std::nullopt : totals.score_name;
}

std::vector<TotalsColumn> makeColumns() {
  using Totals = UsageTotals;
  // Sites read the CSV by position, so new columns go at the end.
  // clang-format off
  std::vector<TotalsColumn> columns{
      {"runs", exactly(&Totals::runs), SortBy::runs, 1, ">RUNS", asText},
      {"wall_seconds", sumOf(RUNSLOT_PATH(wall_seconds)), SortBy::wall, 2, ">SUM\nWALL", asDuration},
      {"cpu_seconds", sumOf(RUNSLOT_PATH(cpu.seconds)), SortBy::cpu, 3, ">SUM\nCPU", asDuration},
      {"granted_cpu_seconds", roundedTo(1e6, &Totals::granted_cpu_seconds), SortBy::granted,
       4, ">SUM\nGRANTED", asDuration},
      {"efficiency", exactly(&Totals::efficiency), SortBy::efficiency, 5, ">CPU\nEFF", asPercent},
      {"oom_kills", sumOf(RUNSLOT_PATH(memory.oom_kills)), SortBy::oom, 10, ">SUM\nOOM", asText},
      {"memory_peak_bytes", exactly(&Totals::memory_peak_bytes), SortBy::memory,
       7, ">MAX\nMEM", asBytes},
      {"wasted_core_hours", roundedTo(1e6, &Totals::wasted_core_hours), SortBy::wasted_cpu,
       6, ">SUM\nWASTED\nCORE-H", asHours},
      {"memory_efficiency", exactly(&Totals::memoryEfficiency), SortBy::memory_efficiency,
       8, ">MEM\nEFF", asPercent},
      {"wasted_gib_hours", roundedTo(1e6, &Totals::wasted_gib_hours), SortBy::wasted_memory,
       9, ">SUM\nWASTED\nGIB-H", asHours},
      {"runs_measured_by_htcondor", exactly(&Totals::runs_measured_by_condor)},
      {"backfill_runs", exactly(&Totals::backfill_runs)},
      {"backfill_cpu_seconds", roundedTo(1e6, &Totals::backfill_cpu_seconds), {},
       11, ">SUM\nBACK-\nFILL", asDuration},
      {"score_name", commonScoreName},
      {"score_hours", roundedTo(1e8, &Totals::scoreHours), SortBy::score,
       12, ">SUM\nSCORE-H", asHours},
      {"runs_without_score", exactly(&Totals::runs_without_score)},
      {"gpu_hours", roundedTo(1e6, &Totals::gpu_hours), SortBy::gpu, 13, ">SUM\nGPU-H", asHours},
      {"gpu_efficiency", exactly(&Totals::gpuEfficiency), {}, 14, ">GPU\nEFF", asPercent},
      {"kwh", roundedTo(1e9, &Totals::kwh), SortBy::energy, 15, ">SUM\nKWH", asHours}};
  // clang-format on

  // A summed field needs no line above. Those of later formats follow those of earlier ones.
  std::vector<Field> summed = fieldsWhere(&Field::sum);
  std::stable_sort(summed.begin(), summed.end(), [](const Field& one, const Field& other) {
    return one.column.since_format < other.column.since_format;
  });
  for (const Field& field : summed) {
    const auto is_its = [&](const TotalsColumn& column) {
      return column.name == field.column.name;
    };
    if (std::none_of(columns.begin(), columns.end(), is_its))
      columns.push_back({field.column.name, sumOf(field)});
  }
  return columns;
}

}  // namespace

const std::vector<TotalsColumn>& totalsColumns() {
  static const std::vector<TotalsColumn> columns = makeColumns();
  return columns;
}

std::vector<Json> ranked(const GroupTotals& groups, std::string_view key, const Query& query) {
  std::vector<Json> rows;
  for (const auto& [name, totals] : groups) {
    Json& row = rows.emplace_back();
    placeAt(row, key) = name;
    for (const TotalsColumn& column : totalsColumns())
      placeAt(row, column.name) = column.of(totals);
  }
  // Any other sort leaves them in the order of their names.
  for (const TotalsColumn& column : totalsColumns()) {
    if (column.sort != query.sort) continue;
    std::stable_sort(rows.begin(), rows.end(), [&](const Json& one, const Json& other) {
      return valueAt(one, column.name) < valueAt(other, column.name);
    });
  }
  if (query.limit && *query.limit < std::ssize(rows))
    rows.erase(rows.begin(), rows.end() - *query.limit);
  if (query.reverse) std::reverse(rows.begin(), rows.end());
  return rows;
}

}  // namespace runslot
