#pragma once

#include "core/base/json.h"
#include "core/usage/figure.h"

// The figures that totals take from a record's GPUs and its energy.
namespace runslot {

// Nothing unless it is known of each GPU.
[[nodiscard]] Figure gpuBusySecondsOf(const Json& record);
[[nodiscard]] Figure gpuEfficiencyOf(const Json& record);

// With that of its GPUs, unless the meter of the whole node has counted that already.
[[nodiscard]] Figure joulesOf(const Json& record);

}  // namespace runslot
