#include "core/policy/cpu_choice.h"

#include <algorithm>
#include <random>

namespace runslot {

CpuSet chooseCpus(const CpuSet& visible, int size, const CpuSet& before, const CpuSet& owned,
                  const std::map<int, double>& busy, std::uint64_t seed) {
  std::vector<int> cpus = visible.toVector();
  std::shuffle(cpus.begin(), cpus.end(), std::mt19937_64(seed));
  const auto rank = [&](int cpu) {
    const auto found = busy.find(cpu);
    const int quarters = found == busy.end() ? 0 : static_cast<int>(4 * found->second);
    return owned.contains(cpu) ? -2 : before.contains(cpu) && quarters < 2 ? -1 : quarters;
  };
  std::stable_sort(cpus.begin(), cpus.end(),
                   [&](int one, int other) { return rank(one) < rank(other); });
  CpuSet chosen;
  for (const int cpu : cpus) {
    if (chosen.size() < size) chosen.add(cpu);
  }
  return chosen;
}

}  // namespace runslot
