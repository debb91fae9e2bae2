#include "reports/totals.h"

#include "core/model/fields.h"

namespace runslot {
namespace {

void addSummedFields(Record& sums, const Record& run, Part part) {
  static const std::vector<Field> summed = fieldsWhere(&Field::sum);
  for (const Field& field : summed) {
    if (field.sum == Sum::at_end && !part.has_end) continue;
    Figure sum = field.get_number(sums);
    addTo(sum, product(field.get_number(run), field.sum == Sum::over_time ? part.share : 1));
    field.set_number(sums, sum);
  }
}

}  // namespace

void UsageTotals::add(const Summary& run, Part part) {
  const Record& record = run.record;
  const Figure wall_seconds = product(record.wall_seconds, part.share);
  const Figure cpu_seconds = product(record.cpu.seconds, part.share);
  ++runs;
  if (run.measured_by_condor) ++runs_measured_by_condor;
  if (run.parallel) ++parallel_runs;
  addSummedFields(sums, record, part);
  if (record.grant.placement == Placement::backfill) {
    ++backfill_runs;
    addTo(backfill_cpu_seconds, cpu_seconds);
  }
  memory_peak_bytes = std::max(memory_peak_bytes, record.memory.peak_bytes);
  addTo(kwh, quotient(product(run.joules, part.share), 3.6e6));
  if (record.score.hours && record.score.name != score_name) {
    mixes_scores =
        mixes_scores || (score_name && !sameWord(*score_name, record.score.name.value_or("")));
    score_name = record.score.name;
  }
  if (!wall_seconds) return;
  if (!record.score.hours) ++runs_without_score;
  const double active = *wall_seconds - record.suspended_seconds.value_or(0) * part.share;
  if (run.gpus > 0.0) {
    const double held = *run.gpus * active / 3600;
    addTo(gpu_hours, held);
    if (const Figure busy = quotient(product(run.gpu_busy_seconds, part.share), 3600)) {
      addTo(measured_gpu_hours, held);
      addTo(busy_gpu_hours, busy);
      addTo(wasted_gpu_hours, std::max(held - *busy, 0.0));
    }
  }
  // One run's excess does not make up for another's waste.
  if (record.grant.cpus && cpu_seconds) {
    const double granted = *record.grant.cpus * active;
    addTo(granted_cpu_seconds, granted);
    if (!run.parallel) {
      addTo(measured_grant_seconds, granted);
      addTo(cpu_seconds_in_grants, cpu_seconds);
      addTo(wasted_core_hours, std::max(granted - *cpu_seconds, 0.0) / 3600);
    }
  }
  if (record.memory.requested_bytes && record.memory.needed_bytes) {
    const double gib_hours_per_byte = *wall_seconds / 3600 / (1 << 30);
    const double requested =
        static_cast<double>(*record.memory.requested_bytes) * gib_hours_per_byte;
    const double used = static_cast<double>(*record.memory.needed_bytes) * gib_hours_per_byte;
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

Strings caveatsOf(const UsageTotals& all) {
  const auto runs = [](std::int64_t count) { return counted(static_cast<double>(count), "run"); };
  Strings caveats;
  if (all.runs_measured_by_condor > 0) {
    caveats.push_back(fmt::format(
        "{} without runslot's figures {} by HTCondor's own, which miss the last seconds of CPU "
        "time, and give no memory efficiency",
        runs(all.runs_measured_by_condor), all.runs_measured_by_condor == 1 ? "counts" : "count"));
  }
  if (all.parallel_runs > 0) {
    caveats.push_back(
        fmt::format("the CPU efficiency and waste leave out {}, whose CPU time may lack some ranks",
                    counted(static_cast<double>(all.parallel_runs), "parallel run")));
  }
  if (all.mixes_scores) {
    caveats.emplace_back(
        "the runs have scores of different names, which cannot be added up; choose a time or a set "
        "of nodes with one usage.score");
  } else if (all.sums.score.hours && all.runs_without_score > 0) {
    caveats.push_back(fmt::format("the score-hours leave out {} for which no score is known",
                                  runs(all.runs_without_score)));
  }
  return caveats;
}

}  // namespace runslot
