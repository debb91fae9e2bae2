#pragma once

#include <map>

#include "core/base/cpuset.h"

namespace runslot {

// Chooses the CPUs of a pool that may use only `size` of those that it sees. Other such pools on
// the node choose too, and know nothing of each other. So it keeps those that its jobs own, and the
// others while they are mostly idle, and takes the rest at random among the idlest. `busy` has
// shares.
[[nodiscard]] CpuSet choosePool(const CpuSet& visible, int size, const CpuSet& before,
                                const CpuSet& owned, const std::map<int, double>& busy,
                                std::uint64_t seed);

}  // namespace runslot
