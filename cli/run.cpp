#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cmath>

#include "cli/commands.h"
#include "cli/users.h"
#include "core/base/subprocess.h"
#include "core/kinds/command/launch.h"
#include "core/node/confinement.h"
#include "core/node/plan.h"
#include "core/usage/record.h"
#include "reports/advice.h"
#include "reports/text/figures.h"

namespace runslot {
namespace {

double cpusIn(const std::string& text) {
  const auto cpus = parseNumber<double>(trim(text));
  // The kernel's shortest quota is a hundredth of the period.
  if (cpus >= 0.01 && cpus <= CpuSet::kLimit) return *cpus;
  throw Error(fmt::format("--cpus cannot be {}", inQuotes(text)),
              "write a number from 0.01 up, such as 4 or 1.5");
}

std::int64_t memoryIn(const std::string& text) {
  if (const auto bytes = parseSize(text); bytes >= 1 << 20) return *bytes;
  throw Error(fmt::format("--memory cannot be {}", inQuotes(text)),
              "write a size of at least 1M, such as 512M or 2G");
}

User userNamed(const std::string& name) {
  const passwd* entry = ::getpwnam(name.c_str());
  if (const auto uid = parseNumber<uid_t>(name); entry == nullptr && uid) entry = ::getpwuid(*uid);
  if (entry == nullptr)
    throw Error(fmt::format("there is no user {}", inQuotes(name)),
                "give a name or a number that `getent passwd` knows");
  User user{entry->pw_name, entry->pw_dir, entry->pw_uid, entry->pw_gid, {}};
  // The first call says how many there are.
  for (int count = 0; ::getgrouplist(user.name.c_str(), user.gid, user.groups.data(), &count) < 0;)
    user.groups.resize(static_cast<std::size_t>(count));
  return user;
}

// A device file may be a link, such as those in /dev/dri/by-path.
std::string gpuNameOf(const std::string& device) {
  struct stat status {};
  if (::stat(device.c_str(), &status) != 0 || !S_ISCHR(status.st_mode)) return device;
  return gpuDeviceFile(major(status.st_rdev), minor(status.st_rdev)).value_or(device);
}

CommandRequest requestFrom(const RunOptions& options) {
  if (options.command.empty())
    throw Error("there is no command to run",
                "write it after --, as in `runslot run --cpus 2 -- make`");
  CommandRequest request{.command = {options.command},
                         .asks = {.perf = options.perf,
                                  .window_token = environment("RUNSLOT_WINDOW"),
                                  .perf_setting = "--perf"}};
  if (options.backfill) request.asks.backfill = "1";
  if (options.cpus) request.cpus = cpusIn(*options.cpus);
  request.waits = options.wait;
  if (options.wait && !options.cpus) request.cpus = 1;
  if (options.wait && request.cpus != std::floor(request.cpus))
    throw Error("--wait needs whole CPUs, since a job with a fraction owns none",
                "ask for a whole number, or leave --wait out");
  if (options.memory) request.memory_bytes = memoryIn(*options.memory);
  if (options.user) request.command.user = userNamed(*options.user);
  for (const std::string& device : options.devices) request.gpus.push_back(gpuNameOf(device));
  request.owner = options.user ? request.command.user->name : callerName();
  if (options.name == "") throw Error("--name is empty", "give a name, or leave --name out");
  request.name = options.name;
  return request;
}

std::string usageLine(const Record& record) {
  return fmt::format(
      "{} used {} of CPU time in {}{}{}; it {}", record.id, asDuration(record.cpu.seconds),
      asDuration(record.wall_seconds),
      record.grant.mode == Mode::enforce ? fmt::format(" on CPUs {}", record.grant.cpuset) : "",
      record.memory.peak_bytes
          ? fmt::format(", and {} of memory", asBytes(record.memory.peak_bytes))
          : "",
      fmt::join(verdictSentences(record), "; it "));
}

// If the mode is off, this process becomes the command.
Config configOrCommand(const ConfigSource& source, const CommandRequest& request) {
  Config config = source.loadFor(subjectOf(request));
  if (config.policyFor(subjectOf(request)).mode != Mode::off) return config;
  tell(fmt::format("the mode is off, so the command gets no grant, limit or record{}",
                   request.waits ? ", and does not wait" : ""));
  followConfinement(config);
  becomeCommand(request.command);
}

}  // namespace

int runCommand(const Common& common, const RunOptions& options) {
  CommandRequest request = requestFrom(options);
  request.in_private_pool = common.source.private_pool;
  if (request.in_private_pool && options.user)
    throw Error("a private pool runs jobs only as its owner", "leave --user out");
  if (!isRealRoot() && !request.in_private_pool)
    throw Error("only root can grant the node's CPUs",
                "run it with sudo, and name yourself with --user; or divide the CPUs that you "
                "have, with --private DIR");
  const auto load = [&] { return configOrCommand(common.source, request); };
  const Config config = load();
  for (const std::string& problem : findGpus(request.gpus).problems)
    tell(fmt::format("--device does not steer its CPUs: {}", problem));
  const CommandResult result = runAsJob(
      config, request, load, [](const std::string& why) { tell(fmt::format("waiting: {}", why)); });
  std::signal(SIGPIPE, SIG_IGN);  // a reader that has gone must not change the exit status
  if (result.record && result.record->started) tell(usageLine(*result.record));
  exitAs(result.wait_status);
}

}  // namespace runslot
