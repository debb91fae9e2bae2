#include "cli/commands.h"
#include "reports/page.h"

namespace runslot {

int report(const Common& common, const SourceOptions& source, HistoryOptions options,
           const Path& output) {
  Query& query = options.query;
  resolveTimes(query);
  const Nanos made = now().since_epoch;
  Overview overview{.delivery_by_accounting_group = !options.by};
  const Query touching = overview.cover(query, made);
  const GroupBy group = options.by.value_or(GroupBy::owner);
  const auto runs = openRuns(common, source);
  runs->summarize(touching, group, [&](const Summary& run) { overview.add(run); });
  if (touching.since && !runs->lostSince(*touching.since).empty()) overview.period_before.reset();
  const PageHeading heading{runs->description(), query, group, runs->gapsSince(query.since), made};
  const std::string page = renderPage(overview, heading);
  // Not by a rename, so that the umask applies, and /dev/stdout works.
  writeAll(openFile(output, O_WRONLY | O_CREAT | O_TRUNC, 0666).get(), page, output);
  return tellGaps(heading.gaps);
}

}  // namespace runslot
