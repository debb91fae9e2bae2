#include "cli/reports/cluster.h"

#include "cli/reports/advice.h"
#include "cli/text/figures.h"
#include "cli/text/table.h"

namespace runslot {
namespace {

void printCounts(const Json& summary) {
  Strings parts;
  for (const auto& [name, words] :
       {std::pair{"complete", "ran to the end"},
        {"running", "still running"},
        {"waiting", "still waiting"},
        {"held", "held"},
        {"failed", "failed or cut short"},
        {"brief", "too short to judge"},
        {"measured_by_htcondor", "without runslot, so with HTCondor's own figures"},
        {"of_earlier_releases", "from an earlier release of runslot"}}) {
    if (const Json& count = lookup(summary["counts"], name); !count.is_null())
      parts.push_back(fmt::format("{} {}", asCount(count), words));
  }
  printLine(fmt::format("{}: {}.", counted(summary["runs"], "run"), fmt::join(parts, "; ")));
}

void printFigures(const Json& figures) {
  using Format = std::string (*)(const Json&);
  Table table({"", ">MEDIAN", ">95%", ">LARGEST", "OUTLIERS"});
  for (const auto& [name, label, format] :
       {std::tuple<const char*, const char*, Format>{"wall_seconds", "Wall time", asDuration},
        {"cpu_average", "CPUs used", asCores},
        {"cpu_demand", "CPUs wanted", asCores},
        {"memory_needed_bytes", "Memory needed", asBytes},
        {"memory_peak_bytes", "Memory peak", asBytes}}) {
    const Json& figure = lookup(figures, name);
    if (lookup(figure, "median").is_null()) continue;
    Strings outliers;
    for (const Json& each : figure["outliers"])
      outliers.push_back(fmt::format("{} ({})", asText(each["job"]), format(each["value"])));
    table.add({label, format(figure["median"]), format(figure["p95"]), format(figure["largest"]),
               outliers.empty() ? "-" : fmt::to_string(fmt::join(outliers, ", "))});
  }
  if (table.rows() > 0) print('\n' + table.toString());
}

void printCauses(const Json& causes) {
  std::vector<std::pair<std::string, std::int64_t>> ranked;
  for (const auto& cause : causes.items()) ranked.emplace_back(cause.key(), cause.value());
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& one, const auto& other) { return one.second > other.second; });
  Table table({">RUNS", "CAUSE", ""});
  for (const auto& [name, count] : ranked)
    table.add({asCount(count), name, std::string(explanationOf(*fromName<Cause>(name)))});
  if (table.rows() > 0) print('\n' + table.toString());
}

}  // namespace

void printCluster(const Json& summary, const Screen& screen) {
  const Json& owner = summary["owner"];
  printLine(screen.painted(
      fmt::format("Cluster {}{}, from {}", asText(summary["cluster"]),
                  owner.is_null() ? "" : " of " + asText(owner), asText(summary["source"])),
      "1"));
  printCounts(summary);
  printFigures(summary["figures"]);
  printCauses(summary["causes"]);

  const Strings for_all = submitLines(summary["advice"]);
  if (for_all.empty()) return;
  printLine(fmt::format("\nIt was submitted with {}.",
                        fmt::join(submitLines(summary["request"]), " and ")));
  printLine(screen.painted("This request is safe for all of these runs:", "1"));
  for (const std::string& line : for_all) printLine("  " + line);
  if (const Strings less = submitLines(summary["advice_of_complete"]);
      !less.empty() && less != for_all)
    printLine(fmt::format("Those that ran to the end would do with {}.", fmt::join(less, " and ")));
}

}  // namespace runslot
