#include "core/kernel/units.h"

#include "core/base/files.h"

namespace runslot {
namespace {

// systemd stores whole percent, so anything finer would shrink at its next reload.
std::uint64_t percentOf(const Quota& quota) {
  return static_cast<std::uint64_t>((quota.usec * 100 + quota.period_usec - 1) / quota.period_usec);
}

// Its name sorts after those of systemd's own, and holds the run's key.
Path quotaDropIn(const Envelope& envelope) {
  return fmt::format("/run/systemd/system/{}.d/zz-{}.conf", envelope.leaf_name,
                     Path(envelope.slice).stem());
}

// Where systemd itself keeps the properties that were set on the slice.
Path sliceDropIns(const Envelope& envelope) {
  return fmt::format("/run/systemd/system.control/{}.d", envelope.slice);
}

// Under crun the job is one level below its scope.
std::optional<Path> adoptedDropIns(const Envelope& envelope) {
  Path scope = envelope.cgroup.folder("cpu");
  if (scope.filename() == "container") scope = scope.parent_path();
  if (scope.extension() != ".scope" || !systemdRuns()) return std::nullopt;
  return fmt::format("/run/systemd/system/{}.d", scope.filename());
}

std::string quotaSettings(const Quota& quota) {
  return fmt::format("CPUQuota={}\nCPUQuotaPeriodSec={}us\n",
                     quota.usec > 0 ? fmt::format("{}%", percentOf(quota)) : "", quota.period_usec);
}

void writeDropIn(const Path& file, std::string_view text) {
  makeFolder(file.parent_path(), 0755);
  replaceFile(file, text, {0644});
}

UnitCall unitProperties(UnitVerb verb, const std::string& unit, bool v2, const Limits& limits) {
  UnitCall call{.verb = verb, .unit = unit};
  if (limits.weight) {
    call.numbers[v2 ? "CPUWeight" : "CPUShares"] = static_cast<std::uint64_t>(*limits.weight);
  }
  if (limits.cpus && v2) call.allowed_cpus = limits.cpus->toBytes();
  if (limits.memory_bytes)
    call.numbers[v2 ? "MemoryMax" : "MemoryLimit"] =
        static_cast<std::uint64_t>(*limits.memory_bytes);
  if (limits.quota) {
    const Quota& quota = *limits.quota;
    call.numbers["CPUQuotaPerSecUSec"] = quota.usec > 0 ? percentOf(quota) * 10'000 : UINT64_MAX;
    call.numbers["CPUQuotaPeriodUSec"] = static_cast<std::uint64_t>(quota.period_usec);
  }
  return call;
}

}  // namespace

std::vector<UnitCall> startSlice(const Envelope& envelope, const Limits& limits) {
  const bool v2 = envelope.cgroup.v2;
  UnitCall call = unitProperties(UnitVerb::start, envelope.slice, v2, limits);
  // These keep the controllers, and so the totals, on the slice once its scope is gone.
  call.switches = {"CPUAccounting", "MemoryAccounting", v2 ? "IOAccounting" : "BlockIOAccounting"};
  if (v2 || !envelope.hasLeaf()) return {call};
  // When a v1 slice first gets the devices controller, systemd moves every process below the slice
  // into the slice itself, and so out of a container's device rules. An empty child slice brings
  // the controller in beforehand.
  const std::string child = fmt::format("{}-devices.slice", Path(envelope.slice).stem());
  return {call, {.verb = UnitVerb::start, .unit = child, .texts = {{"DevicePolicy", "strict"}}}};
}

std::optional<UnitCall> adjustSlice(const Envelope& envelope, const Limits& limits) {
  UnitCall call = unitProperties(UnitVerb::set, envelope.slice, envelope.cgroup.v2, limits);
  if (limits.idle) call.numbers.erase("CPUWeight");  // any weight would end its idleness
  if (call.numbers.empty() && call.allowed_cpus.empty()) return std::nullopt;
  return call;
}

UnitCall idleSlice(const Envelope& envelope) {
  return {.unit = envelope.slice, .numbers = {{"CPUWeight", 0}}};
}

void keepScopeQuota(const Envelope& envelope, const Quota& quota) {
  writeDropIn(quotaDropIn(envelope), "[Scope]\n" + quotaSettings(quota));
}

void keepAdoptedLimits(const Envelope& envelope, const Limits& limits) {
  const auto folder = adoptedDropIns(envelope);
  if (!folder) return;
  const bool v2 = envelope.cgroup.v2;
  // A change brings only some of the limits, so each has a file of its own.
  const auto keep = [&](const char* name, const std::string& settings) {
    writeDropIn(*folder / fmt::format("zz-runslot-{}.conf", name), "[Scope]\n" + settings);
  };
  if (limits.weight)
    keep("weight",
         v2 ? fmt::format("CPUWeight={}\n", limits.idle ? "idle" : fmt::to_string(*limits.weight))
            : fmt::format("CPUShares={}\n", *limits.weight));
  if (limits.cpus && v2) keep("cpus", fmt::format("AllowedCPUs=\nAllowedCPUs={}\n", *limits.cpus));
  if (limits.quota) keep("quota", quotaSettings(*limits.quota));
}

void removeAdoptedLimits(const Envelope& envelope) {
  const auto folder = adoptedDropIns(envelope);
  // A new container may have the scope's name by now.
  if (!folder || envelope.cgroup.populated()) return;
  for (const std::string& name : listFolder(*folder)) {
    if (name.starts_with("zz-runslot-")) removeFile(*folder / name);
  }
  ::rmdir(folder->c_str());
}

UnitCall keepSliceAtShutdown(const Envelope& envelope) {
  writeDropIn(sliceDropIns(envelope) / "runslot.conf", "[Unit]\nDefaultDependencies=no\n");
  // systemd reads only the drop-in folders that it knows. Setting any property tells it of this
  // one, and costs it far less than listing all units again.
  return {.verb = UnitVerb::set,
          .unit = envelope.slice,
          .texts = {{"Description", "runslot's envelope of a container"}}};
}

bool sliceWasStarted(const Envelope& envelope) {
  return present(Path("/run/systemd/transient") / envelope.slice);
}

void removeDropIns(const Envelope& envelope) {
  removeFile(quotaDropIn(envelope));
  ::rmdir(quotaDropIn(envelope).parent_path().c_str());
  std::error_code ignored;
  remove_all(sliceDropIns(envelope), ignored);
}

}  // namespace runslot
