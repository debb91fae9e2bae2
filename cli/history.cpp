#include "cli/commands.h"
#include "core/store/spool.h"
#include "reports/listing.h"

namespace runslot {
namespace {

constexpr std::int64_t kRecentRuns = 20;

}  // namespace

int history(const Common& common, const SourceOptions& source, HistoryOptions options) {
  Query& query = options.query;
  resolveTimes(query);
  if (options.apel) return exportToApel(source, query);
  if (query.sort == SortBy::runs && !options.by)
    throw Error("--sort runs is for totals", "add --by owner");
  const bool recent_only = !options.all && !options.by && !query.filters() && !query.limit;
  if (recent_only) query.limit = kRecentRuns;

  const auto runs = options.windows ? nullptr : openRuns(common, source);
  const Output out{common.json ? Style::json : options.csv ? Style::csv : Style::table, print};
  UsageTotals all;
  std::int64_t listed = 0;
  if (options.windows) {
    const Config config = openNode(common.source);
    const StateDir dir(config.state_dir);
    readOrRepair(dir, config.ledger, [&] {
      listed = listWindows(openHistory(dir, config.ledger).windows(query), out);
    });
  } else if (options.by) {
    listed = listTotals(totalsOf(*runs, query, *options.by, all), *options.by, query, out);
  } else {
    listed = listRuns(*runs, query, out);
  }
  if (listed == 0 && out.style == Style::table) tell("no records");
  if (listed == kRecentRuns && recent_only)
    tell(fmt::format("these are the last {}; --all lists every one", kRecentRuns));
  for (const std::string& caveat : caveatsOf(all)) tell(caveat);
  return runs ? tellGaps(runs->gapsSince(query.since)) : 0;
}

}  // namespace runslot
