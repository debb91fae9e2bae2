#include "cli/live/strangers.h"

#include <set>

#include "core/base/files.h"
#include "core/kernel/threads.h"

namespace runslot {
namespace {

constexpr double kLeastStrangerCores = 0.1;
constexpr std::size_t kMostStrangersNamed = 3;

// A cgroup whose processes have all ended since may have run anywhere.
bool mayRunOn(const Path& cgroup, const CpuSet& cpus) {
  const std::string list = readIfPresent(cgroup / "cgroup.procs").value_or("");
  const auto pids = split(list, '\n');
  return pids.empty() || std::any_of(pids.begin(), pids.end(), [&](std::string_view pid) {
           return affinityOf(parseNumber<pid_t>(pid).value_or(0)).intersects(cpus);
         });
}

}  // namespace

std::string Strangers::toString() const {
  Strings names;
  for (const Busy& each : busiest)
    names.push_back(fmt::format("{} ({:.2f})", printable(each.cgroup), each.cores));
  return fmt::format("{:.2f} of the owned CPUs; the busiest cgroups are {}", cores,
                     fmt::join(names, ", "));
}

StrangerMeter::StrangerMeter(std::vector<Run> runs)
    : runs_(std::move(runs)), root_(viewCgroups().root) {
  for (const Run& run : runs_) {
    if (run.enforced() && !run.ended()) owned_ |= run.grant.own;
  }
  if (!owned_.empty()) first_ = read();
}

StrangerMeter::Reading StrangerMeter::read() const {
  Reading reading{uptime()};
  const BusyTimes busy = readBusyTimes();
  std::set<Path> jobs;
  for (const Run& run : runs_) {
    jobs.insert(run.envelope.cgroup.folder("cpuacct"));
    if (!run.enforced() || run.ended() || run.grant.own.empty()) continue;
    reading.foreign[run.key] = readForeignTime(run, run.grant.own, busy);
    reading.delays[run.key] = readThreadDelays(run.envelope.cgroup);
  }
  const Path top = root_.folder("cpuacct");
  for (std::vector<Path> folders{top}; !top.empty() && !folders.empty();) {
    const Path folder = std::move(folders.back());
    folders.pop_back();
    const Nanos total =
        readCpuTotal({root_.v2, {{root_.v2 ? kUnified : "cpuacct", folder}}}).value_or(Nanos{});
    if (folder != top) reading.own_use[folder.parent_path()] -= total;
    if (jobs.contains(folder)) continue;
    reading.own_use[folder] += total;
    for (const std::string& name : listFolder(folder, Entries::folders))
      folders.push_back(folder / name);
  }
  return reading;
}

// Weights act only among siblings, so the weight that counts is at the level where this cgroup's
// path branches off from a job's.
bool StrangerMeter::givesWay(const Path& name) const {
  return std::all_of(runs_.begin(), runs_.end(), [&](const Run& run) {
    if (run.grant.own.empty()) return true;
    const Path job = run.envelope.cgroup.folder("cpu").lexically_relative(root_.folder("cpu"));
    const auto fork = std::mismatch(name.begin(), name.end(), job.begin(), job.end()).first;
    if (fork == name.end()) return false;
    Cgroup rival = root_;
    for (auto level = name.begin(); level != std::next(fork); ++level) rival = rival.child(*level);
    const auto weight = rival.weight();
    return rival.read("cpu", "cpu.idle") == "1\n" || (weight && *weight <= (rival.v2 ? 2 : 20));
  });
}

std::optional<Strangers> StrangerMeter::findings() const {
  if (owned_.empty()) return std::nullopt;
  Reading last = read();
  const auto cores = [&](Nanos used) {
    return toSeconds(used) / toSeconds(last.time - first_.time);
  };
  Strangers strangers;
  for (const auto& [run, before] : first_.foreign) {
    const auto after = last.foreign[run];
    if (!before || !after) continue;
    Nanos waited{};
    const auto& earlier = first_.delays.at(run);
    for (const auto& [thread, delay] : last.delays[run])
      waited += delay - (earlier.contains(thread) ? earlier.at(thread) : Nanos{});
    strangers.cores += cores(std::min(*after - *before, waited));
  }
  double anywhere = 0;
  for (const auto& [folder, before] : first_.own_use) {
    const double used = cores(last.own_use[folder] - before);
    const Path name = folder.lexically_relative(root_.folder("cpuacct"));
    if (used < kLeastStrangerCores / 2 || !mayRunOn(folder, owned_) || givesWay(name)) continue;
    anywhere += used;
    strangers.busiest.push_back({name == "." ? "/" : fmt::format("/{}", name), used});
  }
  // The rest was other jobs, or the coarseness of the readings.
  strangers.cores = std::min(strangers.cores, anywhere);
  if (strangers.cores < kLeastStrangerCores) return std::nullopt;
  std::sort(strangers.busiest.begin(), strangers.busiest.end(),
            [](const auto& one, const auto& other) { return one.cores > other.cores; });
  strangers.busiest.resize(std::min(strangers.busiest.size(), kMostStrangersNamed));
  return strangers;
}

}  // namespace runslot
