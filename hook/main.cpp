#include <map>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/node_ad.h"
#include "core/condor/shared_config.h"
#include "core/kinds/plain/wrappers.h"
#include "core/node/finish.h"
#include "core/repair/health.h"
#include "core/repair/sweep.h"
#include "core/store/state_format.h"
#include "core/supervisor/created.h"
#include "core/supervisor/supervisor.h"
#include "core/window/job_window.h"
#include "hook/alone.h"

namespace runslot {
namespace {

constexpr const char* kUsage =
    "usage: runslot-hook precreate|prestart|createRuntime|poststop [--runslot-config FILE]\n"
    "An OCI hook, which a runtime or Podman calls. See runslot-hook(8).\n";

using Options = std::map<std::string, std::string, std::less<>>;

Options optionsIn(const Strings& args) {
  Options options;
  for (std::size_t at = 1; at < args.size(); ++at) {
    std::string_view rest = args[at];
    const std::string name(takeUntil(rest, '='));
    options[name] = name == args[at] && at + 1 < args.size() ? args[++at] : std::string(rest);
  }
  return options;
}

ContainerState readState() { return ContainerState::parse(readAll(0, "standard input")); }

// Handles a call that names its run: from a spec that the wrapper or `precreate` rewrote, or from
// one of our own processes.
void forRun(const std::string& stage, Options& options) {
  const StateDir dir(options["--state-dir"]);
  const LedgerPlace ledger{.file = options["--ledger"]};
  const std::string& key = options["--run"];
  if (hasOtherFormat(dir.root())) return;  // the run is another release's
  if (stage == "prestart" || stage == "createRuntime") {
    const ContainerState state = readState();
    noteCreated(dir, key, state.id, state.pid);
  } else if (stage == "poststop") {
    finish(dir, key);
  } else if (stage == "supervise") {
    replaceSupervisor(dir, key);
  } else if (stage == "hold") {
    holdForJob(dir, key);
  } else if (stage == "sweep") {
    sweep(dir, ledger);
  } else {
    throw Error(fmt::format("unknown stage {}", inQuotes(stage)), "use prestart or poststop");
  }
}

void dispatch(const Strings& args) {
  const std::string stage = args.empty() ? "" : args.front();
  if (stage == "starter") becomeStarter({args.begin() + 1, args.end()});
  if (stage == "procd") becomeProcd({args.begin() + 1, args.end()});
  Options options = optionsIn(args);
  if (options.contains("--run")) return forRun(stage, options);

  const auto flag = options.find("--runslot-config");
  const ConfigSource source =
      ConfigSource::choose(flag == options.end() ? std::nullopt : std::optional(flag->second));
  if (stage == "precreate") {
    writeAll(1, precreate(source, readAll(0, "the spec")), "standard output");
  } else if (stage == "prestart" || stage == "createRuntime") {
    adopt(source, readState());
  } else if (stage == "poststop") {
    attempt("finish a run", [] { finishAdopted(readState()); });
  } else if (stage == "machine-ad") {  // for the startd, when `runslot` itself cannot be executed
    writeAll(1, machineAd(nodeAttributes(checkHealth(readableConfig(source))), true),
             "standard output");
  } else if (stage == "--help" || stage == "-h") {
    writeAll(1, kUsage, "standard output");
  } else if (stage == "--version") {
    writeAll(1, "runslot-hook " RUNSLOT_VERSION "\n", "standard output");
  } else {
    throw Error(fmt::format("unknown stage {}", inQuotes(stage)),
                "use precreate, prestart, createRuntime or poststop");
  }
}

}  // namespace
}  // namespace runslot

int main(int argc, char** argv) {
  runslot::reserveStandardDescriptors();
  try {
    runslot::dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    const std::string line = runslot::printable(fmt::format("runslot: {}", error.what()));
    runslot::logFault(line);
    runslot::attempt("report an error",
                     [&] { runslot::writeAll(2, line + '\n', "standard error"); });
    return 1;
  }
}
