#include "core/usage/summary.h"

namespace runslot {

void UsageTotals::add(const Summary& run) {
  ++runs;
  if (run.measured_by_condor) ++runs_measured_by_condor;
  addTo(wall_seconds, run.wall_seconds);
  addTo(cpu_seconds, run.cpu_seconds);
  if (run.placement == Placement::backfill) {
    ++backfill_runs;
    addTo(backfill_cpu_seconds, run.cpu_seconds);
  }
  addTo(oom_kills, run.oom_kills);
  memory_peak_bytes = std::max(memory_peak_bytes, run.memory_peak_bytes);
  if (!run.wall_seconds) return;
  // One run's excess does not make up for another's waste.
  if (run.cpus && run.cpu_seconds) {
    const double granted = *run.cpus * (*run.wall_seconds - run.suspended_seconds.value_or(0));
    addTo(granted_cpu_seconds, granted);
    addTo(cpu_seconds_in_grants, run.cpu_seconds);
    addTo(wasted_core_hours, std::max(granted - *run.cpu_seconds, 0.0) / 3600);
  }
  if (run.memory_requested_bytes && run.memory_needed_bytes) {
    const double gib_hours_per_byte = *run.wall_seconds / 3600 / (1 << 30);
    const double requested = *run.memory_requested_bytes * gib_hours_per_byte;
    const double used = *run.memory_needed_bytes * gib_hours_per_byte;
    addTo(requested_gib_hours, requested);
    addTo(used_gib_hours, used);
    addTo(wasted_gib_hours, std::max(requested - used, 0.0));
  }
}

Figure UsageTotals::efficiency() const {
  return rounded(quotient(cpu_seconds_in_grants, granted_cpu_seconds));
}

Figure UsageTotals::memoryEfficiency() const {
  return rounded(quotient(used_gib_hours, requested_gib_hours));
}

void to_json(Json& out, const UsageTotals& from) {
  const auto whole = [](const Figure& sum) { return sum ? Json(std::llround(*sum)) : Json(); };
  out = {{"runs", from.runs},
         {"runs_measured_by_htcondor", from.runs_measured_by_condor},
         {"wall_seconds", rounded(from.wall_seconds, 1e6)},
         {"cpu_seconds", rounded(from.cpu_seconds, 1e6)},
         {"granted_cpu_seconds", rounded(from.granted_cpu_seconds, 1e6)},
         {"efficiency", from.efficiency()},
         {"wasted_core_hours", rounded(from.wasted_core_hours, 1e6)},
         {"memory_peak_bytes", whole(from.memory_peak_bytes)},
         {"memory_efficiency", from.memoryEfficiency()},
         {"wasted_gib_hours", rounded(from.wasted_gib_hours, 1e6)},
         {"oom_kills", whole(from.oom_kills)},
         {"backfill_runs", from.backfill_runs},
         {"backfill_cpu_seconds", rounded(from.backfill_cpu_seconds, 1e6)}};
}

}  // namespace runslot
