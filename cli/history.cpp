#include "cli/commands.h"
#include "cli/reports/ranking.h"
#include "cli/text/figures.h"
#include "cli/text/table.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

constexpr std::int64_t kRecentRuns = 20;
// A table is printed in pages, so that it needs no more memory than an export.
constexpr std::size_t kRowsPerPage = 1000;

// How one kind of object is listed.
struct Layout {
  Strings csv_fields;
  Strings headings;
  std::function<Strings(const Json&)> cells;
};

class Listing {
 public:
  Listing(Layout layout, bool json, bool csv)
      : layout_(std::move(layout)), json_(json), csv_(csv), table_(layout_.headings) {
    Strings names = layout_.csv_fields;
    for (std::string& name : names) std::replace(name.begin(), name.end(), '/', '.');
    if (csv_) printLine(fmt::to_string(fmt::join(names, ",")));
  }

  void add(const Json& object) {
    ++count_;
    if (json_) return printJson(object);
    if (csv_) {
      std::vector<Json> cells;
      for (const std::string& field : layout_.csv_fields) cells.push_back(lookup(object, field));
      return print(csvLine(cells));
    }
    if (table_.rows() == kRowsPerPage)
      print(std::exchange(table_, Table(layout_.headings)).toString());
    table_.add(layout_.cells(object));
  }

  // Gives the number of objects.
  std::int64_t finish() {
    if (table_.rows() > 0) print(table_.toString());
    if (count_ == 0 && !json_ && !csv_) tell("no records");
    return count_;
  }

 private:
  Layout layout_;
  bool json_;
  bool csv_;
  Table table_;
  std::int64_t count_ = 0;
};

std::string outcomeOf(const Json& record) {
  if (lookup(record, "status") != "finished") return asText(lookup(record, "status"));
  const Json& verdict = lookup(record, "memory/verdict");
  if (verdict.is_null() ? lookupAs<double>(record, "memory/oom_kills") > 0.0 : verdict == "oom")
    return "oom";
  return lookup(record, "exit_code").is_null() ? "?" : asText(lookup(record, "exit_code"));
}

Layout runLayout() {
  // New fields go at the end: sites read these by position.
  return {
      {"run",
       "id",
       "host",
       "uid",
       "job/scheduler",
       "job/id",
       "job/owner",
       "job/slot",
       "job/delivered",
       "status",
       "exit_code",
       "started",
       "ended",
       "wall_seconds",
       "suspended_seconds",
       "grant/mode",
       "grant/cpus",
       "grant/weight",
       "grant/placement",
       "grant/cpuset",
       "grant/perf",
       "grant/fallback",
       "grant/shared_seconds",
       "cpu/seconds",
       "cpu/user_seconds",
       "cpu/system_seconds",
       "cpu/setup_seconds",
       "cpu/average",
       "cpu/peak",
       "cpu/efficiency",
       "cpu/throttled_seconds",
       "cpu/waiting_seconds",
       "cpu/instructions_per_cycle",
       "memory/peak_bytes",
       "memory/peak_anon_bytes",
       "memory/limit_bytes",
       "memory/oom_kills",
       "io/read_bytes",
       "io/write_bytes",
       "verdict",
       "window",
       "cursor",
       "kind",
       "job/global_id",
       "job/group",
       "job/self_test",
       "memory/requested_bytes",
       "memory/efficiency",
       "memory/verdict",
       "measured_by",
       "job/starts",
       "cpu/foreign_seconds",
       "cpu/foreign_delay_seconds",
       "grant/requested_cpus",
       "cpu/demand",
       "cpu/borrowed_seconds",
       "io/waiting_seconds",
       "memory/waiting_seconds",
       "memory/needed_bytes",
       "memory/peak_swap_bytes",
       "cause",
       "advice/cpus",
       "advice/memory_bytes",
       "score/name",
       "score/per_cpu",
       "score/hours",
       "energy/joules",
       "energy/source",
       "gpus",
       "grant/held_by"},
      {"ENDED", "JOB", "OWNER", "EXIT", ">WALL", ">CPUS", ">CPU", ">PEAK", ">EFF", ">MEM",
       ">MEMEFF", "CAUSE", "FIGURES"},
      [](const Json& record) -> Strings {
        const auto field = [&](const char* path) -> const Json& { return lookup(record, path); };
        return {asLocalTime(field(field("ended").is_null() ? "recorded" : "ended"), "%m-%d %H:%M"),
                field("job/id").is_null() ? asText(field("id")).substr(0, 12)
                                          : shortened(asText(field("job/id")), 24),
                field("job/self_test") == true ? std::string(kSelfTestLabel)
                                               : shortened(asText(field("job/owner")), 12),
                outcomeOf(record),
                asDuration(field("wall_seconds")),
                field("grant/placement") == "backfill" ? "fill" : asText(field("grant/cpus")),
                asDuration(field("cpu/seconds")),
                asCores(field("cpu/peak")),
                asPercent(field("cpu/efficiency")),
                asBytes(field("memory/peak_bytes")),
                asPercent(field("memory/efficiency")),
                asText(field("cause")),
                field("measured_by") == "htcondor" ? "HTCondor's" : ""};
      }};
}

Layout totalsLayout(GroupBy group) {
  const std::string key(nameOf(group));
  constexpr std::array headings{"OWNER", "DAY (UTC)", "SLOT", "GROUP", "HOST", "KIND", "CAUSE"};
  return {{key,
           "runs",
           "wall_seconds",
           "cpu_seconds",
           "granted_cpu_seconds",
           "efficiency",
           "oom_kills",
           "memory_peak_bytes",
           "wasted_core_hours",
           "memory_efficiency",
           "wasted_gib_hours",
           "runs_measured_by_htcondor",
           "backfill_runs",
           "backfill_cpu_seconds",
           "score_name",
           "score_hours",
           "runs_without_score",
           "gpu_hours",
           "gpu_efficiency",
           "kwh"},
          {headings.at(static_cast<std::size_t>(group)), ">RUNS", ">SUM\nWALL", ">SUM\nCPU",
           ">SUM\nGRANTED", ">CPU\nEFF", ">SUM\nWASTED\nCORE-H", ">MAX\nMEM", ">MEM\nEFF",
           ">SUM\nWASTED\nGIB-H", ">SUM\nOOM", ">SUM\nBACK-\nFILL", ">SUM\nSCORE-H", ">SUM\nGPU-H",
           ">GPU\nEFF", ">SUM\nKWH"},
          [key](const Json& sum) -> Strings {
            return {sum[key].is_null() ? (key == "cause" ? "(unknown)" : "(none)")
                                       : shortened(asText(sum[key]), 40),
                    asText(sum["runs"]),
                    asDuration(sum["wall_seconds"]),
                    asDuration(sum["cpu_seconds"]),
                    asDuration(sum["granted_cpu_seconds"]),
                    asPercent(sum["efficiency"]),
                    asHours(sum["wasted_core_hours"]),
                    asBytes(sum["memory_peak_bytes"]),
                    asPercent(sum["memory_efficiency"]),
                    asHours(sum["wasted_gib_hours"]),
                    asText(sum["oom_kills"]),
                    asDuration(sum["backfill_cpu_seconds"]),
                    asHours(sum["score_hours"]),
                    asHours(sum["gpu_hours"]),
                    asPercent(sum["gpu_efficiency"]),
                    asHours(sum["kwh"])};
          }};
}

Layout windowLayout() {
  return {{"window", "user", "mode", "queued", "started", "seconds", "closed_seconds", "outcome",
           "exit_code", "outside_cpu_seconds", "quiet", "command"},
          {"QUEUED", "USER", "MODE", "OUTCOME", ">TIME", ">HELD", ">OUTSIDE", "COMMAND"},
          [](const Json& window) -> Strings {
            return {
                asLocalTime(window["queued"], "%m-%d %H:%M"),
                asText(window["user"]),
                asText(window["mode"]),
                asText(window["outcome"]),
                asDuration(window["seconds"]),
                fmt::to_string(window["held"].size()),
                asDuration(window["outside_cpu_seconds"]),
                shortened(fmt::to_string(fmt::join(window["command"].get<Strings>(), " ")), 20)};
          }};
}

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
  Listing listing(options.windows ? windowLayout()
                  : options.by    ? totalsLayout(*options.by)
                                  : runLayout(),
                  common.json, options.csv);
  UsageTotals all;
  if (options.windows) {
    const Config config = openNode(common.source);
    for (const Json& window : openHistory(StateDir(config.state_dir), config.ledger).windows(query))
      listing.add(window);
  } else if (options.by) {
    Query every_run = query;
    every_run.limit.reset();
    GroupTotals groups;
    runs->summarize(every_run, *options.by, [&](const Summary& run) {
      groups[run.group].add(run);
      all.add(run);
    });
    for (const Json& row : ranked(groups, nameOf(*options.by), query)) listing.add(row);
  } else {
    runs->forEach(query, [&](const Json& record) { listing.add(record); });
  }
  if (listing.finish() == kRecentRuns && recent_only)
    tell(fmt::format("these are the last {}; --all lists every one", kRecentRuns));
  for (const std::string& caveat : caveatsOf(all)) tell(caveat);
  return runs ? tellGaps(runs->gapsSince(query.since)) : 0;
}

}  // namespace runslot
