#include "core/kernel/gpu_reading.h"

namespace runslot {

RUNSLOT_JSON_DEFINE(GpuReading, seconds, busy, others_busy, unknown_busy, memory_bytes, joules,
                    jobs);

}  // namespace runslot
