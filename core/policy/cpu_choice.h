#pragma once

#include <map>

#include "core/base/cpuset.h"

namespace runslot {

// Chooses the CPUs of a worker container or a private pool that may use only `size` of those that
// it sees. Others on the same host choose too, and know nothing of each other. So it keeps those
// that its jobs own, and the others while they are mostly idle, and takes the rest at random among
// the idlest. `busy` has shares.
[[nodiscard]] CpuSet chooseCpus(const CpuSet& visible, int size, const CpuSet& before,
                                const CpuSet& owned, const std::map<int, double>& busy,
                                std::uint64_t seed);

}  // namespace runslot
