#include "cli/doctor/findings.h"
#include "core/base/files.h"
#include "core/base/random.h"
#include "core/base/subprocess.h"
#include "core/condor/ads.h"
#include "core/condor/startd_config.h"
#include "core/kernel/systemd.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

// The job wrapper is a static program, so the container's root file system needs nothing else.
Json trialSpec() {
  const Json program{{"destination", "/program"},
                     {"type", "bind"},
                     {"source", sibling("runslot-job")},
                     {"options", {"bind", "ro"}}};
  const Json proc{{"destination", "/proc"}, {"type", "proc"}, {"source", "proc"}};
  const Json dev{{"destination", "/dev"}, {"type", "tmpfs"}, {"source", "tmpfs"}};
  Json spec{
      {"ociVersion", "1.0.2"}, {"root", {{"path", "rootfs"}}}, {"mounts", {program, proc, dev}}};
  spec["process"] = {
      {"args", {"/program", "--version"}}, {"cwd", "/"}, {"user", {{"uid", 0}, {"gid", 0}}}};
  spec["linux"]["namespaces"] = {{{"type", "pid"}}, {{"type", "mount"}}};
  return spec;
}

// A folder with a config for one trial job. The job is always recorded, whatever the rules say, and
// never in the node's ledger.
class Trial {
 public:
  Trial(const ConfigSource& source, bool apart)
      : folder_(fmt::format("/run/runslot-trial-{}", randomHex(8))) {
    makeFolder(folder_, 0755);
    Json config = mergedSettings(source.files());
    if (lookup(config, "mode") == "off") config["mode"] = "observe";
    config["ledger"] = folder_ / "usage.db";
    if (apart) {
      config["state_dir"] = folder_ / "state";
      config.erase("confine_cgroups");
    }
    replaceFile(configFile(), dump(config));
    // The gate follows the scores beside the ledger.
    if (const auto scores = readIfPresent(source.salvage().ledger.scores()))
      replaceFile(folder_ / "scores.json", *scores);
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    std::error_code ignored;
    remove_all(folder_, ignored);
  }

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] Path configFile() const { return folder_ / "runslot.json"; }

  // Nothing until the job has been recorded.
  [[nodiscard]] std::optional<Record> record() const {
    const Config config = ConfigSource{configFile(), true}.load();
    const StateDir dir(config.state_dir);
    std::optional<Record> record;
    flushSpool(dir, 5s);
    openHistory(dir, config.ledger).forEach({}, [&](const Record& found) { record = found; });
    return record;
  }

 private:
  Path folder_;
};

// A trial would have to wait at the gate.
bool skipIfClosed(Findings& findings, const ConfigSource& source) {
  if (StateDir(source.salvage().state_dir).liveWindows().empty()) return false;
  findings.pass("skipped, since a benchmark window has the node");
  return true;
}

void judge(Findings& findings, std::string_view what, const std::optional<Record>& record) {
  if (!record || record->status != Status::finished || !record->cpu.seconds) {
    throw Error(fmt::format("a trial {} ran, but its usage was not recorded", what),
                "see the system log");
  }
  findings.pass(fmt::format("a {} ran on CPUs {}, and was recorded", what, record->grant.cpuset));
}

// A starter can run a job from a file, with no startd or shadow.
Captured runStarter(const Trial& trial, const std::string& job_ad) {
  const Path& folder = trial.folder();
  makeFolder(folder / "execute", 01777);
  replaceFile(folder / "job.ad", job_ad, {0644});
  Strings settings = inherited({"CONDOR_CONFIG"});
  settings.insert(settings.end(), {fmt::format("RUNSLOT_CONFIG={}", trial.configFile()),
                                   fmt::format("_CONDOR_EXECUTE={}", folder / "execute"),
                                   "_CONDOR_USE_PROCD=false", "_CONDOR_STARTER_DEBUG="});
  Strings argv{
      condorSetting("STARTER"), "-f",          "-t", "-slot-name", "runslot-trial", "-job-input-ad",
      folder / "job.ad",        "-job-stdout", "-"};
  if (!systemdRuns()) return capture(argv, 60s, "", settings);
  // The starter makes cgroups beside its own, and so gets a slice to itself.
  const std::string slice = fmt::format("runslot_trial_{}.slice", randomHex(8));
  argv.insert(argv.begin(), {findProgram("systemd-run").value_or("systemd-run"), "--quiet",
                             "--scope", "--property=Delegate=yes", "--slice", slice});
  Captured result = capture(argv, 60s, "", settings);
  std::ignore = capture({findProgram("systemctl").value_or("systemctl"), "stop", slice}, 30s);
  return result;
}

}  // namespace

void tryContainer(Findings& findings, const ConfigSource& source, bool apart) {
  if (skipIfClosed(findings, source)) return;
  const Trial trial(source, apart);
  const Path& folder = trial.folder();
  makeFolder(folder / "rootfs", 0700);
  replaceFile(folder / "config.json", dump(trialSpec()));
  Strings argv{sibling("runslot-runtime"), "--runslot-config", trial.configFile(), "--root",
               folder / "root"};
  if (systemdRuns()) argv.emplace_back("--systemd-cgroup");
  argv.insert(argv.end(), {"run", "--bundle", folder, folder.filename()});
  const Captured result = capture(argv, 60s);
  if (result.code != 0 || !result.out.starts_with("runslot-job")) {
    throw Error(fmt::format("a trial container failed with exit code {}", result.code),
                std::string(trim(result.err)));
  }
  judge(findings, "container", trial.record());
}

void tryPlainJob(Findings& findings, const ConfigSource& source, bool apart) {
  if (skipIfClosed(findings, source)) return;
  const Trial trial(source, apart);
  const Captured result =
      runStarter(trial, adLines({{"Cmd", sibling("runslot-hook")},
                                 {"Args", "--version"},
                                 {"Owner", "nobody"},
                                 {"OsUser", "nobody"},  // what HTCondor 25 reads instead
                                 {"JobUniverse", 5},
                                 {"ClusterId", 0},
                                 {"ProcId", 0}}));
  if (result.out.find("runslot-hook") == std::string::npos) {
    const auto log = split(trim(result.err), '\n');
    throw Error("HTCondor's starter did not run a trial job",
                fmt::format("see the system log; the starter's own log ends with: {}",
                            fmt::join(log.end() - std::min<std::ptrdiff_t>(std::ssize(log), 4),
                                      log.end(), " ")));
  }
  std::optional<Record> record;
  waitUntil(10s, [&] { return (record = trial.record()).has_value(); });
  judge(findings, "plain job", record);
}

}  // namespace runslot
