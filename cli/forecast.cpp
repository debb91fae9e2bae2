#include "reports/forecast.h"

#include "cli/commands.h"

namespace runslot {
namespace {

// As `config check` reads it, with its own drop-ins.
ConfigTrial trialOf(const Common& common, const Path& file) {
  const ConfigSource candidate{
      .file = file, .named = true, .candidate = true, .private_pool = common.source.private_pool};
  static_cast<void>(candidate.load());  // some keys are only for a node, or only for a private pool
  return ConfigTrial(candidate.files());
}

// The runs of a pool, or of copies of ledgers, are those of other hosts.
Path dropInFile(const Common& common, const SourceOptions& source) {
  const Path own = source.isNode() ? common.source.dropInFolder() : Path();
  return absolute(own.empty() ? ConfigSource{}.dropInFolder() : own) / kModeDropIn;
}

}  // namespace

int forecast(const Common& common, const SourceOptions& source, HistoryOptions options,
             const std::optional<std::string>& config) {
  Query& query = options.query;
  resolveTimes(query);
  Forecast outlook(options.by.value_or(GroupBy::owner),
                   config ? std::optional(trialOf(common, *config)) : std::nullopt);
  const auto runs = openRuns(common, source);
  FitForecast fit(machinesOf(source));
  runs->forEach(query, [&](const ListedRecord& record) {
    outlook.add(record);
    fit.add(record);
  });
  std::vector<Json> rows = outlook.rows(dropInFile(common, source));
  const Json gain = fit.outcome();
  for (Json& row : rows) row["fit"] = gain;
  if (common.json) {
    for (const Json& row : rows) printJson(row);
  } else {
    print(forecastText(rows));
  }
  for (const std::string& caveat : outlook.caveats()) tell(caveat);
  const int code = tellGaps(runs->gapsSince(query.since));
  // It comes after the caveats, so that the command to paste is the last thing on a terminal.
  if (!common.json) print(recommendationText(rows));
  return code;
}

}  // namespace runslot
