#include "core/node/confinement.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/kernel/systemd.h"

namespace runslot {
namespace {

// Where Docker, Podman, Kubernetes, HTCondor and runslot put their jobs under systemd.
constexpr std::array<std::string_view, 9> kHomesOfJobs{
    "system.slice",   "machine.slice", "kubepods.slice",
    "htcondor.slice", "docker",        "libpod_parent",
    "kubepods",       "htcondor",      "system.slice/condor.service"};

constexpr Nanos kPauseAfterFailure = 60s;

bool holds(std::string_view outer, std::string_view inner) {
  return fmt::format("{}/", inner).starts_with(fmt::format("{}/", outer));
}

Error containsJobs(const std::string& name, std::string_view how) {
  return {fmt::format("confine_cgroups cannot have {}, since {}", inQuotes(name), how),
          "name only cgroups without jobs, such as user.slice or system.slice/crond.service"};
}

CpuSet ownedCpus(const StateDir& dir) {
  // A window's command may be in one of these cgroups, and is to have the whole node.
  if (const WindowQueue windows = dir.loadWindows(); !windows.empty() && windows.front().opened)
    return {};
  const auto node = dir.loadNodeHeader();
  return node ? onlineCpus() - isolatedCpus() - node->unowned : CpuSet{};
}

// `save` stores all the entries.
void confine(Confined& entry, const CpuSet& owned, const std::function<void()>& save) {
  const ConfinedCpuset& cpuset = entry.cpuset;
  if (const auto seen = cpuset.incarnation(); std::exchange(entry.incarnation, seen) != seen) {
    entry.cpus.clear();
    if (cpuset.unit.empty()) entry.before.reset();  // they went with the old cgroup
  }
  const CpuSet usable = onlineCpus() - isolatedCpus();
  const bool can_be_set = entry.incarnation != 0 || !cpuset.unit.empty();
  if (!entry.before && !(can_be_set && confinedCpus(usable, owned))) return;
  const ConfinedCpuset::Settings before = entry.before ? *entry.before : cpuset.read();
  const auto cpus = confinedCpus(before.cpus.empty() ? usable : before.cpus & usable, owned);
  if (!cpus) {
    if (entry.before) cpuset.putBack(before);
    entry.before.reset();
    entry.cpus.clear();
  } else if (*cpus != entry.cpus) {
    // Save first, so that after a crash the next process knows what to put back, and writes the
    // cpuset again.
    entry.before = before;
    entry.cpus.clear();
    save();
    cpuset.narrow(*cpus, before);
    entry.cpus = *cpus;
  }
}

void confineAll(const StateDir& dir, std::vector<Confined> entries) {
  const CpuSet owned = ownedCpus(dir);
  const auto save = [&] { saveConfined(dir, entries); };
  for (Confined& entry : entries) {
    if (uptime() < entry.retry_after) continue;
    entry.failure = failureOf(fmt::format("confine {}", printable(entry.name)), [&] {
      confine(entry, entry.removed || entry.refusal ? CpuSet{} : owned, save);
    });
    entry.retry_after = entry.failure ? uptime() + kPauseAfterFailure : Nanos{};
  }
  std::erase_if(entries, [](const Confined& entry) { return entry.removed && !entry.before; });
  save();
}

// The stored entries, as the config and the arriving job would have them.
std::vector<Confined> revised(std::vector<Confined> entries, const Config& config,
                              const Envelope* arriving) {
  const Strings names = enforcesAny(config) ? config.confine_cgroups : Strings{};
  for (Confined& entry : entries)
    entry.removed = std::count(names.begin(), names.end(), entry.name) == 0;
  // A refusal lasts until the list changes.
  if (std::any_of(entries.begin(), entries.end(), std::mem_fn(&Confined::removed)))
    std::erase_if(entries, [](const Confined& entry) { return entry.refusal && !entry.before; });
  for (const std::string& name : names) {
    const auto named = [&](const Confined& entry) { return entry.name == name; };
    if (std::any_of(entries.begin(), entries.end(), named)) continue;
    const Cgroup root = viewCgroups().root;
    Confined entry{name, ConfinedCpuset::at(root, cgroupPathOf(root, name))};
    // Two entries for one cgroup would each put back what the other has set. So the old entry has
    // to be gone first.
    const auto overlaps = [&](const Confined& other) {
      return !other.refusal && (holds(other.cpuset.folder, entry.cpuset.folder) ||
                                holds(entry.cpuset.folder, other.cpuset.folder));
    };
    if (const auto refusal = refusalOfEntry(config, name)) entry.refusal = refusal->what();
    if (entry.refusal || std::none_of(entries.begin(), entries.end(), overlaps))
      entries.push_back(std::move(entry));
  }
  for (Confined& entry : entries) {
    if (arriving != nullptr && !entry.refusal &&
        holds(entry.cpuset.folder, arriving->cgroup.folder("cpuset").native()))
      entry.refusal = containsJobs(entry.name, "a job has been put in it").what();
  }
  return entries;
}

}  // namespace

std::optional<CpuSet> confinedCpus(const CpuSet& bound, const CpuSet& owned) {
  if (!bound.intersects(owned) || bound.within(owned)) return std::nullopt;
  return bound - owned;
}

std::optional<Error> refusalByName(const Config& config, const std::string& name) {
  const Cgroup root = viewCgroups().root;
  const std::string path = cgroupPathOf(root, name);
  if (path.empty()) return containsJobs(name, "it is the root cgroup");
  if (std::count(kHomesOfJobs.begin(), kHomesOfJobs.end(), path) > 0)
    return containsJobs(name, "jobs run in it");
  for (const std::string& foreign : config.window.foreign_cgroups) {
    if (holds(path, cgroupPathOf(root, foreign)))
      return containsJobs(name, "window.foreign_cgroups says that jobs run in it");
  }
  for (const std::string& other : config.confine_cgroups) {
    const std::string outer = cgroupPathOf(root, other);
    if (outer != path && holds(outer, path) && !refusalByName(config, other)) {
      return Error(
          fmt::format("confine_cgroups has {}, which lies in {}", inQuotes(name), inQuotes(other)),
          "keep one of the two");
    }
  }
  return std::nullopt;
}

std::optional<Error> refusalOfEntry(const Config& config, const std::string& name) {
  if (auto refusal = refusalByName(config, name)) return refusal;
  const Cgroup root = viewCgroups().root;
  const std::string path = cgroupPathOf(root, name);
  const Path folder = root.child(path).folder("cpuset");
  for (const Path& each : cgroupTree(folder)) {
    // A user can give any name to a cgroup that has been delegated to them.
    if (struct stat status{}; ownerOfCgroup(each.filename().native()).run &&
                              ::stat(each.c_str(), &status) == 0 && status.st_uid == 0)
      return containsJobs(name, fmt::format("it holds the job in {}", each));
  }
  if (!root.v2 && !present(folder) && systemdRuns() && !unitAt(path).empty()) {
    return Error(fmt::format("confine_cgroups cannot have {}, since systemd gives its units no "
                             "cpuset on cgroup v1",
                             inQuotes(name)),
                 "boot with cgroup v2, or set CPUAffinity= on the unit");
  }
  return std::nullopt;
}

void followConfinement(const Config& config, const Envelope* arriving) {
  attempt("follow confine_cgroups", [&] {
    const StateDir dir(config.state_dir);
    if ((config.confine_cgroups.empty() && !present(dir.confinedFile())) || !isRealRoot()) return;
    // A second turn takes up an entry that had to wait for another to be put back.
    for (int turn = 0; turn < 2; ++turn) {
      const std::vector<Confined> stored = loadConfined(dir);
      if (Json(revised(stored, config, arriving)) == Json(stored)) return;
      dir.prepare();
      const Lock lock = dir.lockNode(5s);
      confineAll(dir, revised(loadConfined(dir), config, arriving));
    }
  });
}

void endConfinement(const StateDir& dir) {
  std::vector<Confined> entries = loadConfined(dir);
  if (entries.empty()) return;
  const Lock lock = dir.lockNode(kLongLockWait);
  entries = loadConfined(dir);
  for (Confined& entry : entries) {
    entry.removed = true;
    entry.retry_after = {};
  }
  confineAll(dir, std::move(entries));
  if (entries = loadConfined(dir); entries.empty()) return;
  throw Error(fmt::format("{} is still confined", inQuotes(entries[0].name)),
              entries[0].failure.value_or(""));
}

void keepConfinement(const StateDir& dir) {
  attempt("keep cgroups confined", [&] {
    if (present(dir.confinedFile())) confineAll(dir, loadConfined(dir));
  });
}

bool confinedCgroupIsNew(const StateDir& dir) {
  const std::vector<Confined> entries = loadConfined(dir);
  return std::any_of(entries.begin(), entries.end(), [](const Confined& entry) {
    const std::uint64_t seen = entry.cpuset.incarnation();
    return seen != 0 && seen != entry.incarnation && uptime() >= entry.retry_after;
  });
}

}  // namespace runslot
