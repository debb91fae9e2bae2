#include "core/run/records.h"

#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/run/foreign_time.h"
#include "core/store/checkpoints.h"
#include "core/store/trace.h"
#include "core/usage/fold.h"

namespace runslot {
namespace {

// A process can be charged a little CPU time after it has left its cgroup.
constexpr Nanos kMostLateCpu = 100ms;

// The job's caller was given the record as it was at the job's exit, and the ledger must agree. So
// that record stands, unless the job has left something running.
bool recordStands(const Run& run) {
  return run.record && readCpuTotal(run.envelope.cgroup) <=
                           run.totals.cpu.value_or(CpuTimes{}).total + kMostLateCpu;
}

// A trace may leave the site, so it has none of the job's variables, and none of the node's paths.
LastSample forTrace(LastSample last) {
  Run& run = last.run;
  run.details = Json::object();
  run.variables.clear();
  run.boot.clear();
  run.ledger = {};
  run.record.reset();
  run.envelope = {.cgroup = {.v2 = run.envelope.cgroup.v2},
                  .adopted = run.envelope.adopted,
                  .controllers = run.envelope.controllers};
  return last;
}

}  // namespace

Record recordSoFar(Run run, const Watched& watched) {
  stopForeignClock(run);
  return makeRecord(run, Status::running, highest(run.totals, readTotals(run.envelope)), watched,
                    now());
}

Record liveRecord(const StateDir& dir, Run run) {
  if (run.record) {
    run.record->status = Status::running;
    return *run.record;
  }
  run.grant = dir.loadGrant(run.key).value_or(run.grant);
  Record record = recordSoFar(run, {});
  const Record sampled = readStored<Record>(dir.liveFile(run.key)).value_or(Record{});
  if (!record.cpu.peak) record.cpu.peak = sampled.cpu.peak;
  record.cpu.instructions_per_cycle = sampled.cpu.instructions_per_cycle;
  if (!sampled.run.empty()) {
    record.gpus = sampled.gpus;
    record.energy = sampled.energy;
    record.cpu.demand = sampled.cpu.demand;
    record.cpu.borrowed_seconds = sampled.cpu.borrowed_seconds;
    record.io.waiting_seconds = std::max(record.io.waiting_seconds, sampled.io.waiting_seconds);
    if (record.memory.oom_kills == sampled.memory.oom_kills) {
      const Record::Count peak = record.memory.peak_bytes;
      record.memory = sampled.memory;
      record.memory.peak_bytes = peak;
      record.cause = sampled.cause;
      record.advice = sampled.advice;
    }
    if (sampled.cpu.demand) record.verdict = sampled.verdict;
  }
  record.timeline = sampled.timeline;
  record.counters = sampled.counters;
  return record;
}

Record finalRecord(const StateDir& dir, Run& run, const Watched& watched) {
  if (run.boot != bootId()) {
    auto checkpoint = loadCheckpoint(run.ledger, run.key);
    if (!checkpoint)
      return makeRecord(run, run.start ? Status::lost : Status::failed, {}, {}, now());
    checkpoint->record.status = Status::lost;
    return checkpoint->record;
  }
  bool stands = run.record.has_value();
  attempt("read a job's totals", [&] {
    stands = recordStands(run);
    if (!stands) run.totals = highest(run.totals, readTotals(run.envelope));
  });
  if (stands) {
    Record record = *run.record;
    record.job = jobNamesOf(run);
    record.recorded = rfc3339(now().since_epoch);
    return record;
  }
  stopForeignClock(run);
  LastSample last{run, watched.ended ? watched.ended : run.killed, watched.exit_code, now()};
  if (run.ending) {
    last.ended = run.ending->time;
    last.exit_code = run.ending->code;
  }
  if (Trace trace = Trace::resume(dir, run.key)) trace.write(jsonOf(forTrace(last)));
  return recordAtEnd(last, watched);
}

}  // namespace runslot
