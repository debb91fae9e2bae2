#include "core/run/records.h"

#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/run/foreign_time.h"
#include "core/store/checkpoints.h"

namespace runslot {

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

Record finalRecord(Run& run, Watched watched) {
  if (run.boot != bootId()) {
    auto checkpoint = loadCheckpoint(run.ledger, run.key);
    if (!checkpoint)
      return makeRecord(run, run.start ? Status::lost : Status::failed, {}, {}, now());
    checkpoint->record.status = Status::lost;
    return checkpoint->record;
  }
  attempt("read a job's totals", [&] {
    const bool has_rested =
        run.record && run.totals.cpu && readCpuTotal(run.envelope.cgroup) == run.totals.cpu->total;
    if (!has_rested) run.totals = highest(run.totals, readTotals(run.envelope));
  });
  stopForeignClock(run);
  if (run.ending) {
    watched.ended = run.ending->time;
    watched.exit_code = run.ending->code;
  }
  if (!watched.ended) watched.ended = run.killed;
  return makeRecord(run, run.start ? Status::finished : Status::failed, run.totals, watched, now());
}

}  // namespace runslot
