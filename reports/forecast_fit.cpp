#include "reports/forecast_fit.h"

#include "core/model/fields.h"
#include "reports/text/figures.h"

namespace runslot {
namespace {

std::string summaryOfGain(const PoolGain::Outcome& outcome, const std::string& machines) {
  if (outcome.runs == 0)
    return fmt::format("No run has a memory request that `runslot fit` could judge for {}.",
                       machines);
  if (outcome.fitted_runs == 0)
    return fmt::format("`runslot fit` would lower no memory request for {}.", machines);
  return fmt::format(
      "With `runslot fit --all`, {} could do {:.2f}x the work: {} of {} would ask for less memory, "
      "and {} of those would run twice.",
      machines, outcome.gain.value_or(1), asCount(outcome.fitted_runs), asRuns(outcome.runs),
      asCount(outcome.retried_runs));
}

}  // namespace

std::vector<std::string_view> FitForecast::fields() {
  return {RUNSLOT_PATH(job.scheduler),
          RUNSLOT_PATH(job.id),
          RUNSLOT_PATH(job.owner),
          RUNSLOT_PATH(job.batch),
          RUNSLOT_PATH(job.global_id),
          RUNSLOT_PATH(kind),
          RUNSLOT_PATH(status),
          RUNSLOT_PATH(exit_code),
          RUNSLOT_PATH(started),
          RUNSLOT_PATH(wall_seconds),
          RUNSLOT_PATH(suspended_seconds),
          RUNSLOT_PATH(grant.cpus),
          RUNSLOT_PATH(grant.requested_cpus),
          RUNSLOT_PATH(memory.requested_bytes),
          RUNSLOT_PATH(memory.needed_bytes),
          RUNSLOT_PATH(memory.peak_bytes),
          RUNSLOT_PATH(memory.oom_kills),
          RUNSLOT_PATH(memory.verdict),
          RUNSLOT_PATH(memory.need_unknown),
          RUNSLOT_PATH(gpus)};
}

void FitForecast::add(const Record& record) {
  if (record.job.scheduler != "htcondor") return;
  if (!std::exchange(has_condor_runs_, true)) {
    if (Machines machines = machines_.read(); !machines.empty()) gain_.emplace(std::move(machines));
  }
  if (gain_) gain_->add(record);
}

Json FitForecast::outcome() const {
  if (!has_condor_runs_) return nullptr;
  const PoolGain::Outcome outcome = gain_ ? gain_->outcome() : PoolGain::Outcome{};
  const auto ifKnown = [&](std::int64_t runs) { return gain_ ? Json(runs) : Json(); };
  return {{"gain", outcome.gain},
          {"runs", ifKnown(outcome.runs)},
          {"fitted_runs", ifKnown(outcome.fitted_runs)},
          {"retried_runs", ifKnown(outcome.retried_runs)},
          {"summary", gain_ ? summaryOfGain(outcome, machines_.name)
                            : "What `runslot fit` would gain depends on the pool's machines: run "
                              "this on a host where condor_status lists them."}};
}

}  // namespace runslot
