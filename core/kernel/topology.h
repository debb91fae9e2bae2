#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/cpuset.h"

namespace runslot {

// The hardware threads of one core.
using Core = std::vector<int>;

// The cores of one NUMA node that share an L3 cache.
struct CacheDomain {
  std::vector<Core> cores;
  CpuSet cpus;
};

struct NumaNode {
  int id = 0;
  std::vector<CacheDomain> caches;
  CpuSet cpus;
  int socket = 0;
};

// Online CPUs only; nodes that have memory alone are left out.
struct Topology {
  std::vector<NumaNode> nodes;
  CpuSet cpus;

  void addCache(int node_id, int socket, std::vector<Core> cores);

  // `some`, widened to whole cores, caches, nodes or sockets.
  [[nodiscard]] CpuSet coresOf(const CpuSet& some) const;
  [[nodiscard]] CpuSet cachesOf(const CpuSet& some) const;
  [[nodiscard]] CpuSet nodesOf(const CpuSet& some) const;
  [[nodiscard]] CpuSet socketsOf(const CpuSet& some) const;

  // As if the other CPUs were offline.
  [[nodiscard]] Topology within(const CpuSet& some) const;
  [[nodiscard]] bool hasSmt() const;

  // A line for each cache: its node, its socket, then its cores. "1 0 0,4 1,5"
  [[nodiscard]] std::string toString() const;
  [[nodiscard]] static std::optional<Topology> parse(std::string_view text);
};

// How many of each a set of CPUs touches.
struct Spread {
  int nodes = 0;
  int caches = 0;
  int whole_cores = 0;
  int partial_cores = 0;
};
[[nodiscard]] Spread spreadOf(const Topology& topology, const CpuSet& cpus);

}  // namespace runslot
