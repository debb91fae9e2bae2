#include "core/kernel/topology.h"

#include <algorithm>

#include "core/base/text.h"

namespace runslot {
namespace {

std::size_t threadsIn(const Core& core, const CpuSet& cpus) {
  return static_cast<std::size_t>(
      std::count_if(core.begin(), core.end(), [&](int cpu) { return cpus.contains(cpu); }));
}

}  // namespace

void Topology::addCache(int node_id, int socket, std::vector<Core> cores) {
  auto node = std::find_if(nodes.begin(), nodes.end(),
                           [&](const NumaNode& known) { return known.id == node_id; });
  if (node == nodes.end()) node = nodes.insert(node, {node_id, {}, {}, socket});
  CacheDomain cache{std::move(cores), {}};
  for (const Core& core : cache.cores) {
    for (const int cpu : core) cache.cpus.add(cpu);
  }
  node->cpus |= cache.cpus;
  cpus |= cache.cpus;
  node->caches.push_back(std::move(cache));
}

CpuSet Topology::coresOf(const CpuSet& some) const {
  CpuSet wide;
  for (const NumaNode& node : nodes) {
    for (const CacheDomain& cache : node.caches) {
      if (!cache.cpus.intersects(some)) continue;
      for (const Core& core : cache.cores) {
        if (threadsIn(core, some) == 0) continue;
        for (const int cpu : core) wide.add(cpu);
      }
    }
  }
  return wide;
}

CpuSet Topology::cachesOf(const CpuSet& some) const {
  CpuSet wide;
  for (const NumaNode& node : nodes) {
    for (const CacheDomain& cache : node.caches) {
      if (cache.cpus.intersects(some)) wide |= cache.cpus;
    }
  }
  return wide;
}

CpuSet Topology::nodesOf(const CpuSet& some) const {
  CpuSet wide;
  for (const NumaNode& node : nodes) {
    if (node.cpus.intersects(some)) wide |= node.cpus;
  }
  return wide;
}

CpuSet Topology::socketsOf(const CpuSet& some) const {
  CpuSet wide;
  for (const NumaNode& node : nodes) {
    if (!node.cpus.intersects(some)) continue;
    for (const NumaNode& other : nodes) {
      if (other.socket == node.socket) wide |= other.cpus;
    }
  }
  return wide;
}

Topology Topology::within(const CpuSet& some) const {
  Topology part;
  for (const NumaNode& node : nodes) {
    for (const CacheDomain& cache : node.caches) {
      std::vector<Core> cores = cache.cores;
      for (Core& core : cores) std::erase_if(core, [&](int cpu) { return !some.contains(cpu); });
      std::erase(cores, Core{});
      if (!cores.empty()) part.addCache(node.id, node.socket, std::move(cores));
    }
  }
  return part;
}

bool Topology::hasSmt() const { return spreadOf(*this, cpus).whole_cores < cpus.size(); }

std::string Topology::toString() const {
  std::string text;
  for (const NumaNode& node : nodes) {
    for (const CacheDomain& cache : node.caches) {
      text += fmt::format("{} {}", node.id, node.socket);
      for (const Core& core : cache.cores) text += ' ' + fmt::to_string(fmt::join(core, ","));
      text += '\n';
    }
  }
  return text;
}

std::optional<Topology> Topology::parse(std::string_view text) {
  Topology topology;
  CpuSet seen;
  for (auto line : split(text, '\n')) {
    const auto node = parseNumber<int>(takeUntil(line, ' '));
    const auto socket = parseNumber<int>(takeUntil(line, ' '));
    std::vector<Core> cores;
    for (auto threads : split(line, ' ')) {
      Core& core = cores.emplace_back();
      while (!threads.empty()) {
        const int cpu = parseNumber<int>(takeUntil(threads, ',')).value_or(-1);
        if (cpu < 0 || cpu >= CpuSet::kLimit || seen.contains(cpu)) return std::nullopt;
        seen.add(cpu);
        core.push_back(cpu);
      }
    }
    if (!node || !socket || cores.empty()) return std::nullopt;
    topology.addCache(*node, *socket, std::move(cores));
  }
  if (topology.nodes.empty()) return std::nullopt;
  return topology;
}

Spread spreadOf(const Topology& topology, const CpuSet& cpus) {
  Spread spread;
  for (const NumaNode& node : topology.nodes) {
    if (node.cpus.intersects(cpus)) ++spread.nodes;
    for (const CacheDomain& cache : node.caches) {
      if (!cache.cpus.intersects(cpus)) continue;
      ++spread.caches;
      for (const Core& core : cache.cores) {
        const std::size_t threads = threadsIn(core, cpus);
        if (threads > 0) ++(threads == core.size() ? spread.whole_cores : spread.partial_cores);
      }
    }
  }
  return spread;
}

}  // namespace runslot
