#include "core/model/run.h"

namespace runslot {

void Suspension::set(bool Suspension::*cause, bool on, Nanos time) {
  earlier = until(time);
  since = time;
  this->*cause = on;
}

Nanos Suspension::until(Nanos time) const {
  return earlier + (inForce() ? std::max(time - since, Nanos{}) : Nanos{});
}

std::string Run::toString() const {
  const std::string name = fmt::format("{} {}", kind == Kind::plain ? "plain job" : nameOf(kind),
                                       printable(id.empty() ? key : displayName(id)));
  return job.id ? fmt::format("{} (job {})", name, *job.id) : name;
}

RUNSLOT_JSON_DEFINE(Baseline, time, setup, shared, score);
RUNSLOT_JSON_DEFINE(Suspension, paused, frozen, since, earlier);
RUNSLOT_JSON_DEFINE(ForeignClock, cpus, mark, earlier);
RUNSLOT_JSON_DEFINE(Ending, time, code);
RUNSLOT_JSON_DEFINE(Call, process, deadline);
RUNSLOT_JSON_DEFINE(Run, key, id, kind, host, boot, uid, job, parent, details, admitted, ledger,
                    policy, perf, resources, gpus, watched_gpus, sees_all_gpus, gpu_note, variables,
                    weight, grant, envelope, limits_are_stale, passes_gate, wants_node, phase,
                    window, calls, init, supervisor, created, start, suspension, foreign, totals,
                    killed, forced, restarted, ending, record, delivered);

}  // namespace runslot
