#include <csignal>
#include <cstring>

#include "cli/benchmark.h"
#include "cli/commands.h"
#include "cli/holders.h"
#include "cli/text/figures.h"
#include "cli/text/when.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/lifecycle/gate.h"
#include "core/lifecycle/holder.h"
#include "core/lifecycle/quiet.h"
#include "core/lifecycle/sweep.h"

namespace runslot {
namespace {

constexpr int kTimedOut = 124;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

volatile std::sig_atomic_t interruption = 0;

void catchInterruptions() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // One that the caller ignores, as nohup does, stays ignored for the command too.
    if (std::signal(signal, [](int number) { interruption = number; }) == SIG_IGN)
      std::signal(signal, SIG_IGN);
  }
  std::signal(SIGPIPE, [](int) {});
}

Nanos lengthOf(const ExclusiveOptions& options, const Config& config) {
  if (!options.timeout) return config.window.longest;
  const auto length = parseDuration(*options.timeout);
  if (!length || *length == Nanos{} || *length > 365 * 24h) {
    throw Error(cat("--timeout cannot be ", inQuotes(*options.timeout)),
                "write a length of up to a year, such as 90, 15m or 1h30m");
  }
  return *length;
}

void requireFreePmu(const StateDir& dir, bool force) {
  std::vector<KnownHolder> holders = knownHolders(dir);
  std::erase_if(holders, [](const KnownHolder& holder) { return holder.yields_to_window; });
  if (holders.empty()) return;
  const std::string problem =
      cat("the PMU is not free: perf events are held by ", join(holders, ", "));
  if (!force) throw Error(problem, "stop them, or add --force to go on");
  tell(problem);
}

// Gives the exit code if the node never became quiet.
std::optional<int> awaitQuiet(WindowHolder& holder) {
  Strings shown;
  for (Strings left; !(left = holder.advance()).empty();
       std::this_thread::sleep_for(left.front().ends_with("to freeze") ? 5ms : 50ms)) {
    const std::size_t more = left.size() - std::min<std::size_t>(left.size(), 8);
    const std::string names =
        cat(join(Strings(left.begin(), left.end() - static_cast<std::ptrdiff_t>(more)), ", "),
            more > 0 ? cat(" and ", more, " more") : "");
    if (const int signal = interruption; signal != 0) {
      holder.close({{"outcome", "interrupted"}});
      tell(cat("interrupted while waiting for ", names,
               "; the window is closed, and the command did not run"));
      return 128 + signal;
    }
    if (!holder.keep()) {
      holder.close({{"outcome", "timeout"}});
      tell(cat(
          "timed out waiting for ", names,
          "; the window is closed, and the command did not run; raise --timeout, or use --freeze"));
      return kTimedOut;
    }
    if (uptime() - holder.window().queued.uptime > 200ms && std::exchange(shown, left) != left)
      tell(cat("waiting for ", names));
  }
  return std::nullopt;
}

void publish(const Config& config, const BenchmarkResult& result) {
  for (const std::string& complaint : result.scores.complaints)
    tell(cat("not published: ", complaint));
  if (result.exit_code != 0) return tell("nothing is published, since the command did not succeed");
  if (result.scores.values.empty())
    return tell("nothing is published, since the command printed no `Name = value` line");
  publishScores(config.ledger.scores(), result.scores.values);
  refreshScoreGate(config);
  for (const auto& [name, value] : result.scores.values)
    tell(cat("published ", name, " = ", dump(value)));
}

std::string quietVerdict(const Json& findings) {
  const std::string outside =
      cat(asDuration(findings["outside_cpu_seconds"]), " of CPU time went to others");
  if (findings["quiet"] == true) return cat("the window was quiet: ", outside);
  Strings busiest;
  for (const Json& each : findings["strangers"]) {
    busiest.push_back(cat(asText(each["command"]), " (pid ", asText(each["pid"]), ", ",
                          asDuration(each["cpu_seconds"]), ')'));
  }
  return cat("the window was not quiet: ", outside,
             busiest.empty() ? ", which have since ended"
                             : cat("; the busiest were ", join(busiest, ", ")));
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
  if (options.publish) publish(config, result);
  holder.close(findings);
  if (!result.exit_code) tell("the window timed out, and the command was stopped; raise --timeout");
  tell(quietVerdict(findings));
  return result.exit_code.value_or(kTimedOut);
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
  const std::string& name = options.command.front();
  const auto program = findProgram(name);
  if (!program) {
    const bool exists = name.find('/') != std::string::npos && present(name);
    tell(cat("cannot run ", inQuotes(name), exists ? ": it is not executable" : ": no such command",
             "; the node stays open"));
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
  // Before a drain too, which may take hours.
  if (options.counters && !options.force) requireFreePmu(dir, false);
  catchInterruptions();
  WindowHolder holder(dir,
                      {.quieting = options.freeze ? Quieting::freeze : Quieting::drain,
                       .admit = options.admit,
                       .user = environment("SUDO_USER").value_or(userName(::getuid())),
                       .command = options.command,
                       .ledger = config.ledger},
                      settings);
  if (const auto code = awaitQuiet(holder)) return *code;
  if (options.counters) requireFreePmu(dir, options.force);
  if (interruption == 0) return runInWindow(config, options, argv, holder);
  holder.close({{"outcome", "interrupted"}});
  tell("interrupted; the window is closed, and the command did not run");
  return 128 + interruption;
}

}  // namespace runslot
