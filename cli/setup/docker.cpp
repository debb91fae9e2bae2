#include "cli/setup/plan.h"
#include "cli/text/output.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/store/config_source.h"

namespace runslot {
namespace {

using Daemon = nlohmann::ordered_json;  // the admin's order of keys stays

constexpr const char* kDaemonFile = "/etc/docker/daemon.json";
// The files as they were before and after, for --undo.
constexpr const char* kMemoFile = "/var/lib/runslot/setup-docker.json";
constexpr const char* kRuntimeName = "runslot";
constexpr const char* kReloadDocker =
    "Run `systemctl reload docker` to apply it. Running containers go on.";

Daemon readDaemon(const SetupRequest& request) {
  const std::string text = request.read(kDaemonFile).value_or("");
  if (trim(text).empty() || trim(text) == "\xef\xbb\xbf") return Daemon::object();
  const Json checked = parseJson(text, request.place(kDaemonFile));
  const Json& runtimes = lookup(checked, "runtimes");
  const Json& name = lookup(checked, "default-runtime");
  if (!checked.is_object() || !(runtimes.is_null() || runtimes.is_object()) ||
      !(name.is_null() || name.is_string())) {
    throw Error(fmt::format("{} is not a valid Docker config", request.place(kDaemonFile)),
                R"(make it an object, with "runtimes" an object and "default-runtime" a name)");
  }
  return Daemon::parse(text);
}

// The command line of the dockerd that uses this daemon.json, if it runs.
std::optional<std::string> runningDockerd(const SetupRequest& request) {
  const auto pid = parseNumber<pid_t>(trim(request.read("/run/docker.pid").value_or("")));
  return pid && request.root == "/" ? readIfPresent(fmt::format("/proc/{}/cmdline", *pid))
                                    : std::nullopt;
}

// dockerd refuses to start when a flag and its file set the same thing.
void requireNoRuntimeFlags(const SetupRequest& request) {
  std::vector<std::pair<std::string, std::string>> sources{
      {"the running dockerd", runningDockerd(request).value_or("")}};
  std::vector<Path> files{"/etc/default/docker", "/etc/sysconfig/docker"};
  for (const Path folder : {"/etc/systemd/system", "/run/systemd/system", "/usr/lib/systemd/system",
                            "/lib/systemd/system"}) {
    files.push_back(folder / "docker.service");
    for (const std::string& name : listFolder(request.place(folder / "docker.service.d"))) {
      if (name.ends_with(".conf")) files.push_back(folder / "docker.service.d" / name);
    }
  }
  for (const Path& file : files)
    sources.emplace_back(request.place(file), request.read(file).value_or(""));
  for (const auto& [where, text] : sources) {
    for (const auto line : split(text, '\n')) {
      for (const char* flag : {"--add-runtime", "--default-runtime"}) {
        if (trim(line).find_first_of("#;") == 0 || line.find(flag) == std::string_view::npos)
          continue;
        throw Error(fmt::format("{} gives dockerd the flag {}, and it would not start with "
                                "runtimes in daemon.json too",
                                where, flag),
                    "move its runtimes to daemon.json, and run this again");
      }
    }
  }
}

Daemon ownEntry(const SetupRequest& request) {
  Daemon entry{{"path", sibling("runslot-runtime").native()}};
  if (request.config_file != kDefaultConfigFile)
    entry["runtimeArgs"] = {fmt::format("--runslot-config={}", request.config_file)};
  return entry;
}

std::string defaultRuntimeOf(const Daemon& daemon) {
  return daemon.value("default-runtime", "runc");
}

// The program behind one of Docker's runtimes, unless that is its plain runc.
std::optional<std::string> programToChain(const Daemon& daemon, const std::string& name) {
  if (name == "runc" || name == "io.containerd.runc.v2" || name == kRuntimeName || name.empty())
    return std::nullopt;
  const Json entry =
      Json::parse(daemon.dump()).value("runtimes", Json::object()).value(name, Json());
  if (!lookup(entry, "path").is_string() || !lookup(entry, "runtimeArgs").empty()) {
    throw Error(
        fmt::format("Docker's default runtime {} is not a plain program, and so cannot be chained",
                    inQuotes(name)),
        R"(put it and its arguments in a script, and give that as its "path" in daemon.json)");
  }
  if (Path(entry["path"].get<std::string>()).filename() == "runslot-runtime") return std::nullopt;
  return entry["path"].get<std::string>();
}

class Memo {
 public:
  explicit Memo(const SetupRequest& request)
      : request_(request), stored_(readStored(request.place(kMemoFile)).value_or(Json::object())) {}

  // The memo keeps its first "before", as long as the admin has changed nothing in between.
  FileChange noted(const Path& file, const std::string& text) {
    if (request_.read(file) != text)
      stored_[file] = {{"before", untouched(file) ? before(file) : request_.read(file)},
                       {"after", text}};
    return {file, text};
  }
  [[nodiscard]] bool knows(const Path& file) const { return stored_.contains(file); }
  [[nodiscard]] bool untouched(const Path& file) const {
    return knows(file) && stored_[file]["after"] == Json(request_.read(file));
  }
  [[nodiscard]] std::optional<std::string> before(const Path& file) const {
    return knows(file) ? lookupAs<std::string>(stored_[file], "before") : std::nullopt;
  }

  Json& defaultRuntime() { return stored_["default-runtime"]; }
  [[nodiscard]] FileChange saved() const { return {kMemoFile, dump(stored_, 2) + '\n'}; }

 private:
  const SetupRequest& request_;
  Json stored_;
};

void restoreDefault(const SetupRequest& request, Daemon& daemon, const Json& name) {
  if (daemon.value("default-runtime", "") != kRuntimeName) return;
  if (name.is_string()) {
    daemon["default-runtime"] = name.get<std::string>();
  } else if (runningDockerd(request)) {
    daemon["default-runtime"] = "runc";  // a reload leaves alone what the file does not set
  } else {
    daemon.erase("default-runtime");
  }
}

Path runtimeDropIn(const SetupRequest& request) {
  const Path folder = ConfigSource{request.config_file}.dropInFolder();
  return folder.empty() ? folder : folder / kRuntimeDropIn;
}

// The "runtime" of runslot's config, with or without our drop-in.
std::string configuredRuntime(const SetupRequest& request, bool with_ours) {
  const ConfigSource source{request.place(request.config_file), false, request.root != "/"};
  ConfigFiles files = source.files();
  std::erase_if(files, [&](const ConfigFile& file) {
    return !with_ours && file.name.filename() == kRuntimeDropIn;
  });
  return salvageConfig(files).runtime;
}

// The program of Docker's default runtime, or of the one that was the default before runslot.
std::optional<std::string> programInChain(const Daemon& daemon, const Json& earlier) {
  if (defaultRuntimeOf(daemon) != kRuntimeName)
    return programToChain(daemon, defaultRuntimeOf(daemon));
  const bool remains = earlier.is_string() &&
                       daemon.value("runtimes", Daemon()).contains(earlier.get<std::string>());
  return remains ? programToChain(daemon, earlier.get<std::string>()) : std::nullopt;
}

// The chained runtime goes in a drop-in of our own, which configuration management does not
// overwrite.
SetupPlan planChain(const SetupRequest& request, const Daemon& daemon, const Json& earlier) {
  const auto program = programInChain(daemon, earlier);
  const Path drop_in = runtimeDropIn(request);
  // Without the memo, nobody knows that the drop-in is stale.
  const bool known = earlier.is_string() || defaultRuntimeOf(daemon) != kRuntimeName;
  if (!program)
    return known && !drop_in.empty() ? SetupPlan{{{drop_in, std::nullopt}}} : SetupPlan{};
  const std::string admins = configuredRuntime(request, false);
  if (admins != *program && Path(admins).filename() != "runc") {
    // A "runtime" that the admin has set since `setup` wins over the chained one.
    if (defaultRuntimeOf(daemon) == kRuntimeName) return {{{drop_in, std::nullopt}}};
    throw Error(fmt::format("Docker's default runtime is {}, but runslot's config names {}",
                            *program, admins),
                "make the two agree, and run this again");
  }
  if (drop_in.empty()) {
    if (admins == *program) return {};
    throw Error(fmt::format("{} cannot have drop-ins, and runslot needs one to keep {} in use",
                            request.config_file, *program),
                "give it a name that ends in .json");
  }
  const std::string text = fmt::format(
      "// Written by `runslot setup docker`: this was Docker's default runtime.\n{{\"runtime\": "
      "{}}}\n",
      dump(*program));
  return {
      {{drop_in, text}}, "", {fmt::format("runslot passes each container on to {}.", *program)}};
}

SetupPlan planInstall(const SetupRequest& request, Daemon daemon, Memo& memo) {
  requireNoRuntimeFlags(request);
  SetupPlan plan = planChain(request, daemon, memo.defaultRuntime());
  plan.how_to_apply = kReloadDocker;
  const Daemon before = daemon;
  if (daemon.value("default-runtime", "") != kRuntimeName) {
    memo.defaultRuntime() = daemon.contains("default-runtime")
                                ? Json(daemon["default-runtime"].get<std::string>())
                                : Json();
  }
  daemon["runtimes"][kRuntimeName] = ownEntry(request);
  if (request.htcondor_only) {
    restoreDefault(request, daemon, memo.defaultRuntime());
    plan.advice.emplace_back(
        "Then run `runslot setup htcondor`, which makes its jobs ask for this runtime.");
  } else {
    daemon["default-runtime"] = kRuntimeName;
  }
  if (daemon == before) return plan;
  plan.changes.push_back(memo.noted(kDaemonFile, daemon.dump(2) + '\n'));
  plan.changes.insert(plan.changes.begin(), memo.saved());
  return plan;
}

int containersNamingUs(const SetupRequest& request, const Daemon& daemon) {
  const Path folder = request.place(daemon.value("data-root", "/var/lib/docker")) / "containers";
  const Strings ids = listFolder(folder);
  return static_cast<int>(std::count_if(ids.begin(), ids.end(), [&](const std::string& id) {
    return lookup(readStored(folder / id / "hostconfig.json").value_or(Json()), "Runtime") ==
           kRuntimeName;
  }));
}

SetupPlan planUndo(const SetupRequest& request, Daemon daemon, Memo& memo) {
  if (!daemon.contains("runtimes") || !daemon["runtimes"].contains(kRuntimeName)) return {};
  SetupPlan plan{{}, kReloadDocker};
  // Until it is reloaded, dockerd goes on making containers that name us.
  const bool more_may_come =
      runningDockerd(request) && daemon.value("default-runtime", "") == kRuntimeName;
  const int named = containersNamingUs(request, daemon);
  restoreDefault(request, daemon, memo.defaultRuntime());
  const bool condor_names_us =
      request.read(kCondorConfigFile).value_or("").find(kOwnRuntimeFlag) != std::string::npos;
  if (named > 0 || more_may_come || condor_names_us) {
    const std::string program = configuredRuntime(request, true);
    daemon["runtimes"][kRuntimeName] = {{"path", program}};
    const FileChange change = memo.noted(kDaemonFile, daemon.dump(2) + '\n');
    plan.changes = {memo.saved(), change};
    plan.advice.push_back(fmt::format(
        "The runtime name \"runslot\" stays, and now means {}, since containers may still name it "
        "({} now). Once they are removed, take it out of {}.",
        program, named, kDaemonFile));
    if (condor_names_us)
      plan.advice.emplace_back("HTCondor's jobs name it until `runslot setup htcondor --undo`.");
    return plan;
  }
  daemon["runtimes"].erase(kRuntimeName);
  if (daemon["runtimes"].empty()) daemon.erase("runtimes");
  const auto original = memo.before(kDaemonFile);
  const bool reload_needs_default =
      runningDockerd(request) && daemon.value("default-runtime", "") == "runc";
  const bool exact = memo.untouched(kDaemonFile) && !reload_needs_default &&
                     original.value_or("").find("\"runslot\"") == std::string::npos;
  plan.changes.push_back({kDaemonFile, exact ? original : daemon.dump(2) + '\n'});
  if (!runtimeDropIn(request).empty())
    plan.changes.push_back({runtimeDropIn(request), std::nullopt});
  if (memo.untouched(request.config_file))  // release 0.1.0 wrote the runtime there
    plan.changes.push_back({request.config_file, memo.before(request.config_file)});
  plan.changes.push_back({kMemoFile, std::nullopt});
  return plan;
}

}  // namespace

SetupPlan planDocker(const SetupRequest& request) {
  // A file that does not name us need not even be well formed.
  if (request.undo &&
      request.read(kDaemonFile).value_or("").find(kRuntimeName) == std::string::npos)
    return {};
  Memo memo(request);
  return (request.undo ? planUndo : planInstall)(request, readDaemon(request), memo);
}

SetupPlan upgradeDocker(SetupRequest request) {
  const Json stored = readStored(request.place(kDaemonFile)).value_or(Json());
  if (lookup(stored, "default-runtime") != kRuntimeName ||
      lookup(stored, "runtimes/runslot/path") != sibling("runslot-runtime").native() ||
      ::access(request.place(kMemoFile).c_str(), R_OK) != 0)
    return {};
  request.config_file =
      configFileIn(lookupAs<Strings>(stored, "runtimes/runslot/runtimeArgs").value_or(Strings{}));
  return planChain(request, readDaemon(request), Memo(request).defaultRuntime());
}

std::string dockerFragment(const SetupRequest& request) {
  requireNoRuntimeFlags(request);
  const Daemon daemon = readDaemon(request);
  if (const auto program = programToChain(daemon, defaultRuntimeOf(daemon))) {
    tell(
        fmt::format("to keep Docker's default runtime, also set \"runtime\": {} in {} or a drop-in",
                    dump(*program), request.config_file));
  }
  Daemon fragment;
  fragment["runtimes"][kRuntimeName] = ownEntry(request);
  if (!request.htcondor_only) fragment["default-runtime"] = kRuntimeName;
  return fragment.dump(2) + '\n';
}

bool dockerUsesUsOnRequestOnly(const SetupRequest& request) {
  const Json daemon = readStored(request.place(kDaemonFile)).value_or(Json());
  return lookupAs<std::string>(daemon, "runtimes/runslot/path")
             .value_or("")
             .ends_with("runslot-runtime") &&
         lookup(daemon, "default-runtime") != kRuntimeName;
}

}  // namespace runslot
