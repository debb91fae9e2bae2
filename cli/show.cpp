#include <set>

#include "cli/commands.h"
#include "cli/reports/one_run.h"
#include "cli/text/figures.h"
#include "core/run/records.h"

namespace runslot {
namespace {

constexpr std::int64_t kMostRunsShown = 50;

std::vector<Json> runningNamed(const StateDir& dir, const std::string& name) {
  std::vector<Json> running;
  for (const Run& run : dir.mayReadRuns() ? dir.loadRuns() : std::vector<Run>{}) {
    const bool named = run.job.id == name || run.id.starts_with(name) ||
                       (name.size() > 12 && run.key.starts_with(name));
    if (named && !run.ended()) running.emplace_back(liveRecord(dir, run));
  }
  return running;
}

// Several runs of one container or one job are fine; a prefix of several containers is not.
void keepOneContainer(std::vector<Json>& records, const std::string& name) {
  const auto exact = [&](const Json& record) {
    return lookup(record, "id") == name || lookup(record, "job/id") == name;
  };
  if (std::any_of(records.begin(), records.end(), exact)) {
    std::erase_if(records, std::not_fn(exact));
    return;
  }
  std::set<std::string> ids;
  for (const Json& record : records) {
    if (ids.size() < 5) ids.insert(record.value("id", "").substr(0, name.size() + 12));
  }
  if (ids.size() > 1)
    throw Error(fmt::format("{} could be {}", inQuotes(name), fmt::join(ids, " or ")),
                "give more of the id");
}

// Of "ap1.example.org#14.0#1772000000", the schedd and the id. Of a short id, nothing and the id.
std::pair<std::optional<std::string>, std::string> splitGlobalId(const std::string& name) {
  const auto parts = split(name, '#');
  if (parts.size() != 3) return {std::nullopt, name};
  return {std::string(parts[0]), std::string(parts[1])};
}

// Each schedd counts its jobs from 1, so the runs of one id may be of several jobs. Keeps those of
// the latest, and gives the global ids of the others.
std::set<std::string> keepOneJob(std::vector<Json>& records) {
  const Json latest = lookup(records.back(), "job/global_id");
  std::set<std::string> others;
  std::erase_if(records, [&](const Json& record) {
    const Json& id = lookup(record, "job/global_id");
    if (id.is_null() || latest.is_null() || id == latest) return false;
    others.insert(asText(id));
    return true;
  });
  return others;
}

void printRecord(const Common& common, const Json& record) {
  if (common.json) return printJson(record);
  printRun(record, common.screen);
}

// The runs of one job, oldest first.
struct Named {
  std::vector<Json> records;
  Strings gaps;
};

Named findInLedgers(const Common& common, const SourceOptions& source, const std::string& name) {
  const auto [schedd, id] = splitGlobalId(name);
  const Config config = source.isNode() ? openNode(common.source) : Config{};
  const StateDir dir(config.state_dir);
  // The running ones come first, since they move to the ledger.
  std::vector<Json> running = source.isNode() ? runningNamed(dir, id) : std::vector<Json>{};
  const auto runs = source.isNode() ? openNodeRuns(config) : runsOfCopies(source.ledgers);
  std::vector<Json> records;
  runs->forEach({.name = id, .limit = kMostRunsShown}, [&](const Json& record) {
    records.push_back(record);
    std::erase_if(running, [&](const Json& live) { return live["run"] == record["run"]; });
  });
  records.insert(records.end(), running.begin(), running.end());
  if (schedd)
    std::erase_if(records,
                  [&](const Json& record) { return lookup(record, "job/global_id") != name; });
  if (records.empty()) {
    std::ignore = tellGaps(runs->gaps());
    throw Error(fmt::format("no container or job is called {}", inQuotes(name)),
                source.isNode()
                    ? "`runslot status` and `runslot history` list them, and --pool asks HTCondor"
                    : "`runslot history --ledger` lists them");
  }
  keepOneContainer(records, id);
  if (const auto others = keepOneJob(records); !others.empty()) {
    const Error twice(
        fmt::format("{} could be {} or {}", id, asText(lookup(records.back(), "job/global_id")),
                    fmt::join(others, " or ")),
        "give the global id");
    if (!source.isNode()) throw Error(twice);
    tell(twice.what());
  }
  return {std::move(records), runs->gaps()};
}

int showFromLedgers(const Common& common, const SourceOptions& source, const std::string& name) {
  const auto [records, gaps] = findInLedgers(common, source, name);
  printRecord(common, records.back());
  if (records.size() > 1) {
    tell(fmt::format("this is its latest run; the one before is {}",
                     asText(records[records.size() - 2]["run"])));
  }
  return tellGaps(gaps);
}

int showFromPool(const Common& common, SourceOptions source, const std::string& name) {
  auto [schedd, id] = splitGlobalId(name);
  if (!isJobId(id)) {
    throw Error(fmt::format("{} is no job's id", inQuotes(name)),
                "give one such as 14.0, or a GlobalJobId");
  }
  if (!source.schedd) source.schedd = schedd;
  Schedds schedds = scheddsOf(source);
  std::map<std::string, Json> found = schedds.find(id);
  if (schedd)
    std::erase_if(found,
                  [&](const auto& job) { return lookup(job.second, "job/global_id") != name; });
  if (found.empty()) {
    const bool partial = tellGaps(schedds.gaps()) != 0;
    throw Error(fmt::format("no schedd {}knows the job {}", partial ? "that has answered " : "",
                            inQuotes(name)),
                "`condor_q` and `condor_history` list the jobs");
  }
  if (found.size() > 1) {
    Strings names;
    for (const auto& job : found) names.push_back(job.first);
    const Error twice(
        fmt::format("the schedds {} each have a job {}", fmt::join(names, " and "), id),
        "name one with --schedd");
    std::erase_if(found,
                  [](const auto& job) { return lookup(job.second, "job/owner") != callerName(); });
    if (found.size() != 1) throw Error(twice);
    tell(fmt::format("{}; this is yours, from {}", twice.problem(), found.begin()->first));
  }
  printRecord(common, found.begin()->second);
  return tellGaps(schedds.gaps());
}

}  // namespace

Json recordNamed(const Common& common, const std::string& name) {
  return findInLedgers(common, {}, name).records.back();
}

int show(const Common& common, const SourceOptions& source, const std::string& name) {
  if (const auto code = showCluster(common, source, name)) return *code;
  return source.pool ? showFromPool(common, source, name) : showFromLedgers(common, source, name);
}

}  // namespace runslot
