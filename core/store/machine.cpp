#include "core/store/machine.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/kernel/hwloc.h"
#include "core/store/node_cpus.h"

namespace runslot {
namespace {

std::string stampFor(const CpuSet& online) {
  return digest(fmt::format("{} {}", bootId(), online));
}

}  // namespace

std::string machineStamp(const StateDir& dir) { return stampFor(loadNodeCpus(dir).cpus()); }

Machine loadMachine(const StateDir& dir, Caching caching) {
  const CpuSet online = onlineCpus();
  const CpuSet ours = loadNodeCpus(dir).cpus();
  Machine machine{{}, isolatedCpus() & ours, stampFor(ours)};
  const std::string cached = readIfPresent(dir.topologyFile()).value_or("");
  std::string_view rest = cached;
  auto topology = takeUntil(rest, '\n') == stampFor(online) ? Topology::parse(rest) : std::nullopt;
  if (!topology || topology->cpus != online) {
    topology = discoverTopology();
    if (caching == Caching::keep) {
      attempt("cache the topology", [&] {
        replaceFile(dir.topologyFile(), fmt::format("{}\n{}", stampFor(online), *topology), {0644});
      });
    }
  }
  machine.topology = ours == online ? std::move(*topology) : topology->within(ours);
  attempt("list the GPUs", [&] { machine.gpus = listGpus(); });
  return machine;
}

}  // namespace runslot
