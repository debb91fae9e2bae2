#include "core/kernel/units.h"

#include "core/base/subprocess.h"

namespace runslot {
namespace {

UnitCall unitProperties(UnitVerb verb, const std::string& unit, bool v2, const Limits& limits) {
  UnitCall call{.verb = verb, .unit = unit};
  if (limits.weight) {
    call.numbers[v2 ? "CPUWeight" : "CPUShares"] = static_cast<std::uint64_t>(*limits.weight);
  }
  if (limits.cpus && v2) call.allowed_cpus = limits.cpus->toBytes();
  if (limits.quota) {
    // systemd stores whole percent, so anything finer would shrink at its next reload.
    const auto [usec, period] = *limits.quota;
    const auto percent = static_cast<std::uint64_t>((usec * 100 + period - 1) / period);
    call.numbers["CPUQuotaPerSecUSec"] = usec > 0 ? percent * 10'000 : UINT64_MAX;
    call.numbers["CPUQuotaPeriodUSec"] = static_cast<std::uint64_t>(period);
  }
  return call;
}

}  // namespace

std::vector<UnitCall> startSlice(const Envelope& envelope, const Limits& limits) {
  const bool v2 = envelope.cgroup.v2;
  UnitCall call = unitProperties(UnitVerb::start, envelope.slice, v2, limits);
  // These keep the controllers, and so the totals, on the slice once its scope is gone.
  call.switches = {"CPUAccounting", "MemoryAccounting", v2 ? "IOAccounting" : "BlockIOAccounting"};
  if (v2) return {call};
  // When a v1 slice first gets the devices controller, systemd moves every process below it into
  // it, and so out of a container's device rules. An empty child brings the controller beforehand.
  const std::string child = cat(Path(envelope.slice).stem(), "-devices.slice");
  return {call, {.verb = UnitVerb::start, .unit = child, .texts = {{"DevicePolicy", "strict"}}}};
}

std::optional<UnitCall> adjustSlice(const Envelope& envelope, const Limits& limits) {
  UnitCall call = unitProperties(UnitVerb::set, envelope.slice, envelope.cgroup.v2, limits);
  if (call.numbers.empty() && call.allowed_cpus.empty()) return std::nullopt;
  return call;
}

void callSystemd(const std::vector<UnitCall>& calls) {
  outputOf({sibling("runslot"), "internal", "systemd"}, 25s, dump(calls));
}

RUNSLOT_JSON_DEFINE(UnitCall, verb, unit, numbers, texts, switches, allowed_cpus);

}  // namespace runslot
