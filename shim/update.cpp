#include "shim/update.h"

#include <fcntl.h>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/envelope_driver.h"
#include "core/kinds/container/container.h"
#include "core/node/resize.h"

namespace runslot {
namespace {

// The envelope must never have less real-time bandwidth than its leaf. So the envelope takes the
// new budget before the runtime's call if it can, and otherwise after the call.
template <typename Call>
int withRealTime(const Run& run, const Resources& update, Call call) {
  if (update.real_time == RealTime{}) return call();
  const RealTime budget = run.resources.updatedBy(update).real_time;
  const bool done =
      attempt("raise real-time bandwidth", [&] { handDownRealTime(run.envelope, budget); });
  const int status = call();
  if (status != 0 || !done) {
    attempt("lower real-time bandwidth", [&] {
      writeRealTime(run.envelope.cgroup, status == 0 ? budget : run.resources.real_time);
    });
  }
  return status;
}

Resize resizeOf(const Run& run, const Resources& update) {
  const Resources resources = run.resources.updatedBy(update);
  return {requestOf(callerNamed(run.job.scheduler), resources, run.policy.shares_per_cpu),
          resources};
}

}  // namespace

Json resourcesInFlags(const CommandLine& line) {
  Json resources = Json::object();
  for (const auto& [flag, key] : {std::pair{"cpu-share", "shares"},
                                  {"cpu-quota", "quota"},
                                  {"cpu-period", "period"},
                                  {"cpu-rt-runtime", "realtimeRuntime"},
                                  {"cpu-rt-period", "realtimePeriod"},
                                  {"cpu-idle", "idle"}}) {
    const auto text = line.value({flag});
    if (!text) continue;
    const auto number = parseNumber<std::int64_t>(*text);
    if (!number)
      throw Error(fmt::format("--{} cannot be {}", flag, inQuotes(*text)), "give a whole number");
    resources["cpu"][key] = *number;
  }
  if (const auto cpus = line.value({"cpuset-cpus"})) resources["cpu"]["cpus"] = *cpus;
  if (const auto bytes = parseSize(line.value({"memory"}).value_or("")))
    resources["memory"]["limit"] = *bytes;
  if (const auto bytes = parseSize(line.value({"memory-reservation"}).value_or("")))
    resources["memory"]["reservation"] = *bytes;
  if (const auto weight = parseNumber<int>(line.value({"blkio-weight"}).value_or("")))
    resources["blockIO"]["weight"] = *weight;
  return resources;
}

int updateContainer(const CommandLine& line, const Runtime& runtime, const StateDir& dir,
                    const Run& run) {
  const auto file = line.value({"resources", "r"});
  const std::string text = !file          ? ""
                           : *file == "-" ? readAll(0, "the update")
                                          : readAll(openFile(*file, O_RDONLY).get(), *file);
  const auto asked = [&] { return file ? parseJson(text, "the update") : resourcesInFlags(line); };
  const Strings from_stdin = line.replacing({"resources", "r"}, {"--resources", "-"});

  if (!run.enforced()) {
    Resources update;
    attempt("read an update", [&] { update = readResources(asked()); });
    const int status = withRealTime(run, update, [&] {
      return file ? runtime.call(from_stdin, memoryFile(text).get()) : runtime.call(line.args);
    });
    if (status == 0) attempt("note an update", [&] { resize(dir, run, resizeOf(run, update)); });
    return status;
  }

  const Json resources = asked();
  const Resources update = readResources(resources);
  const Json passed = withBoundsInForce(resources, tryResize(dir, run, resizeOf(run, update)));
  // The runtime would change the scope, and systemd then forgets devices that a hook has let in.
  const bool ours_alone =
      run.envelope.underSystemd() && run.init.alive() &&
      (file ? setsOnlyTheGrant(resources)
            : line.replacing({"cpu-share", "cpuset-cpus", "cpu-quota", "cpu-period"}, {}).size() ==
                  line.command_at + 2);
  const int status = withRealTime(run, update, [&] {
    return ours_alone ? 0
           : file     ? runtime.call(from_stdin, memoryFile(dump(passed)).get())
                      : runtime.call(line.replacing(
                            {"cpuset-cpus", "cpu-quota", "cpu-period"},
                            {fmt::format("--cpu-quota={}", dump(passed["cpu"]["quota"])),
                             fmt::format("--cpu-period={}", dump(passed["cpu"]["period"]))}));
  });
  if (status == 0) resize(dir, run, resizeOf(run, update));
  return status;
}

}  // namespace runslot
