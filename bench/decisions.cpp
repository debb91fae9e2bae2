// The pure decisions on a container's way, at their largest and at ten times their usual size.
#include <benchmark/benchmark.h>

#include "core/base/files.h"
#include "core/kernel/hwloc.h"
#include "core/kinds/container/container.h"
#include "core/kinds/container/perf.h"
#include "core/kinds/container/rewrite.h"
#include "core/policy/config_files.h"
#include "core/policy/placement.h"

namespace runslot {
namespace {

// Each round copies the state, as `place` takes it, outside the clock.
void placeOneMore(benchmark::State& timer, Placement placement, int gpu_count) {
  const Topology topology = syntheticTopology("pack:8 [numa] l3:4 core:8 pu:2");
  std::vector<Gpu> gpus;
  for (const NumaNode& node : topology.nodes) {
    if (node.id < gpu_count) gpus.push_back({fmt::to_string(node.id), "", node.id, node.cpus});
  }
  const Site site{topology, {}, {}, gpus};
  const Grant one{.run = "run", .wanted = placement, .asked_milli = 1000};
  NodeState state = place({.grants = std::vector(500, one)}, site, 1s);
  state.grants.push_back({.run = "new", .asked_milli = 8000, .gpus = {"7"}});
  for ([[maybe_unused]] auto round : timer) {
    NodeState copy = state;
    const Nanos began = uptime();
    copy = place(std::move(copy), site, 1s);
    timer.SetIterationTime(std::chrono::duration<double>(uptime() - began).count());
  }
}
BENCHMARK_CAPTURE(placeOneMore, pinned_512_cpus_500_containers, Placement::pinned, 0)
    ->UseManualTime();
BENCHMARK_CAPTURE(placeOneMore, pinned_with_8_gpus, Placement::pinned, 8)->UseManualTime();
BENCHMARK_CAPTURE(placeOneMore, elastic_512_cpus_500_containers, Placement::elastic, 0)
    ->UseManualTime();

Json capture(const char* name) {
  return parseJson(readFile(fmt::format("{}/captures/{}.json", RUNSLOT_TEST_DATA, name)), name);
}

void denyPerf(benchmark::State& timer) {
  const Json spec = capture("docker-cap-sysadmin");
  for ([[maybe_unused]] auto round : timer) {
    SpecEditor editor(spec);
    applyPerfMode(editor, PerfMode::deny, {});
  }
}
BENCHMARK(denyPerf);

void rewriteSpecOfSize(benchmark::State& timer) {
  const Json usual = capture("htcondor-one-cpu");
  Json spec = usual;
  for (std::int64_t copy = 1; copy < timer.range(); ++copy) {
    for (const char* path : {"/mounts", "/process/env", "/linux/seccomp/syscalls"}) {
      const Json::json_pointer list(path);
      for (const Json& item : usual[list]) spec[list].push_back(item);
    }
  }
  const std::string text = dump(spec);
  for ([[maybe_unused]] auto round : timer) {
    Json parsed = parseJson(text, "spec");
    benchmark::DoNotOptimize(readContainer(parsed));
    benchmark::DoNotOptimize(dump(rewriteSpec(std::move(parsed), {}, {})));
  }
}
BENCHMARK(rewriteSpecOfSize)->Arg(1)->Arg(10)->Arg(100);

void readRules(benchmark::State& timer) {
  const Json rule{{"match", {{"uid", 1}}}, {"cap", true}};
  const std::string text =
      dump({{"rules", std::vector(static_cast<std::size_t>(timer.range()), rule)}});
  for ([[maybe_unused]] auto round : timer)
    benchmark::DoNotOptimize(parseConfig({{"config", text}}));
}
BENCHMARK(readRules)->Arg(10)->Arg(100)->Arg(1000);

}  // namespace
}  // namespace runslot
