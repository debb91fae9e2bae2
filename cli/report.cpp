#include "cli/commands.h"
#include "reports/page.h"

namespace runslot {

int report(const Common& common, const SourceOptions& source, HistoryOptions options,
           const Path& output) {
  Query& query = options.query;
  resolveTimes(query);
  const Nanos made = now().since_epoch;
  Overview overview{.delivery_by_accounting_group = !options.by};
  Query touching = overview.cover(query, made);
  touching.details = FitForecast::fields();
  const GroupBy group = options.by.value_or(GroupBy::owner);
  const auto runs = openRuns(common, source);
  FitForecast fit(machinesOf(source));
  runs->summarize(touching, group, [&](const Summary& run) {
    overview.add(run);
    // As in the forecast, only the runs that ended in the period count.
    if (run.details && run.ended >= query.since && run.ended < query.until.value_or("Z"))
      fit.add(*run.details);
  });
  if (touching.since && !runs->lostSince(*touching.since).empty()) overview.period_before.reset();
  const PageHeading heading{runs->description(), query, group, runs->gapsSince(query.since), made};
  const std::string page = renderPage(overview, heading, fit.outcome());
  // Not by a rename, so that the umask applies, and /dev/stdout works.
  writeAll(openFile(output, O_WRONLY | O_CREAT | O_TRUNC, 0666).get(), page, output);
  return tellGaps(heading.gaps);
}

}  // namespace runslot
