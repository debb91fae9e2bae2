#include "core/kernel/envelope.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/kernel/units.h"

namespace runslot {
namespace {

bool lists(std::string_view names, std::string_view name) {
  const auto words = split(trim(names), ' ');
  return std::find(words.begin(), words.end(), name) != words.end();
}

[[noreturn]] void missingController(std::string_view name, const Path& where, bool v2) {
  throw Error(cat("cannot enforce a CPU grant: no ", name, " controller in ", where),
              v2 ? cat("enable +", name, " in the parent's cgroup.subtree_control")
                 : cat("mount it at /sys/fs/cgroup/", name));
}

// Makes a v2 cgroup, and hands the controller down to it from the first ancestor that has it.
void enableController(const Path& folder, std::string_view name) {
  makeFolder(folder, 0755);
  const auto available = readIfPresent(folder / "cgroup.controllers");
  if (!available) missingController(name, folder, true);
  if (lists(*available, name)) return;
  enableController(folder.parent_path(), name);
  try {
    writeControl(folder.parent_path() / "cgroup.subtree_control", cat('+', name));
  } catch (const SystemError& error) {
    if (error.code != EBUSY && error.code != EOPNOTSUPP) throw;
    throw Error(cat("cannot enable the ", name, " controller below ", folder.parent_path(),
                    ", which has processes of its own"),
                "move them into a child cgroup");
  }
}

// A v1 cpuset is born empty, and takes no task or child until it has CPUs and memory nodes.
void makeV1Cpuset(const Path& folder) {
  if (!trim(readIfPresent(folder / "cpuset.mems").value_or("")).empty()) return;
  makeV1Cpuset(folder.parent_path());
  makeFolder(folder, 0755);
  for (const char* file : {"cpuset.cpus", "cpuset.mems"}) {
    if (!trim(readFile(folder / file)).empty()) continue;
    writeControl(folder / file, readFile(folder.parent_path() / file));
  }
}

// On v1 a child's set must lie within its parent's at every moment.
void moveV1Cpuset(const Path& top, const CpuSet& cpus) {
  const std::vector<Path> tree = cgroupTree(top);
  std::vector<Path> too_wide;
  for (const Path& folder : tree) {
    const auto list = readIfPresent(folder / "cpuset.cpus");
    if (!list) continue;
    const CpuSet old = CpuSet::parse(*list);
    if (!cpus.within(old)) writeControl(folder / "cpuset.cpus", (old | cpus).toString());
    if (!old.within(cpus)) too_wide.push_back(folder);
  }
  for (auto folder = too_wide.rbegin(); folder != too_wide.rend(); ++folder) {
    writeControl(*folder / "cpuset.cpus", cpus.toString());
  }
}

void writeQuota(const Cgroup& cgroup, const Quota& quota) {
  if (cgroup.v2) {
    const std::string usec = quota.usec > 0 ? cat(quota.usec) : "max";
    return cgroup.write("cpu", "cpu.max", cat(usec, ' ', quota.period_usec));
  }
  // Each write makes the kernel walk every cgroup, and the old quota may not fit a new period.
  if (quota.usec > 0 && cgroup.read("cpu", "cpu.cfs_period_us") != cat(quota.period_usec, '\n')) {
    cgroup.write("cpu", "cpu.cfs_quota_us", "-1");
    cgroup.write("cpu", "cpu.cfs_period_us", cat(quota.period_usec));
  }
  cgroup.write("cpu", "cpu.cfs_quota_us", cat(quota.usec > 0 ? quota.usec : -1));
}

// The envelope's quota is enforced and keeps the throttle counts; the leaf's is for the job to see.
// v1 refuses a child more than its parent has, so the leaf's is lifted while the envelope's moves.
void writeLeafQuota(const Envelope& envelope, const Quota& quota) {
  const Cgroup leaf = envelope.leaf();
  if (leaf.read("cpu", leaf.v2 ? "cpu.max" : "cpu.cfs_quota_us")) writeQuota(leaf, quota);
}

// What systemd would revert is left to it. It does not manage v1's cpusets.
void writeLimits(const Envelope& envelope, const Limits& limits) {
  const Cgroup& cgroup = envelope.cgroup;
  if (limits.cpus && !cgroup.v2) {
    // When a v1 cpuset's last CPU goes offline, the kernel moves its tasks to an ancestor.
    const bool evicted = cgroup.read("cpuset", "cpuset.cpus") == "\n";
    moveV1Cpuset(cgroup.folder("cpuset"), *limits.cpus);
    for (const pid_t pid : evicted ? cgroup.pids() : std::vector<pid_t>{}) {
      envelope.leaf().write("cpuset", "cgroup.procs", cat(pid));
    }
  }
  if (limits.quota && !cgroup.v2) writeLeafQuota(envelope, {});
  if (!envelope.slice.empty()) return;
  if (limits.cpus && cgroup.v2) cgroup.write("cpuset", "cpuset.cpus", limits.cpus->toString());
  if (limits.weight) {
    cgroup.write("cpu", cgroup.v2 ? "cpu.weight" : "cpu.shares", cat(*limits.weight));
  }
  if (limits.quota) writeQuota(cgroup, *limits.quota);
}

void removeTree(const Path& top) {
  if (::rmdir(top.c_str()) == 0 || errno == ENOENT) return;
  const std::vector<Path> tree = cgroupTree(top);
  for (auto folder = tree.rbegin(); folder != tree.rend(); ++folder) {
    // A task that has just died holds its cgroup for a moment longer.
    const auto removed = [&] { return ::rmdir(folder->c_str()) == 0 || errno == ENOENT; };
    if (!waitUntil(200ms, removed) && !removed()) throwErrno("remove", *folder);
  }
}

}  // namespace

void requireControllers(const CgroupView& view) {
  const auto unified = view.root.v2 ? view.root.read(kUnified, "cgroup.controllers") : std::nullopt;
  for (const char* name : {"cpu", "cpuset"}) {
    if (unified ? !lists(*unified, name) : !view.root.folders.contains(name)) {
      missingController(name, "/sys/fs/cgroup", view.root.v2);
    }
  }
}

void createEnvelope(const Envelope& envelope, const Limits& limits) {
  const Cgroup& cgroup = envelope.cgroup;
  if (!envelope.slice.empty()) {
    callSystemd(startSlice(envelope, limits));
  } else if (cgroup.v2) {
    for (const char* name : {"cpu", "cpuset"}) enableController(cgroup.folder(name), name);
  } else {
    makeFolder(cgroup.folder("cpu"), 0755);
  }
  if (!cgroup.v2 && limits.cpus) {
    const Path folder = cgroup.folder("cpuset");
    makeV1Cpuset(folder.parent_path());
    // The leaf too: the runtime would copy the envelope's set, and fail if it shrank meanwhile.
    const std::string mems = readFile(folder.parent_path() / "cpuset.mems");
    for (const Path& each : {folder, envelope.leaf().folder("cpuset")}) {
      if (envelope.adopted) break;
      makeFolder(each, 0755);
      writeControl(each / "cpuset.cpus", limits.cpus->toString());
      writeControl(each / "cpuset.mems", mems);
    }
  }
  Limits rest = limits;
  if (!cgroup.v2 && !envelope.adopted) rest.cpus.reset();
  if (!envelope.adopted && rest.quota && rest.quota->usec <= 0)
    rest.quota.reset();  // it is born so
  writeLimits(envelope, rest);
  if (cgroup.v2 && limits.cpus && !cgroup.read("cpuset", "cpuset.cpus")) {
    missingController("cpuset", cgroup.folder("cpuset"), true);
  }
}

void primeCgroupMoves(const Envelope& envelope) {
  if (envelope.cgroup.v2 || forkDetached("runslot-primer") > 0) return;
  // To move a process that has ended takes the same lock, and puts nothing in the envelope that
  // could be taken for the container.
  const auto move = [&] {
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t child = ::fork();
    if (child == 0) ::_exit(0);
    siginfo_t ended{};
    if (child < 0 || ::waitid(P_PID, static_cast<id_t>(child), &ended, WEXITED | WNOWAIT) != 0)
      throwErrno("start", "a process");
    envelope.cgroup.write("cpu", "cgroup.procs", cat(child));
    ::waitpid(child, nullptr, 0);
  };
  ::_exit(attempt("prime cgroup moves", move) ? 0 : 1);
}

std::vector<bool> adjustEnvelopes(const std::vector<Adjustment>& adjustments) {
  std::vector<bool> failed(adjustments.size());
  const auto forEach = [&](auto step) {
    for (std::size_t index = 0; index < adjustments.size(); ++index) {
      const Adjustment& each = adjustments[index];
      if (failed[index] || !each.envelope.cgroup.exists()) continue;
      failed[index] = !attempt("move a container", [&] { step(each.envelope, each.limits); }) &&
                      each.envelope.cgroup.exists();
    }
  };
  std::vector<UnitCall> calls;
  forEach([&](const Envelope& envelope, const Limits& limits) {
    writeLimits(envelope, limits);
    if (auto call = envelope.slice.empty() ? std::nullopt : adjustSlice(envelope, limits))
      calls.push_back(std::move(*call));
  });
  if (!calls.empty() && !attempt("move containers", [&] { callSystemd(calls); })) {
    for (std::size_t i = 0; i < failed.size(); ++i) {
      if (!adjustments[i].envelope.slice.empty()) failed[i] = true;
    }
  }
  const auto has_quota = [](const Adjustment& each) { return each.limits.quota.has_value(); };
  if (std::none_of(adjustments.begin(), adjustments.end(), has_quota)) return failed;
  forEach([](const Envelope& envelope, const Limits& limits) {
    if (limits.quota) writeLeafQuota(envelope, *limits.quota);
  });
  return failed;
}

std::optional<int> leafWeight(const Envelope& envelope) {
  const auto text = envelope.leaf().read("cpu", envelope.cgroup.v2 ? "cpu.weight" : "cpu.shares");
  return parseNumber<int>(trim(text.value_or("")));
}

void removeEnvelope(const Envelope& envelope) {
  if (envelope.adopted) return;
  if (!envelope.slice.empty()) {
    // Stopping a slice would kill what is in it.
    if (envelope.cgroup.populated()) throw SystemError("remove", envelope.slice, EBUSY);
    callSystemd({{.verb = UnitVerb::stop, .unit = envelope.slice}});
  }
  for (const auto& [controller, folder] : envelope.cgroup.folders) removeTree(folder);
}

}  // namespace runslot
