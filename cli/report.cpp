#include "cli/commands.h"
#include "cli/reports/page.h"

namespace runslot {

int report(const Common& common, const SourceOptions& source, HistoryOptions options,
           const Path& output) {
  Query& query = options.query;
  resolveTimes(query);
  const Nanos made = now().since_epoch;
  Overview overview{.delivery_by_accounting_group = !options.by};
  // A run counts for the time that it ran in the period, whenever it ended.
  Query touching = query;
  touching.started_before = std::exchange(touching.until, std::nullopt);
  if (query.until) overview.period.until = sinceEpochOf(*query.until);
  if (query.since) {
    const Nanos since = overview.period.since = sinceEpochOf(*query.since);
    const Nanos length = std::max(std::min(overview.period.until, made) - since, Nanos{});
    overview.period_before = {std::max(since - length, Nanos{}), since};
    touching.since = rfc3339(overview.period_before->since);
  }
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
