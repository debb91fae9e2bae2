#pragma once

#include <map>

#include "core/base/cpuset.h"

namespace runslot {

// Chooses the CPUs of a worker container or a private pool that may use only `size` of the CPUs
// that it sees. Other pools on the host choose too, and know nothing of each other. So a pool keeps
// the CPUs that its jobs own, keeps its other CPUs while they are mostly idle, and takes the rest
// at random among the idlest. `busy` has each CPU's busy share of the time.
[[nodiscard]] CpuSet chooseCpus(const CpuSet& visible, int size, const CpuSet& before,
                                const CpuSet& owned, const std::map<int, double>& busy,
                                std::uint64_t seed);

}  // namespace runslot
