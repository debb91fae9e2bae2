#include "core/model/record.h"

namespace runslot {

RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Names, scheduler, id, owner, slot, delivered, global_id,
                               group, self_test);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Device, name, address, numa_node, near);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Granted, mode, cpus, weight, shares, placement, cpuset,
                               capped, perf, fallback, promoted, shared_seconds, devices,
                               devices_note, requested_cpus, held_by);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Cpu, seconds, user_seconds, system_seconds, setup_seconds,
                               average, peak, efficiency, throttled_seconds, waiting_seconds,
                               instructions_per_cycle, foreign_seconds, foreign_delay_seconds,
                               demand, borrowed_seconds);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Memory, peak_bytes, peak_anon_bytes, limit_bytes, oom_kills,
                               requested_bytes, efficiency, verdict, needed_bytes, peak_swap_bytes,
                               need_unknown, waiting_seconds);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Io, read_bytes, write_bytes, waiting_seconds);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Advice, cpus, memory_bytes);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Worth, name, per_cpu, hours);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::GpuUse, name, busy_seconds, idle_seconds, peak_memory_bytes,
                               joules, verdict);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Energy, joules, source);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Counter, count, coverage);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Steps, step_seconds, cores);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record, schema, run, id, host, uid, kind, job, status, exit_code,
                               started, ended, recorded, wall_seconds, suspended_seconds, window,
                               grant, cpu, memory, io, counters, timeline, verdict, cause, advice,
                               score, gpus, energy);

Record knownPartOf(Json record) {
  dropNulls(record);
  return record;
}

}  // namespace runslot
