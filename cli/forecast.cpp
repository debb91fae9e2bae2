#include "core/usage/forecast.h"

#include "cli/commands.h"
#include "cli/text/figures.h"
#include "cli/text/table.h"

namespace runslot {
namespace {

constexpr std::size_t kMostOwnersListed = 20;

Strings impactCells(std::string name, const Json& impact) {
  const Figure worst = lookupAs<double>(impact, "worst_slowdown");
  return {std::move(name), asCount(impact["runs"]), asCount(impact["slowed_runs"]),
          worst ? fmt::format("{:.2f}x", *worst) : "-", asHours(impact["lost_core_hours"])};
}

void printForecast(const std::vector<Json>& rows) {
  Table placements(
      {"PLACEMENT", ">RUNS", ">SLOWED", ">WORST", ">LOST\nCORE-H", ">FOR BACKFILL\nCORE-H"});
  for (const Json& row : rows) {
    Strings cells = impactCells(asText(row["placement"]), row);
    cells.push_back(asHours(row["backfill_core_hours"]));
    placements.add(cells);
  }
  print(placements.toString());
  for (const Json& row : rows) {
    Table owners({"OWNER", ">RUNS", ">SLOWED", ">WORST", ">LOST\nCORE-H", "WORST JOB"});
    for (const Json& owner : row["owners"]) {
      if (owners.rows() == kMostOwnersListed) break;
      Strings cells = impactCells(
          owner["owner"].is_null() ? "(none)" : shortened(asText(owner["owner"]), 24), owner);
      cells.push_back(shortened(asText(owner["worst_job"]), 16));
      owners.add(cells);
    }
    if (owners.rows() > 0)
      print(fmt::format("\nSlowed under {}:\n{}", asText(row["placement"]), owners.toString()));
    if (owners.rows() < row["owners"].size())
      printLine(fmt::format("and {} more owners, whom --json lists",
                            row["owners"].size() - owners.rows()));
  }
}

}  // namespace

int forecast(const Common& common, const SourceOptions& source, Query query) {
  resolveTimes(query);
  const auto runs = openRuns(common, source);
  Forecast outlook;
  runs->forEach(query, [&](const Json& record) { outlook.add(record); });
  if (common.json) {
    for (const Json& row : outlook.rows()) printJson(row);
  } else {
    printForecast(outlook.rows());
  }
  for (const std::string& caveat : outlook.caveats()) tell(caveat);
  return tellGaps(runs->gapsSince(query.since));
}

}  // namespace runslot
