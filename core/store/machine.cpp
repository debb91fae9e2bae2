#include "core/store/machine.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/kernel/hwloc.h"

namespace runslot {
namespace {

std::string stampFor(const CpuSet& online) {
  return digest(fmt::format("{} {}", bootId(), online));
}

}  // namespace

std::string machineStamp() { return stampFor(onlineCpus()); }

Machine loadMachine(const StateDir& dir, Caching caching) {
  const CpuSet online = onlineCpus();
  Machine machine{{}, isolatedCpus(), stampFor(online)};
  const std::string cached = readIfPresent(dir.topologyFile()).value_or("");
  std::string_view rest = cached;
  auto topology = takeUntil(rest, '\n') == machine.stamp ? Topology::parse(rest) : std::nullopt;
  if (!topology || topology->cpus != online) {
    topology = discoverTopology();
    if (caching == Caching::keep) {
      attempt("cache the topology", [&] {
        replaceFile(dir.topologyFile(), fmt::format("{}\n{}", machine.stamp, *topology), {0644});
      });
    }
  }
  machine.topology = std::move(*topology);
  attempt("list the GPUs", [&] { machine.gpus = listGpus(); });
  return machine;
}

}  // namespace runslot
