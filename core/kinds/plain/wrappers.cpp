#include "core/kinds/plain/wrappers.h"

#include <algorithm>

#include "core/admission/admit.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/identity.h"
#include "core/condor/shared_config.h"
#include "core/condor/startd_config.h"
#include "core/kernel/seccomp.h"
#include "core/kernel/systemd.h"
#include "core/kinds/plain/job_socket.h"
#include "core/kinds/plain/plain_policy.h"
#include "core/kinds/plain/plain_supervisor.h"
#include "core/kinds/plain/trust.h"
#include "core/node/confinement.h"
#include "core/repair/health.h"
#include "core/repair/sweep.h"

namespace runslot {
namespace {

[[noreturn]] void becomeDaemon(const char* name, const Path& program, Strings arguments) {
  // Between `setup --undo` and HTCondor's reconfig, no file of ours says where the real program is.
  const Path real = program.empty() ? findProgram(name).value_or(name) : program;
  arguments.insert(arguments.begin(), name);
  ::execv(real.c_str(), cStrings(arguments).data());
  throwErrno("execute", real);
}

ConfigSource configOf(const StartdSetup& setup) {
  const bool named = !setup.config.empty() && !environment("RUNSLOT_CONFIG");
  return ConfigSource::choose(named ? std::optional(setup.config) : std::nullopt);
}

// HTCondor's ancestor variables are not settings: the procd kills whatever carries them when the
// starter ends.
Strings condorSettings() {
  Strings settings = inherited({"CONDOR_CONFIG"});
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view entry = *each;
    if (sameWord(entry.substr(0, 8), "_CONDOR_") && !entry.starts_with("_CONDOR_ANCESTOR_"))
      settings.emplace_back(entry);
  }
  return settings;
}

// The environment overrides HTCondor's files, but a name with a prefix overrides one without.
void overrideSettings(const Starter& starter, const std::map<std::string, std::string>& values) {
  Strings prefixes{"", "STARTER."};
  if (!starter.local_name.empty()) prefixes.push_back(starter.local_name + '.');
  Strings names;
  for (const auto& [setting, value] : values) {
    for (const std::string& prefix : prefixes) {
      names.push_back(fmt::format("_CONDOR_{}{}", prefix, setting));
      ::setenv(names.back().c_str(), value.c_str(), 1);
    }
  }
  names.emplace_back("RUNSLOT_CONFIG");
  ::setenv(kOverridesVariable, fmt::to_string(fmt::join(names, " ")).c_str(), 1);
}

void prepareStarter(const StartdSetup& setup, const Config& config, const StarterPlan& plan,
                    const Strings& arguments) {
  const Path job_wrapper = wrapperNameOf(requireSibling("runslot-job"));
  Starter starter{.process = Process::self(),
                  .key = newKey(),
                  .state_dir = config.state_dir,
                  .startd = startdAddressIn(environment("CONDOR_INHERIT").value_or("")),
                  .slot = slotInArguments(arguments),
                  .local_name = valueAfter(arguments, "-local-name"),
                  .environment = condorSettings()};
  const PlainPlace place =
      placePlainJob(viewCgroups(), setup.base_cgroup, plan.enforces && systemdRuns(), starter.key);
  starter.envelope = place.envelope;
  // The supervisor comes first, since it must not be under the filter.
  const UniqueFd to_supervisor = startPlainSupervisor(configOf(setup), config, starter);
  if (plan.filter == PerfFilter::deny) loadPerfFilter(false);
  if (plan.filter == PerfFilter::ask) sendDescriptor(to_supervisor, loadAskingPerfFilter().get());
  overrideSettings(starter,
                   {{"BASE_CGROUP", place.base_cgroup}, {"USER_JOB_WRAPPER", job_wrapper}});
}

// A startd asks what its starter can do as it starts, and at each reconfig. Jobs lie outside
// HTCondor's unit, so those whose starter and supervisor were both killed may still be running.
void meetStartd(const ConfigSource& source) {
  if (!isRealRoot()) return;
  forgetSettings();
  shareConfig(source);
  const Config config = source.salvage();
  sweepStarters();
  if (present(config.state_dir)) sweep(StateDir(config.state_dir), config.ledger);
}

}  // namespace

void becomeStarter(const Strings& arguments) {
  const StartdSetup setup = installedSetup().value_or(StartdSetup{});
  if (setup.all_jobs && std::count(arguments.begin(), arguments.end(), "-classad") > 0) {
    attempt("prepare the node for HTCondor", [&] { meetStartd(configOf(setup)); });
  } else if (setup.all_jobs) {
    const Config config = configOf(setup).salvage();
    const StarterPlan plan = planStarter(config);
    if (!plan.takes_part) followConfinement(config);
    const auto failure = failureOf("prepare a starter", [&] {
      if (plan.takes_part) prepareStarter(setup, config, plan, arguments);
    });
    if (failure && plan.enforces) {
      markFaulty(StateDir(config.state_dir), Kind::plain, *failure);
      std::this_thread::sleep_for(kPauseBeforeRequeue);
      ::_exit(1);
    }
  }
  becomeDaemon("condor_starter", setup.starter, arguments);
}

void becomeProcd(const Strings& arguments) {
  const StartdSetup setup = installedSetup().value_or(StartdSetup{});
  // HTCondor cannot run without its procd, so nothing here may stop that.
  attempt("deny perf events to condor_procd", [&] {
    if (setup.all_jobs && enforcesAny(configOf(setup).salvage())) loadPerfFilter(false);
  });
  becomeDaemon("condor_procd", setup.procd, arguments);
}

}  // namespace runslot
