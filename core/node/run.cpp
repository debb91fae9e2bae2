#include "core/node/run.h"

namespace runslot {

constexpr int kKeyTimeDigits = 12;

void Suspension::set(bool Suspension::*cause, bool on, Nanos time) {
  earlier = until(time);
  since = time;
  this->*cause = on;
}

Nanos Suspension::until(Nanos time) const {
  return earlier + (paused || frozen ? std::max(time - since, Nanos{}) : Nanos{});
}

bool Run::inCall() const {
  return std::any_of(calls.begin(), calls.end(),
                     [](const Call& call) { return call.process.alive(); });
}

void Run::noteCall(Nanos patience) {
  std::erase_if(calls, [](const Call& call) { return !call.process.alive(); });
  calls.push_back({Process::self(), uptime() + patience});
}

std::string Run::toString() const {
  const std::string name = cat("container ", printable(id.empty() ? key : id.substr(0, 12)));
  return job.id ? cat(name, " (job ", *job.id, ')') : name;
}

std::string newKey() {
  return hex(static_cast<std::uint64_t>(now().since_epoch / 1ms), kKeyTimeDigits) + randomHex(12);
}

Nanos ageOfKey(std::string_view key) {
  const auto made = parseNumber<std::int64_t>(key.substr(0, kKeyTimeDigits), 16).value_or(0);
  return now().since_epoch - made * 1ms;
}

RUNSLOT_JSON_DEFINE(LedgerPlace, file, retention);
RUNSLOT_JSON_DEFINE(WindowSettings, foreign_cgroups, longest);
RUNSLOT_JSON_DEFINE(Start, time, setup, shared);
RUNSLOT_JSON_DEFINE(Suspension, paused, frozen, since, earlier);
RUNSLOT_JSON_DEFINE(Call, process, deadline);
RUNSLOT_JSON_DEFINE(Run, key, id, host, boot, uid, job, route, note, runtime_root, ledger, admitted,
                    policy, perf, resources, weight, claim, envelope, spec_is_stale, handover,
                    wants_node, passes_gate, window, held_start, held_env, calls, init, monitor,
                    prestart, start, suspension, totals, killed, record);

}  // namespace runslot
