#pragma once

#include <optional>
#include <string>

#include "cli/sources.h"
#include "cli/text/output.h"
#include "core/store/config_source.h"
#include "reports/fit/wording.h"

// Each command gives the program's exit code.
namespace runslot {

// The flags that most commands have.
struct Common {
  ConfigSource source;
  Screen screen;
  bool json = false;
};

// For reports: reads as much of the config as possible and, as root, repairs what a crash has left.
// Commands that run every minute use `if_seen`, which looks only for obvious damage.
enum class Repair { always, if_seen };
[[nodiscard]] Config openNode(const ConfigSource& source, Repair repair = Repair::always);

[[nodiscard]] std::unique_ptr<Runs> openNodeRuns(const Config& config);
[[nodiscard]] std::unique_ptr<Runs> openRuns(const Common& common, const SourceOptions& source);

int status(const Common& common, bool node_only);
// Names the containers and commands that would break if our programs were removed. Prints nothing
// if there are none.
int listDependents(const Common& common);

struct HistoryOptions {
  Query query;  // with its times as they were typed
  std::optional<GroupBy> by;
  bool all = false;
  bool csv = false;
  bool windows = false;
  bool apel = false;
};
int exportToApel(const SourceOptions& source, const Query& query);
int history(const Common& common, const SourceOptions& source, HistoryOptions options);
int forecast(const Common& common, const SourceOptions& source, HistoryOptions options,
             const std::optional<std::string>& config);
int report(const Common& common, const SourceOptions& source, HistoryOptions options,
           const Path& output);

// Without a cluster, all that the caller may edit.
int fit(const Common& common, SourceOptions source, const std::optional<std::string>& cluster,
        FitAction action);

int show(const Common& common, const SourceOptions& source, const std::string& name);
// `name` is a cluster's, such as "14" or "ap1.example.org#14". Gives nullopt for any other name.
std::optional<int> showCluster(const Common& common, SourceOptions source, const std::string& name);
// The latest run of that name on this node, running or ended. Throws if there is none.
[[nodiscard]] Record recordNamed(const Common& common, const std::string& name);
int explain(const Common& common, const std::string& bundle_or_job);
int configCheck(const Common& common, const Strings& candidates);
int configShow(const Common& common);
int counters(const Common& common);
int metrics(const Common& common, const std::optional<std::string>& output);

struct ExclusiveOptions {
  Strings command;
  std::optional<std::string> timeout;
  bool freeze = false;
  bool admit = false;
  bool publish = false;
  bool strict = false;
  bool counters = false;
  bool force = false;
  bool if_missing = false;
};

struct RunOptions {
  Strings command;
  std::optional<std::string> cpus;
  std::optional<std::string> memory;
  std::optional<std::string> user;
  std::optional<std::string> name;
  std::optional<std::string> perf;
  Strings devices;
  bool backfill = false;
  bool wait = false;
};
int runCommand(const Common& common, const RunOptions& options);
int exclusive(const Common& common, const ExclusiveOptions& options);

// The startd's cron job.
int condorCron(const Common& common, bool once);

}  // namespace runslot
