// Replays a batch trace through the allocator, and beside it through lowest-free-CPU.
#include <fmt/core.h>

#include <map>
#include <random>

#include "core/base/text.h"
#include "core/kernel/hwloc.h"
#include "core/policy/allocator.h"

namespace runslot {
namespace {

constexpr int kJobs = 30'000;
constexpr int kWarmUp = 5'000;

// The model of SMT: a core with two busy threads does this many times the work of one with one.
constexpr double kWorkOfTwoThreads = 1.25;
constexpr int kCores = 128;

double workOf(int threads, int cores) {
  return cores + (threads - cores) * (kWorkOfTwoThreads - 1);
}

using Picker = std::optional<CpuSet> (*)(const Topology&, const CpuSet&, int, const Wishes&);

std::optional<CpuSet> lowestFree(const Topology& /*topology*/, const CpuSet& free, int count,
                                 const Wishes& /*wishes*/) {
  CpuSet picked;
  for (const int cpu : free.toVector()) {
    if (count-- > 0) picked.add(cpu);
  }
  return picked;
}

std::optional<CpuSet> blindToGpus(const Topology& topology, const CpuSet& free, int count,
                                  const Wishes& /*wishes*/) {
  return pickCpus(topology, free, count);
}

struct Trace {
  int nodes = 0;
  int most_busy = 0;
  std::vector<int> gpu_nodes;  // where there are GPUs, 5% of the jobs want one and eight CPUs
};

struct Splits {
  double jobs = 0;  // of more than one CPU
  double nodes = 0;
  double caches = 0;
  double gpu_jobs = 0;
  double wholly_near = 0;
  // Summed over the moments at which a job of any size has started.
  double work = 0;
  double best_work = 0;  // had all threads been spread over the cores anew
};

struct Running {
  CpuSet cpus;
  std::optional<int> gpu_node;
};

void replay(const Topology& topology, const Trace& trace, Picker pick, unsigned seed,
            Splits& splits) {
  std::mt19937 dice(seed);
  std::discrete_distribution<int> size(
      {0, 60, 10. / 6, 10. / 6, 10. / 6, 10. / 6, 10. / 6, 10. / 6, 30});
  std::exponential_distribution<double> duration;
  std::bernoulli_distribution gpu_share(0.05);
  std::multimap<double, Running> running;
  CpuSet free = topology.cpus;
  std::vector<int> idle = trace.gpu_nodes;
  int waiting_for_gpu = 0;
  double time = 0;
  for (int job = 0; job < kJobs; ++job) {
    // One that finds no GPU idle lets the others pass, so that the load stays up.
    if (!trace.gpu_nodes.empty() && gpu_share(dice)) ++waiting_for_gpu;
    const bool wants_gpu = waiting_for_gpu > 0 && !idle.empty();
    const int count = wants_gpu ? 8 : size(dice);
    for (; topology.cpus.size() - free.size() + count > trace.most_busy;
         running.erase(running.begin())) {
      const auto& [end, ending] = *running.begin();
      time = end;
      free |= ending.cpus;
      if (ending.gpu_node) idle.push_back(*ending.gpu_node);
    }
    Running next;
    Wishes wishes;
    if (wants_gpu) {
      // The scheduler hands out its first idle GPU, and knows nothing of the CPUs.
      const auto first = std::min_element(idle.begin(), idle.end());
      next.gpu_node = *first;
      wishes.near = topology.nodes.at(static_cast<std::size_t>(*first)).cpus;
      idle.erase(first);
      --waiting_for_gpu;
    }
    wishes.idle_gpu_nodes = idle;
    next.cpus = pick(topology, free, count, wishes).value();
    free -= next.cpus;
    running.emplace(time + duration(dice), next);
    if (job < kWarmUp) continue;
    const CpuSet busy = topology.cpus - free;
    const Spread in_use = spreadOf(topology, busy);
    splits.work += workOf(busy.size(), in_use.whole_cores + in_use.partial_cores);
    splits.best_work += workOf(busy.size(), std::min(busy.size(), kCores));
    if (count == 1) continue;
    const Spread spread = spreadOf(topology, next.cpus);
    splits.jobs += 1;
    splits.nodes += spread.nodes > 1 ? 1 : 0;
    splits.caches += spread.caches > 1 ? 1 : 0;
    splits.gpu_jobs += wants_gpu ? 1 : 0;
    splits.wholly_near += next.cpus.within(wishes.near) ? 1 : 0;
  }
}

void report(const Trace& trace, const char* name, Picker pick) {
  const Topology topology = syntheticTopology(fmt::format(
      "pack:{} [numa] l3:{} core:8 pu:2(indexes=2*128:1*2)", trace.nodes, 16 / trace.nodes));
  Splits splits;
  for (const unsigned seed : {1U, 2U, 3U}) replay(topology, trace, pick, seed, splits);
  fmt::print("{:10}  {:9}  {:13}  {:9.1f}%  {:7.1f}%  {:5.3f}{}\n", trace.nodes, trace.most_busy,
             name, 100 * splits.nodes / splits.jobs, 100 * splits.caches / splits.jobs,
             splits.work / splits.best_work,
             splits.gpu_jobs == 0
                 ? ""
                 : fmt::format("  {:11.1f}%", 100 * splits.wholly_near / splits.gpu_jobs));
}

}  // namespace
}  // namespace runslot

int main() {
  fmt::print("NUMA nodes  most busy  method         NUMA split  L3 split   work  near its GPU\n");
  for (const int nodes : {2, 8}) {
    for (const int percent : {10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100}) {
      const runslot::Trace trace{nodes, 2 * runslot::kCores * percent / 100};
      if (percent >= 95) runslot::report(trace, "lowest free", runslot::lowestFree);
      runslot::report(trace, "runslot", runslot::pickCpus);
    }
  }
  const runslot::Trace with_gpus{8, 230, {1, 3, 5, 7}};
  runslot::report(with_gpus, "lowest free", runslot::lowestFree);
  runslot::report(with_gpus, "blind to GPUs", runslot::blindToGpus);
  runslot::report(with_gpus, "runslot", runslot::pickCpus);
}
