#include "core/kernel/envelope_driver.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/threads.h"
#include "core/kernel/units.h"

namespace runslot {
namespace {

using UnitCalls = std::vector<UnitCall>;

// One kind of envelope. The limits are those of the envelope itself.
class EnvelopeDriver {
 public:
  virtual ~EnvelopeDriver() = default;
  virtual void prepare(const Envelope& envelope, Limits limits) const = 0;
  virtual void activate(const Envelope& /*envelope*/, const Limits& /*limits*/) const {}
  // What has to go through systemd is added to `calls`, so that one connection serves all.
  virtual void adjust(const Envelope& envelope, const Limits& limits, UnitCalls& calls) const = 0;
  virtual void remove(const Envelope& envelope, Nanos patience) const = 0;
};

// systemd does not manage v1's cpusets, so every kind has these written directly.
void prepareV1Cpuset(const Envelope& envelope, const Limits& limits) {
  if (envelope.cgroup.v2 || !limits.cpus) return;
  makeV1Cpuset(envelope.cgroup.folder("cpuset"), *limits.cpus);
  // The leaf too: the runtime would copy the envelope's cpuset, and fail if that shrank meanwhile.
  if (envelope.hasLeaf()) makeV1Cpuset(envelope.leaf().folder("cpuset"), *limits.cpus);
}

void adjustV1Cpuset(const Envelope& envelope, const Limits& limits) {
  const Cgroup& cgroup = envelope.cgroup;
  if (cgroup.v2 || !limits.cpus) return;
  // When a v1 cpuset's last CPU goes offline, the kernel moves its tasks to an ancestor.
  const bool evicted = cgroup.read("cpuset", "cpuset.cpus") == "\n";
  moveV1Cpuset(cgroup.folder("cpuset"), envelope.leaf().folder("cpuset"), *limits.cpus);
  for (const pid_t pid : evicted ? cgroup.pids() : std::vector<pid_t>{})
    envelope.leaf().write("cpuset", "cgroup.procs", fmt::to_string(pid));
}

bool canBecomeIdle(const Cgroup& cgroup) { return cgroup.read("cpu", "cpu.idle") == "0\n"; }

void writeLimits(const Cgroup& cgroup, const Limits& limits) {
  if (limits.cpus && cgroup.v2) cgroup.write("cpuset", "cpuset.cpus", limits.cpus->toString());
  // An idle cgroup has the least weight, and refuses any other.
  if (limits.weight && cgroup.read("cpu", "cpu.idle") != "1\n")
    cgroup.write("cpu", cgroup.v2 ? "cpu.weight" : "cpu.shares", fmt::to_string(*limits.weight));
  if (limits.idle && canBecomeIdle(cgroup)) cgroup.write("cpu", "cpu.idle", "1");
  if (limits.quota) writeQuota(cgroup, *limits.quota);
}

class Folder : public EnvelopeDriver {
 public:
  void prepare(const Envelope& envelope, Limits limits) const override {
    const Cgroup& cgroup = envelope.cgroup;
    const auto make = [&](const char* controller) {
      if (cgroup.v2) return enableController(cgroup.folder(controller), controller);
      makeFolder(cgroup.folder(controller), 0755);
    };
    makeFolder(cgroup.folder("cpu"), 0755);
    if (limits.quota == Quota{}) limits.quota.reset();  // a new cgroup has no quota
    if (cgroup.v2 && (limits.weight || limits.quota)) make("cpu");
    if (cgroup.v2 && limits.cpus) make("cpuset");
    prepareV1Cpuset(envelope, limits);
    writeLimits(cgroup, limits);
    if (limits.memory_bytes) {
      make("memory");
      cgroup.write("memory", cgroup.v2 ? "memory.max" : "memory.limit_in_bytes",
                   fmt::to_string(*limits.memory_bytes));
    }
    // The totals need these controllers. Where there is a leaf, whoever makes the leaf enables
    // them.
    if (envelope.hasLeaf() || !cgroup.v2) return;
    for (const char* controller : {"memory", "io"})
      attempt("enable a controller", [&] { make(controller); });
  }

  void adjust(const Envelope& envelope, const Limits& limits, UnitCalls& /*calls*/) const override {
    adjustV1Cpuset(envelope, limits);
    writeLimits(envelope.cgroup, limits);
  }

  void remove(const Envelope& envelope, Nanos /*patience*/) const override {
    for (const auto& [controller, folder] : envelope.cgroup.folders) removeCgroupTree(folder);
  }
};

// systemd would revert what we wrote to a slice's files, so it is given the limits as properties.
class Slice : public Folder {
 public:
  void prepare(const Envelope& envelope, Limits limits) const override {
    prepareV1Cpuset(envelope, limits);
  }

  void activate(const Envelope& envelope, const Limits& limits) const override {
    const UnitCalls start = startSlice(envelope, limits);
    if (!envelope.hasLeaf() || !startForContainer(envelope, start))
      callSystemd(start, kLongestSystemdCall);
    if (envelope.cgroup.v2 && limits.cpus && !envelope.cgroup.read("cpuset", "cpuset.cpus"))
      throw Error(fmt::format("systemd gave {} no cpuset controller", envelope.slice),
                  "runslot needs systemd 244 or later");
    if (!limits.idle || !canBecomeIdle(envelope.cgroup)) return;
    if (envelope.cgroup.v2)
      attempt("make a slice idle",
              [&] { callSystemd({idleSlice(envelope)}, kLongestSystemdCall); });
    envelope.cgroup.write("cpu", "cpu.idle", "1");
  }

  void adjust(const Envelope& envelope, const Limits& limits, UnitCalls& calls) const override {
    adjustV1Cpuset(envelope, limits);
    if (auto call = adjustSlice(envelope, limits)) calls.push_back(std::move(*call));
  }

  void remove(const Envelope& envelope, Nanos patience) const override {
    // Stopping a slice would kill what is in it.
    if (envelope.cgroup.populated()) throw SystemError("remove", envelope.slice, EBUSY);
    callSystemd({{.verb = UnitVerb::stop, .unit = envelope.slice}}, patience);
    // A command's slice can have drop-ins too, if it was adjusted while systemd did not know it.
    removeDropIns(envelope);
    Folder::remove(envelope, patience);
  }

 private:
  // Before version 252, systemd takes a unit with a drop-in for an existing unit. In that case this
  // removes the drop-ins, and returns false.
  static bool startForContainer(const Envelope& envelope, UnitCalls calls) {
    calls.insert(calls.begin(), keepSliceAtShutdown(envelope));
    // The runtime is about to depend on the system bus anyway.
    callSystemd(calls, kLongestSystemdCall, SystemdRoute::system_bus);
    if (sliceWasStarted(envelope)) return true;
    removeDropIns(envelope);
    return false;
  }
};

// The runtime removes an adopted cgroup when the job ends, so there are no settings to put back. If
// the cgroup is a scope, systemd would revert its files at a reload, so a drop-in has the same
// settings.
class Adopted : public Folder {
 public:
  void prepare(const Envelope& envelope, Limits limits) const override {
    const Cgroup& cgroup = envelope.cgroup;
    for (const char* controller : {"cpu", "cpuset"}) {
      if (cgroup.v2 && limits.cpus) enableController(cgroup.folder(controller), controller);
    }
    UnitCalls none;
    adjust(envelope, limits, none);
  }

  void adjust(const Envelope& envelope, const Limits& limits, UnitCalls& calls) const override {
    Folder::adjust(envelope, limits, calls);
    keepAdoptedLimits(envelope, limits);
  }

  void remove(const Envelope& envelope, Nanos /*patience*/) const override {
    removeAdoptedLimits(envelope);
  }
};

// A cgroup enforces only what its controllers allow. A job that needs more has been refused.
class Private : public Folder {
 public:
  void prepare(const Envelope& envelope, Limits limits) const override {
    if (const auto& tree = envelope.cgroup.tree) {
      makeFolder(Path(tree->file).parent_path(), 0700);
      return replaceFile(tree->file, "");
    }
    makeFolder(envelope.cgroup.folder("cpu"), 0755);
    writeLimits(envelope.cgroup, writable(envelope, limits));
    if (limits.memory_bytes)
      envelope.cgroup.write("memory", "memory.max", fmt::to_string(*limits.memory_bytes));
  }

  void adjust(const Envelope& envelope, const Limits& limits, UnitCalls& /*calls*/) const override {
    if (limits.cpus && envelope.heldByAffinity()) moveThreads(envelope.cgroup, *limits.cpus);
    writeLimits(envelope.cgroup, writable(envelope, limits));
  }

  void remove(const Envelope& envelope, Nanos patience) const override {
    if (envelope.cgroup.tree) removeFile(envelope.cgroup.tree->file);
    Folder::remove(envelope, patience);
  }

 private:
  static Limits writable(const Envelope& envelope, const Limits& limits) {
    Limits some = envelope.lacks("cpu") ? Limits{} : limits;
    some.cpus = envelope.heldByAffinity() ? std::nullopt : limits.cpus;
    return some;
  }
};

const EnvelopeDriver& driverFor(const Envelope& envelope) {
  static const Folder folder;
  static const Slice slice;
  static const Adopted adopted;
  static const Private of_private_pool;
  if (envelope.controllers) return of_private_pool;
  if (envelope.adopted) return adopted;
  return envelope.underSystemd() ? slice : folder;
}

// The job's limits as the envelope itself has them.
Limits ownLimits(const Envelope& envelope, Limits limits) {
  if (!limits.quota) return limits;
  if (!envelope.hasLeaf()) {
    limits.quota = jobQuota(envelope, limits);
    return limits;
  }
  const Quota backstop = limits.quota_is_cap ? backstopOf(*limits.quota) : Quota{};
  // Where v1 would refuse the backstop, an ancestor's quota serves instead.
  const bool fits = backstop.usec == 0 ||
                    atMost(backstop, highestQuotaBelow(envelope.cgroup.parent())) == backstop;
  limits.quota = fits ? backstop : Quota{};
  return limits;
}

void writeLeafQuota(const Envelope& envelope, const Limits& limits) {
  const Cgroup leaf = envelope.leaf();
  const auto old = limits.quota && envelope.hasLeaf() ? readQuota(leaf) : std::nullopt;
  if (!old) return;
  const Quota quota = jobQuota(envelope, limits);
  if (!leaf.v2) writeQuota(envelope.cgroup, {});  // v1 would refuse the leaf more than its backstop
  const bool two_levels = envelope.hasInnerLevel();
  if (two_levels) writeQuota(envelope.innermost(), quota);
  const Quota of_leaf = two_levels ? backstopOf(quota) : quota;
  writeQuota(leaf, of_leaf);
  if (envelope.underSystemd() && (quota.usec > 0 || old->usec > 0))
    keepScopeQuota(envelope, of_leaf);
}

}  // namespace

void prepareEnvelope(const Envelope& envelope, const Limits& limits) {
  try {
    driverFor(envelope).prepare(envelope, ownLimits(envelope, limits));
  } catch (const SystemError& error) {
    // A bad name, a file's name, or a parent that allows no more children.
    constexpr std::array of_the_parent{EINVAL, ENAMETOOLONG, ENOTDIR, EAGAIN, EOPNOTSUPP};
    if (std::count(of_the_parent.begin(), of_the_parent.end(), error.code) == 0) throw;
    throw ParentError(error.problem(), "choose another parent cgroup");
  }
}

void activateEnvelope(const Envelope& envelope, const Limits& limits) {
  driverFor(envelope).activate(envelope, ownLimits(envelope, limits));
}

void handDownRealTime(const Envelope& envelope, const RealTime& budget) {
  if (budget.runtime_usec == 0 || !envelope.hasLeaf()) return;
  try {
    writeRealTime(envelope.cgroup, budget);
  } catch (const SystemError& error) {
    throw Refusal("error", error.problem(),
                  "ask for no more real-time bandwidth than the parent cgroup has left");
  }
}

void adjustEnvelopes(std::vector<Adjustment>& adjustments, Nanos patience) {
  UnitCalls calls;
  for (Adjustment& each : adjustments) {
    const Envelope& envelope = each.envelope;
    if (!envelope.cgroup.exists()) continue;
    const auto quota_failure =
        failureOf("change a quota", [&] { writeLeafQuota(envelope, each.limits); });
    // Move the job even after that failure, since a neighbour may be waiting for the CPUs.
    const auto move_failure = failureOf("move a job", [&] {
      driverFor(envelope).adjust(envelope, ownLimits(envelope, each.limits), calls);
    });
    if ((quota_failure || move_failure) && envelope.cgroup.exists())
      each.failure = move_failure ? move_failure : quota_failure;
  }
  if (calls.empty()) return;
  const auto failure = failureOf("move jobs", [&] { callSystemd(calls, patience); });
  for (Adjustment& each : adjustments) {
    if (failure && each.envelope.underSystemd()) each.failure = failure;
  }
}

void removeEnvelope(const Envelope& envelope, Nanos patience) {
  driverFor(envelope).remove(envelope, patience);
}

}  // namespace runslot
