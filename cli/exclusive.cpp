#include <csignal>
#include <cstring>

#include "cli/benchmark.h"
#include "cli/commands.h"
#include "cli/counter_users.h"
#include "cli/text/when.h"
#include "cli/users.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/kinds/container/notes.h"
#include "core/repair/sweep.h"
#include "core/run/facts.h"
#include "core/store/scores.h"
#include "core/window/gate.h"
#include "core/window/holder.h"
#include "core/window/quiet.h"
#include "reports/text/figures.h"

namespace runslot {
namespace {

constexpr int kNotStrict = 123;

volatile std::sig_atomic_t interruption = 0;

void catchInterruptions() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // A signal that the caller ignores, as nohup does, stays ignored for the command too.
    if (std::signal(signal, [](int number) { interruption = number; }) == SIG_IGN)
      std::signal(signal, SIG_IGN);
  }
  std::signal(SIGPIPE, [](int) {});
}

Nanos lengthOf(const ExclusiveOptions& options, const Config& config) {
  if (!options.timeout) return config.window.longest;
  const auto length = parseDuration(*options.timeout);
  if (!length || *length == Nanos{} || *length > 365 * 24h) {
    throw Error(fmt::format("--timeout cannot be {}", inQuotes(*options.timeout)),
                "write a length of up to a year, such as 90, 15m or 1h30m");
  }
  return *length;
}

void requireFreePmu(const StateDir& dir, bool force) {
  std::vector<CounterUser> holders = counterUsers(dir);
  std::erase_if(holders, [](const CounterUser& holder) { return holder.yields_to_window; });
  if (holders.empty()) return;
  const std::string problem =
      fmt::format("the PMU is not free: perf events are held by {}", fmt::join(holders, ", "));
  if (!force) throw Error(problem, "stop them, or add --force to go on");
  tell(problem);
}

// Gives the exit code if the node never became quiet.
std::optional<int> awaitQuiet(WindowHolder& holder) {
  Strings shown;
  for (Strings left; !(left = holder.advance()).empty();
       std::this_thread::sleep_for(left.front().ends_with("to freeze") ? 5ms : 50ms)) {
    const std::string names = someOf(left);
    if (const int signal = interruption; signal != 0) {
      holder.close({{"outcome", "interrupted"}});
      tell(fmt::format(
          "interrupted while waiting for {}; the window is cancelled, and the command did not run",
          names));
      return 128 + signal;
    }
    if (!holder.keep()) {
      holder.close({{"outcome", "timeout"}});
      tell(
          fmt::format("timed out waiting for {}; the window is cancelled, and the command did not "
                      "run; raise --timeout, or use --freeze",
                      names));
      return kTimedOut;
    }
    if (uptime() - holder.window().queued.uptime > 200ms && std::exchange(shown, left) != left)
      tell(fmt::format("waiting for {}", names));
  }
  return std::nullopt;
}

// Warns of what a window cannot do on this node, before the window begins.
void warnOfLimits(const Config& config) {
  for (const std::string& name : missingCgroups(config.window.foreign_cgroups)) {
    tell(
        fmt::format("window.foreign_cgroups names {}, which does not exist, so the window cannot "
                    "drain or freeze it; correct the name",
                    inQuotes(name)));
  }
  Strings free;
  for (const Run& run : StateDir(config.state_dir).loadRuns()) {
    if (!run.enforced() && !run.ended()) free.push_back(run.toString());
  }
  for (const std::string& name : exemptContainers(config.state_dir))
    free.push_back("container " + name);
  if (!free.empty())
    tell(fmt::format("these jobs keep running in the window, since their mode is not enforce: {}",
                     someOf(free)));
  if (config.policy.mode != Mode::enforce) {
    tell(
        fmt::format("the node's mode is {}, so jobs that arrive will start in the window, "
                    "unless a rule enforces them",
                    nameOf(config.policy.mode)));
  }
}

// Gives the names that it has published.
Strings publish(const Config& config, const BenchmarkResult& result, bool quiet, bool strict) {
  for (const std::string& complaint : result.scores.complaints)
    tell(fmt::format("not published: {}", complaint));
  const char* why_not = result.exit_code != 0 ? "the command did not succeed"
                        : result.scores.values.empty()
                            ? "the command printed no `Name = value` line"
                        : strict && !quiet ? "the window was not quiet"
                                           : nullptr;
  if (why_not != nullptr) {
    tell(fmt::format("nothing is published, since {}", why_not));
    return {};
  }
  publishScores(config.ledger.scores(), result.scores.values, !quiet);
  refreshScoreGate(config);
  Strings names;
  for (const auto& [name, value] : result.scores.values) {
    tell(fmt::format("published {} = {}{}", name, dump(value), quiet ? "" : ", marked as noisy"));
    names.push_back(name);
  }
  return names;
}

std::string quietVerdict(const Json& findings) {
  const std::string outside =
      fmt::format("{} of CPU time went to others", asDuration(findings["outside_cpu_seconds"]));
  if (findings["quiet"] == true) return fmt::format("the window was quiet: {}", outside);
  Strings busiest;
  for (const Json& each : findings["strangers"]) {
    busiest.push_back(fmt::format("{} (pid {}, {})", asText(each["command"]), asText(each["pid"]),
                                  asDuration(each["cpu_seconds"])));
  }
  return fmt::format("the window was not quiet: {}{}", outside,
                     busiest.empty()
                         ? ", which have since ended"
                         : fmt::format("; the busiest were {}", fmt::join(busiest, ", ")));
}

int runInWindow(const Config& config, const ExclusiveOptions& options, const Strings& argv,
                WindowHolder& holder) {
  ::setenv("RUNSLOT_WINDOW", holder.window().token.c_str(), 1);
  const QuietMeter meter(StateDir(config.state_dir), holder.window());
  BenchmarkResult result;
  try {
    result = runBenchmark(argv, options.publish, [&] { return holder.keep(); });
  } catch (const SystemError& error) {
    tell(error.what());
    return error.code == ENOENT ? kNotFound : kCannotRun;
  }
  Json findings = meter.findings();
  findings["outcome"] = result.exit_code ? "finished" : "timeout";
  findings["exit_code"] = result.exit_code;
  const bool quiet = findings["quiet"];
  if (options.publish) findings["published"] = publish(config, result, quiet, options.strict);
  holder.close(findings);
  if (!result.exit_code) tell("the window timed out, and the command was stopped; raise --timeout");
  tell(quietVerdict(findings));
  const bool unsound = !quiet || (options.publish && findings["published"].empty());
  return options.strict && unsound && result.exit_code == 0 ? kNotStrict
                                                            : result.exit_code.value_or(kTimedOut);
}

}  // namespace

int exclusive(const Common& common, const ExclusiveOptions& options) {
  if (options.command.empty())
    throw Error("there is no command to run",
                "write it after --, as in `runslot exclusive -- ./benchmark`");
  const Config config = common.source.load();
  const StateDir dir(config.state_dir);
  const WindowSettings settings{config.window.foreign_cgroups, lengthOf(options, config)};
  if (!isRealRoot()) throw Error("only root can close the node", "run it with sudo");
  if (options.if_missing &&
      missingScores(config.required_scores, loadScores(config.ledger.scores())).empty()) {
    tell("no score in window.required_scores is missing, so the command is not run");
    return 0;
  }
  const std::string& name = options.command.front();
  const auto program = findProgram(name);
  if (!program) {
    const bool exists = name.find('/') != std::string::npos && present(name);
    tell(fmt::format("cannot run {}{}; the node stays open", inQuotes(name),
                     exists ? ": it is not executable" : ": no such command"));
    return exists ? kCannotRun : kNotFound;
  }
  Strings argv = options.command;
  argv.front() = *program;

  sweep(dir, config.ledger, config.reserved_cpus);
  if (const WindowQueue queue = dir.loadWindows();
      !queue.empty() && environment("RUNSLOT_WINDOW") == queue.front().token) {
    throw Error("this command runs in a window already, and would wait for itself",
                "run it without `runslot exclusive`");
  }
  for (const Run& run : dir.loadRuns()) {
    if (run.enforced() && includesCaller(run))
      throw Error(fmt::format("this command is part of {}, and would wait for itself", run),
                  "run it outside any job; `runslot exclusive -- runslot run` works");
  }
  warnOfLimits(config);
  // Check before the drain too, since that may take hours.
  if (options.counters && !options.force) requireFreePmu(dir, false);
  catchInterruptions();
  WindowHolder holder(dir,
                      {.quieting = options.freeze ? Quieting::freeze : Quieting::drain,
                       .admit = options.admit,
                       .user = callerName(),
                       .command = options.command,
                       .ledger = config.ledger},
                      settings);
  if (const auto code = awaitQuiet(holder)) return *code;
  if (options.counters) requireFreePmu(dir, options.force);
  if (interruption == 0) return runInWindow(config, options, argv, holder);
  holder.close({{"outcome", "interrupted"}});
  tell("interrupted; the window is cancelled, and the command did not run");
  return 128 + interruption;
}

}  // namespace runslot
