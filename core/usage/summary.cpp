#include "core/usage/summary.h"

namespace runslot {

void Summary::shorten(double share) {
  for (Figure* sum :
       {&wall_seconds, &suspended_seconds, &cpu_seconds, &score_hours, &gpu_busy_seconds, &joules})
    *sum = product(*sum, share);
}

void UsageTotals::add(const Summary& run) {
  ++runs;
  if (run.measured_by_condor) ++runs_measured_by_condor;
  if (run.parallel) ++parallel_runs;
  addTo(wall_seconds, run.wall_seconds);
  addTo(cpu_seconds, run.cpu_seconds);
  if (run.placement == Placement::backfill) {
    ++backfill_runs;
    addTo(backfill_cpu_seconds, run.cpu_seconds);
  }
  addTo(oom_kills, run.oom_kills);
  memory_peak_bytes = std::max(memory_peak_bytes, run.memory_peak_bytes);
  addTo(kwh, quotient(run.joules, 3.6e6));
  addTo(score_hours, run.score_hours);
  if (run.score_hours && run.score_name != score_name) {
    mixes_scores =
        mixes_scores || (score_name && !sameWord(*score_name, run.score_name.value_or("")));
    score_name = run.score_name;
  }
  if (!run.wall_seconds) return;
  if (!run.score_hours) ++runs_without_score;
  const double active = *run.wall_seconds - run.suspended_seconds.value_or(0);
  if (run.gpus > 0.0) {
    const double held = *run.gpus * active / 3600;
    addTo(gpu_hours, held);
    if (const Figure busy = quotient(run.gpu_busy_seconds, 3600)) {
      addTo(measured_gpu_hours, held);
      addTo(busy_gpu_hours, busy);
      addTo(wasted_gpu_hours, std::max(held - *busy, 0.0));
    }
  }
  // One run's excess does not make up for another's waste.
  if (run.cpus && run.cpu_seconds) {
    const double granted = *run.cpus * active;
    addTo(granted_cpu_seconds, granted);
    if (!run.parallel) {
      addTo(measured_grant_seconds, granted);
      addTo(cpu_seconds_in_grants, run.cpu_seconds);
      addTo(wasted_core_hours, std::max(granted - *run.cpu_seconds, 0.0) / 3600);
    }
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
  return rounded(quotient(cpu_seconds_in_grants, measured_grant_seconds));
}

Figure UsageTotals::memoryEfficiency() const {
  return rounded(quotient(used_gib_hours, requested_gib_hours));
}

Figure UsageTotals::gpuEfficiency() const {
  return rounded(quotient(busy_gpu_hours, measured_gpu_hours));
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
         {"backfill_cpu_seconds", rounded(from.backfill_cpu_seconds, 1e6)},
         {"score_name", from.mixes_scores ? std::nullopt : from.score_name},
         {"score_hours", rounded(from.scoreHours(), 1e8)},
         {"runs_without_score", from.runs_without_score},
         {"gpu_hours", rounded(from.gpu_hours, 1e6)},
         {"gpu_efficiency", from.gpuEfficiency()},
         {"kwh", rounded(from.kwh, 1e9)}};
}

}  // namespace runslot
