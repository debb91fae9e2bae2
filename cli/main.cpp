#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/doctor/doctor.h"
#include "cli/setup/setup.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/condor/shared_config.h"
#include "core/model/record.h"
#include "core/node/confinement.h"
#include "core/store/state_format.h"

namespace runslot {
namespace {

CLI::Validator oneOf(const Strings& words) { return CLI::IsMember(words, CLI::ignore_case); }

template <NamedEnum E, typename Target>
CLI::Option* addChoice(CLI::App* app, const std::string& name, Target& target,
                       const std::string& help) {
  const auto names = namesOf(E{});
  const auto take = [&target](const std::string& word) { target = *fromName<E>(word); };
  return app->add_option_function<std::string>(name, take, help)
      ->transform(oneOf(Strings(names.begin(), names.end())));
}

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", "runslot " RUNSLOT_VERSION);
    app_.require_subcommand(0, 1)->fallthrough();
    app_.add_option("--runslot-config", config_,
                    "The config, instead of RUNSLOT_CONFIG or /etc/runslot/config.json")
        ->type_name("FILE");
    app_.add_option("--private", private_,
                    "Use a pool of your own CPUs, with its files in this folder; needs no root")
        ->type_name("DIR")
        ->excludes("--runslot-config");
    addChoice<Colour>(&app_, "--color", colour_, "Whether to use colour");
    addRun();
    addReports();
    addHistory();
    addFit();
    addForecast();
    addPage();
    addExclusive();
    addAdministration();
    addInternals();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(takeCommand(argc, argv), argv);
      if (!action_) throw CLI::CallForHelp();
      common_.source = chooseSource();
      common_.screen = screenFor(colour_);
      const int code = action_();
      flushOutput();
      return code;
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : failure(2);
    } catch (const std::exception& error) {
      tell(error.what());
      return failure(1);
    }
  }

 private:
  [[nodiscard]] ConfigSource chooseSource() const {
    const std::string name = app_.get_subcommands().at(0)->get_name();
    constexpr std::array takers{"run",    "status",  "show",    "history",
                                "report", "explain", "forecast"};
    const bool takes_it = std::count(takers.begin(), takers.end(), name) > 0 && source_.isNode();
    if (private_ && !takes_it) {
      throw Error(source_.isNode()
                      ? fmt::format("`{}` is for the whole node, and not for a private pool", name)
                      : "--private is a source of its own, like --pool and --ledger",
                  "leave --private out");
    }
    const auto folder = private_ || config_ ? private_ : environment("RUNSLOT_PRIVATE");
    return folder && takes_it ? ConfigSource::ofPrivatePool(*folder)
                              : ConfigSource::choose(config_);
  }

  // Three commands give the low codes a meaning of their own.
  [[nodiscard]] int failure(int usual) const {
    return app_.got_subcommand("exclusive") || app_.got_subcommand("run") ? kFailed
           : app_.got_subcommand("doctor")                                ? kDoctorFailed
                                                                          : usual;
  }

  CLI::App* command(CLI::App* parent, const std::string& name, const std::string& help,
                    const std::function<int()>& action) {
    return parent->add_subcommand(name, help)->callback([this, action] { action_ = action; });
  }

  CLI::App* listing(const std::string& name, const std::string& help,
                    const std::function<int()>& action) {
    CLI::App* app = command(&app_, name, help, action);
    app->add_flag("--json", common_.json, "Print one JSON object a line");
    return app;
  }

  void addRun() {
    CLI::App* app =
        command(&app_, "run", "Run a command as a job, on CPUs of its own and with a record",
                [&] { return runCommand(common_, run_); });
    app->add_option("--cpus", run_.cpus,
                    "CPUs of its own, or a fraction such as 0.5 (default: share the unowned CPUs)")
        ->type_name("N");
    app->add_flag("--wait", run_.wait,
                  "Wait for CPUs of its own, in order of arrival; without --cpus, for one");
    app->add_flag("--backfill", run_.backfill,
                  "Own nothing, and run on idle time; --cpus is then only a cap");
    app->add_option("--memory", run_.memory, "Its memory limit: 512M, 2G")->type_name("SIZE");
    app->add_option("--user", run_.user, "Run it as this user")->type_name("NAME");
    app->add_option("--name", run_.name, "What `status`, `show` and `history` call it")
        ->type_name("NAME");
    app->add_option("--perf", run_.perf, "What it may count: deny, self or node")
        ->type_name("MODE");
    app->add_option("--device", run_.devices,
                    "A GPU to place it near, such as /dev/nvidia0; may be repeated")
        ->type_name("PATH")
        ->allow_extra_args(false);
    app->add_option("command", run_.command, "The command and its arguments, after --");
  }

  void addReports() {
    listing("status", "Draw the node, and list the running jobs", [&] {
      return status(common_, node_only_);
    })->add_flag("--node", node_only_, "The node alone, without its jobs");
    CLI::App* app = listing("show", "One run or one cluster in full, with advice", [&] {
      // --ledger takes every word after it.
      if (operand_.empty() && source_.ledgers.size() < 2) throw CLI::RequiredError("name");
      if (operand_.empty()) {
        operand_ = source_.ledgers.back();
        source_.ledgers.pop_back();
      }
      return show(common_, source_, operand_);
    });
    app->add_option("name", operand_,
                    "A job's name or id, a cluster's id, or the start of a container's id");
    addSources(app);
    listing("explain", "Why a job got its CPUs, or what a container would get",
            [&] { return explain(common_, operand_); })
        ->add_option("name", operand_, "A job's name or id, or a bundle's folder or config.json")
        ->required();
    listing("counters", "Who holds perf events on this node", [&] { return counters(common_); });
    command(&app_, "metrics", "Print metrics for Prometheus",
            [&] { return metrics(common_, output_); })
        ->add_option("-o,--output", output_, "Replace this file atomically instead")
        ->type_name("FILE");
  }

  CLI::Option* addTimeout(CLI::App* app) {
    return app
        ->add_option("--timeout", source_.timeout,
                     "Give up on a schedd that is silent for this long (default 2m)")
        ->type_name("T");
  }

  void addSources(CLI::App* app) {
    app->add_flag("--pool", source_.pool, "Ask HTCondor's schedds instead; needs no root");
    app->add_option("--schedd", source_.schedd, "Ask only this schedd")
        ->type_name("NAME")
        ->needs("--pool");
    addTimeout(app)->needs("--pool");
    app->add_option("--ledger", source_.ledgers,
                    "Read these copies of nodes' ledgers instead, as one")
        ->type_name("FILE")
        ->excludes("--pool");
    // A job's ad has no name.
    if (CLI::Option* name = app->get_option_no_throw("--name")) name->excludes("--pool");
  }

  void addFilters(CLI::App* app) {
    Query& query = history_.query;
    app->add_option("--since", query.since,
                    "Ended at or after: 2026-03-01, 14:30, yesterday, \"2h ago\"")
        ->type_name("TIME");
    app->add_option("--until", query.until, "Ended before")->type_name("TIME");
    app->add_option("--owner", query.owner, "The job's owner");
    app->add_option("--group", query.group, "Its accounting group");
    app->add_option("--job", query.job, "A job, such as 14.0, or a cluster, such as 14");
    app->add_option("--name", query.name,
                    "The job's name; * stands for any text, as in --batch and --image");
    app->add_option("--batch", query.batch, "The set of like jobs that it belongs to");
    app->add_option("--image", query.image, "Its container's image");
    app->add_option("--status", query.status, "How it ended")
        ->transform(oneOf({"finished", "failed", "lost"}));
    app->add_flag_callback(
        "--wasteful", [&] { query.verdict = "wasteful"; },
        "Runs that used less than half of their grant");
    app->add_flag_callback(
           "--starved", [&] { query.verdict = "starved"; },
           "Runs that wanted more CPU time than they were granted or got")
        ->excludes("--wasteful");
    const auto verdicts = namesOf(MemoryVerdict{});
    app->add_option("--memory", query.memory_verdict, "The verdict on its memory")
        ->transform(oneOf(Strings(verdicts.begin(), verdicts.end())));
    const auto causes = namesOf(Cause{});
    app->add_option("--cause", query.cause, "Why it was slow, or left its grant unused")
        ->transform(oneOf(Strings(causes.begin(), causes.end())));
  }

  void addForecast() {
    CLI::App* app =
        listing("forecast", "What each placement would cost and gain, and which to choose",
                [&] { return forecast(common_, source_, history_, forecast_config_); });
    addChoice<GroupBy>(app, "--by", history_.by, "Whose losses and gains to list (default: owner)");
    app->add_option("--config", forecast_config_,
                    "Forecast this whole config, with its rules, instead of each placement")
        ->type_name("FILE");
    addFilters(app);
    addSources(app);
  }

  void addFit() {
    CLI::App* app = listing("fit", "Find the memory request with which waiting jobs get most done",
                            [&] { return fit(common_, source_, cluster_, fit_action_); });
    CLI::App* which = app->add_option_group("Jobs")->require_option(1);
    which->add_option("cluster", cluster_, "The number of an HTCondor cluster, or of a DAG");
    which->add_flag("--all")->description("Every cluster that you may edit");
    app->add_flag_callback(
        "--apply", [&] { fit_action_ = FitAction::apply; },
        "Edit the waiting jobs; one that fails with less runs again with its own request");
    app->add_flag_callback(
           "--undo", [&] { fit_action_ = FitAction::undo; }, "Give them their own request back")
        ->excludes("--apply");
    app->add_option("--schedd", source_.schedd, "Ask this schedd instead of this host's")
        ->type_name("NAME");
    addTimeout(app);
  }

  void addPage() {
    CLI::App* app = command(&app_, "report", "Write one HTML page of what was delivered and wasted",
                            [&] { return report(common_, source_, history_, *output_); });
    app->add_option("-o,--output", output_, "The file to write")->type_name("FILE")->required();
    addChoice<GroupBy>(app, "--by", history_.by,
                       "Whose figures to rank (default: delivery by group, waste by owner)");
    addFilters(app);
    addSources(app);
  }

  void addHistory() {
    CLI::App* app = listing("history", "List the runs that have ended",
                            [&] { return history(common_, source_, history_); });
    Query& query = history_.query;
    app->add_flag("--csv", history_.csv, "Print CSV")->excludes("--json");
    app->add_flag("-a,--all", history_.all,
                  "Every record; with no filter, the default is the last 20");
    app->add_option("-n,--limit", query.limit,
                    "List only the newest or largest N; with --after, the first N")
        ->check(CLI::Range(std::int64_t{0}, INT64_MAX).description(""));
    addFilters(app);
    addSources(app);
    addChoice<SortBy>(app, "--sort", query.sort, "The order, rising");
    app->add_flag("-r,--reverse", query.reverse, "Falling order");
    addChoice<GroupBy>(app, "--by", history_.by, "Totals for each group");
    app->add_option("--after", query.after, "What has come since this cursor, or \"start\"")
        ->type_name("CURSOR")
        ->excludes("--sort")
        ->excludes("--reverse")
        ->excludes("--pool")
        ->excludes("--ledger");
    CLI::Option* apel = app->add_flag("--apel", history_.apel,
                                      "Print a line for APEL for each job that has left a queue")
                            ->needs("--pool");
    for (const char* other : {"--csv", "--json", "--limit", "--group", "--status", "--wasteful",
                              "--starved", "--memory", "--cause", "--sort", "--reverse", "--by",
                              "--owner", "--job", "--name", "--batch", "--image"})
      apel->excludes(other);
    CLI::Option* windows =
        app->add_flag("--windows", history_.windows, "List benchmark windows instead");
    for (const char* other : {"--owner", "--job", "--status", "--wasteful", "--starved", "--sort",
                              "--reverse", "--by", "--after", "--group", "--memory", "--cause",
                              "--pool", "--ledger", "--name", "--batch", "--image"})
      windows->excludes(other);
  }

  void addExclusive() {
    CLI::App* app = command(&app_, "exclusive", "Run a command with the node to itself",
                            [&] { return exclusive(common_, exclusive_); });
    app->add_flag("--drain")->description("Wait for the jobs to end (the default)");
    app->add_flag("--freeze", exclusive_.freeze, "Suspend the jobs, and start at once")
        ->excludes("--drain");
    app->add_option("--timeout", exclusive_.timeout,
                    "The longest that waiting and running may take: 90, 15m, 1h30m")
        ->type_name("T");
    app->add_flag("--admit", exclusive_.admit, "Let in every new container that no scheduler sent");
    app->add_flag("--publish", exclusive_.publish,
                  "Keep the `Name = value` lines that the command prints");
    app->add_flag(
        "--strict", exclusive_.strict,
        "Publish nothing and exit 123 if the window was not quiet, or --publish got no score");
    app->add_flag("--if-missing", exclusive_.if_missing,
                  "Do nothing unless a score in window.required_scores is missing")
        ->needs("--publish");
    app->add_flag("--counters", exclusive_.counters, "Refuse if anything else holds perf events");
    app->add_flag("--force", exclusive_.force, "Name the holders, and go on")->needs("--counters");
    app->add_option("command", exclusive_.command, "The command and its arguments, after --");
  }

  void addAdministration() {
    CLI::App* app = listing("doctor", "Check the node, and run trial jobs",
                            [&] { return doctor(common_, doctor_); });
    app->add_option("--config", doctor_.candidate, "Check a config before it is deployed")
        ->type_name("FILE");
    app->add_flag("--no-trial", doctor_.no_trial, "Run no job");

    app = app_.add_subcommand("config", "Check the config's files, or print what is in force")
              ->require_subcommand(1);
    command(app, "check", "Check the files, without looking at the node", [&] {
      return configCheck(common_, candidates_);
    })->add_option("file", candidates_, "Files that are not deployed yet, instead of the node's");
    command(app, "show", "Print each setting, and the file that it came from", [&] {
      return configShow(common_);
    })->add_flag("--json", common_.json, "Print one JSON object a line");

    app = command(&app_, "setup",
                  "Connect Docker, Podman, containerd or HTCondor; restarts nothing", [&] {
                    setup_.config_file = absolute(common_.source.file);
                    setup_.root = canonical(Path(root_));
                    const int code = setup(integration_, setup_, setup_action_);
                    if (setup_action_ == SetupAction::write && setup_.root == "/")
                      shareConfig(common_.source);
                    return code;
                  });
    addChoice<Integration>(app, "what", integration_, "What to connect")->required();
    app->add_flag("--undo", setup_.undo, "Take it back");
    app->add_flag_callback(
        "--dry-run", [&] { setup_action_ = SetupAction::diff; }, "Show a diff, and write nothing");
    app->add_flag_callback(
           "--print", [&] { setup_action_ = SetupAction::print; },
           "Print the fragments, for Puppet or Ansible")
        ->excludes("--undo")
        ->excludes("--dry-run");
    app->add_flag_callback(
           "--check", [&] { setup_action_ = SetupAction::check; },
           "Write nothing, and exit 1 if anything would change")
        ->excludes("--dry-run")
        ->excludes("--print");
    app->add_option("--root", root_, "Work on the tree in this folder")
        ->check(CLI::ExistingDirectory);
    app->add_flag_callback(
        "--default", [&] { setup_.as_default = true; },
        "For containerd: send every pod through runslot");
    app->add_flag_callback(
           "--no-default", [&] { setup_.as_default = false; },
           "For containerd: only the pods that name its RuntimeClass (default at first)")
        ->excludes("--default");
    app->add_flag("--htcondor-only", setup_.htcondor_only,
                  "Send HTCondor's jobs through runslot, and no other container");
    app->add_flag_callback(
        "--all-jobs", [&] { setup_.all_jobs = true; },
        "For htcondor: plain and Apptainer jobs too (default on a new node)");
    app->add_flag_callback(
           "--containers-only", [&] { setup_.all_jobs = false; },
           "For htcondor: only its Docker jobs")
        ->excludes("--all-jobs");

    app = app_.add_subcommand("condor", "What HTCondor calls")->require_subcommand(1);
    command(app, "cron", "Publish the node's attributes and the jobs' usage", [&] {
      return condorCron(common_, once_);
    })->add_flag("--once", once_, "Print them once, and exit");
  }

  // For the package's scripts.
  void addInternals() {
    CLI::App* app = app_.add_subcommand("internal")->group("")->require_subcommand(1);
    command(app, "state-format", "", [] {
      printLine(fmt::to_string(kStateFormat));
      return 0;
    });
    command(app, "upgrade-setup", "", [&] {
      return upgradeSetup({.root = root_});
    })->add_option("--root", root_);
    command(app, "dependents", "", [&] { return listDependents(common_); });
    command(app, "unconfine", "", [&] {
      endConfinement(StateDir(common_.source.salvage().state_dir));
      return 0;
    });
  }

  // What follows "--" is a command of the user's, which the parser must not interpret.
  int takeCommand(int argc, char** argv) {
    char** const end = argv + argc;
    char** const dashes = std::find(argv, end, std::string_view("--"));
    constexpr std::array<std::string_view, 2> takers{"exclusive", "run"};
    if (dashes == end || std::find_first_of(argv, dashes, takers.begin(), takers.end()) == dashes)
      return argc;
    run_.command = exclusive_.command = Strings(dashes + 1, end);
    return static_cast<int>(dashes - argv);
  }

  CLI::App app_{"CPU grants, perf_event isolation and exact usage for batch jobs", "runslot"};
  std::function<int()> action_;
  std::optional<std::string> config_;
  std::optional<std::string> private_;
  Colour colour_ = Colour::automatic;
  Common common_;
  std::string operand_;
  Strings candidates_;
  std::optional<std::string> output_;
  std::optional<std::string> forecast_config_;
  bool node_only_ = false;
  bool once_ = false;
  SourceOptions source_;
  std::optional<std::string> cluster_;
  FitAction fit_action_ = FitAction::propose;
  HistoryOptions history_;
  ExclusiveOptions exclusive_;
  RunOptions run_;
  DoctorOptions doctor_;
  Integration integration_{};
  SetupRequest setup_;
  std::string root_ = "/";
  SetupAction setup_action_ = SetupAction::write;
};

}  // namespace
}  // namespace runslot

int main(int argc, char** argv) {
  runslot::reserveStandardDescriptors();
  return runslot::Program().run(argc, argv);
}
