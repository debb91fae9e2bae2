#include "cli/commands.h"
#include "cli/users.h"
#include "core/run/records.h"
#include "reports/cluster.h"

namespace runslot {
namespace {

// Each schedd counts its clusters from 1.
struct Clusters {
  std::map<std::string, ClusterSummary> by_schedd;
  std::string source;
  Strings gaps;
};

Clusters clustersInPool(const SourceOptions& source, const std::string& number) {
  Schedds schedds = scheddsOf(source);
  Clusters found;
  schedds.readCluster(number, [&](const std::string& schedd, const ListedRecord& record) {
    found.by_schedd[schedd].add(record);
  });
  found.gaps = schedds.gaps();
  return found;
}

Clusters clustersInLedgers(const Common& common, const SourceOptions& source,
                           const std::string& number) {
  Clusters found;
  const auto add = [&](const ListedRecord& record) {
    found.by_schedd[scheddOf(record.job.global_id)].add(record);
  };
  // The running ones come first, since they move to the ledger.
  std::map<std::string, Record> running;
  if (source.isNode() && ::geteuid() == 0) {
    const StateDir dir(common.source.salvage().state_dir);
    for (const Run& run : dir.loadRuns()) {
      if (!run.ended() && run.job.id.value_or("").starts_with(number + '.'))
        running[run.key] = liveRecord(dir, run);
    }
  }
  const auto runs = openRuns(common, source);
  runs->forEach({.job = number}, [&](const ListedRecord& record) {
    running.erase(record.run);
    add(record);
  });
  for (const auto& run : running) add(ListedRecord(run.second));
  found.source = runs->description() + ", which may not have all of its jobs";
  found.gaps = runs->gaps();
  return found;
}

// Of several clusters with one number, the caller's own is meant.
void keepOneCluster(Clusters& found, const std::string& number) {
  if (found.by_schedd.size() == 1) return;
  Strings names;
  for (const auto& cluster : found.by_schedd)
    names.push_back(fmt::format("{}#{}", cluster.first, number));
  const std::string problem =
      printable(fmt::format("{} could be {}", number, fmt::join(names, " or ")));
  std::erase_if(found.by_schedd,
                [](const auto& cluster) { return cluster.second.owner() != callerName(); });
  if (found.by_schedd.size() != 1) throw Error(problem, "give one of these names");
  tell(fmt::format("{}; this is yours, from {}", problem, found.by_schedd.begin()->first));
}

}  // namespace

std::optional<int> showCluster(const Common& common, SourceOptions source,
                               const std::string& name) {
  const auto parsed = parseClusterName(name);
  if (!parsed) return std::nullopt;
  const std::string number = fmt::to_string(parsed->number);
  const std::optional<std::string>& schedd = parsed->schedd;
  if (!source.schedd) source.schedd = schedd;
  Clusters found =
      source.pool ? clustersInPool(source, number) : clustersInLedgers(common, source, number);
  if (schedd)
    std::erase_if(found.by_schedd, [&](const auto& each) { return each.first != schedd; });
  if (found.by_schedd.empty()) {
    if (!source.pool) return std::nullopt;  // it may be the start of a container's id
    throw Error(fmt::format("no schedd {}knows the cluster {}",
                            tellGaps(found.gaps) != 0 ? "that has answered " : "", inQuotes(name)),
                "`condor_q` and `condor_history` list the jobs");
  }
  keepOneCluster(found, number);
  const auto& [its_schedd, cluster] = *found.by_schedd.begin();
  if (source.pool) found.source = "the schedd " + its_schedd;
  if (common.json) {
    Json summary = cluster.toJson();
    summary.update({{"cluster", number}, {"source", found.source}});
    printJson(summary);
  } else {
    print(cluster.toString(number, found.source, common.screen));
  }
  return tellGaps(found.gaps);
}

}  // namespace runslot
