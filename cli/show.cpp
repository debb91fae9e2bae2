#include "cli/commands.h"
#include "cli/users.h"
#include "core/run/records.h"
#include "reports/one_job.h"
#include "reports/one_run.h"
#include "reports/text/figures.h"

namespace runslot {
namespace {

constexpr std::int64_t kMostRunsShown = 50;

std::vector<ListedRecord> runningNamed(const StateDir& dir, const std::string& name) {
  std::vector<ListedRecord> running;
  for (const Run& run : dir.mayReadRuns() ? dir.loadRuns() : std::vector<Run>{}) {
    const bool named = run.job.id == name ||
                       (run.job.name && matchesPattern(name, *run.job.name)) ||
                       run.id.starts_with(name) || (name.size() > 12 && run.key.starts_with(name));
    if (named && !run.ended()) running.emplace_back(liveRecord(dir, run));
  }
  return running;
}

void printRecord(const Common& common, const ListedRecord& record) {
  if (common.json) return printJson(record.json());
  print(describeRun(record, common.screen));
}

// The runs of one job, oldest first.
struct Named {
  std::vector<ListedRecord> records;
  Strings gaps;
};

Named findInLedgers(const Common& common, const SourceOptions& source, const std::string& name) {
  const auto [schedd, id] = splitGlobalId(*storedName(name));
  const Config config = source.isNode() ? openNode(common.source) : Config{};
  const StateDir dir(config.state_dir);
  // Read the running jobs first, since they may move to the ledger meanwhile.
  std::vector<ListedRecord> running =
      source.isNode() ? runningNamed(dir, id) : std::vector<ListedRecord>{};
  const auto runs = source.isNode() ? openNodeRuns(config) : runsOfCopies(source.ledgers);
  std::vector<ListedRecord> records;
  runs->forEach({.called = id, .limit = kMostRunsShown}, [&](const ListedRecord& record) {
    records.push_back(record);
    std::erase_if(running, [&](const Record& live) { return live.run == record.run; });
  });
  records.insert(records.end(), running.begin(), running.end());
  if (schedd)
    std::erase_if(records,
                  [&](const ListedRecord& record) { return record.job.global_id != name; });
  if (records.empty()) {
    std::ignore = tellGaps(runs->gaps());
    throw Error(fmt::format("no container or job is called {}", inQuotes(name)),
                source.isNode()
                    ? "`runslot status` and `runslot history` list them, and --pool asks HTCondor"
                    : "`runslot history --ledger` lists them");
  }
  keepOneContainer(records, id);
  if (const auto others = keepOneJob(records); !others.empty()) {
    const Error twice(fmt::format("{} could be {} or {}", id, asText(records.back().job.global_id),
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
  // Such as a pod's other containers, or a pod of that name in another namespace.
  std::map<std::string, std::string> others;
  for (const ListedRecord& record : records) {
    if (record.job.batch && record.job.batch != records.back().job.batch)
      others[*record.job.batch] = record.run;
  }
  for (const auto& [batch, run] : others)
    tell(fmt::format("the batch {} has one of that name too: {}", inQuotes(batch), asText(run)));
  if (records.size() > 1 && others.empty()) {
    tell(fmt::format("this is its latest run; the one before is {}",
                     asText(records[records.size() - 2].run)));
  }
  return tellGaps(gaps);
}

int showFromPool(const Common& common, SourceOptions source, const std::string& name) {
  auto [schedd, id] = splitGlobalId(name);
  if (!isJobId(id)) {
    throw Error(fmt::format("{} is not a job id", inQuotes(name)),
                "give one such as 14.0, or a GlobalJobId");
  }
  if (!source.schedd) source.schedd = schedd;
  Schedds schedds = scheddsOf(source);
  std::map<std::string, ListedRecord> found = schedds.find(id);
  if (schedd)
    std::erase_if(found, [&](const auto& job) { return job.second.job.global_id != name; });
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
    std::erase_if(found, [](const auto& job) { return job.second.job.owner != callerName(); });
    if (found.size() != 1) throw Error(twice);
    tell(fmt::format("{}; this is yours, from {}", twice.problem(), found.begin()->first));
  }
  printRecord(common, found.begin()->second);
  return tellGaps(schedds.gaps());
}

}  // namespace

Record recordNamed(const Common& common, const std::string& name) {
  try {
    return findInLedgers(common, {}, name).records.back();
  } catch (const Error& error) {
    if (error.remedy().find("--pool") == std::string::npos) throw;
    throw Error(error.problem(),
                fmt::format("ask as root on the job's node, or ask HTCondor with `runslot show "
                            "--pool {}`",
                            printable(name)));
  }
}

int show(const Common& common, const SourceOptions& source, const std::string& name) {
  if (const auto code = showCluster(common, source, name)) return *code;
  return source.pool ? showFromPool(common, source, name) : showFromLedgers(common, source, name);
}

}  // namespace runslot
