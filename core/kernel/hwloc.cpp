#include "core/kernel/hwloc.h"

#include <hwloc.h>

#include <map>
#include <memory>

#include "core/base/error.h"
#include "core/base/library.h"

namespace runslot {
namespace {

constinit SharedLibrary libhwloc("libhwloc.so.15");
RUNSLOT_IMPORT(libhwloc, hwloc_bitmap_first);
RUNSLOT_IMPORT(libhwloc, hwloc_bitmap_isset);
RUNSLOT_IMPORT(libhwloc, hwloc_bitmap_weight);
RUNSLOT_IMPORT(libhwloc, hwloc_get_obj_by_depth);
RUNSLOT_IMPORT(libhwloc, hwloc_get_type_depth);
RUNSLOT_IMPORT(libhwloc, hwloc_topology_destroy);
RUNSLOT_IMPORT(libhwloc, hwloc_topology_init);
RUNSLOT_IMPORT(libhwloc, hwloc_topology_load);
RUNSLOT_IMPORT(libhwloc, hwloc_topology_set_components);
RUNSLOT_IMPORT(libhwloc, hwloc_topology_set_flags);
RUNSLOT_IMPORT(libhwloc, hwloc_topology_set_synthetic);

using Hwloc = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

Hwloc newHwloc() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) throwErrno("start", "hwloc");
  return {raw, hwloc_topology_destroy};
}

// The others of its type follow it as its cousins.
const hwloc_obj* firstOfType(hwloc_topology_t hwloc, hwloc_obj_type_t type) {
  return hwloc_get_obj_by_depth(hwloc, hwloc_get_type_depth(hwloc, type), 0);
}

// hwloc gives a node without CPUs (CXL, HBM) the CPUs of its neighbours. A CPU's real node is the
// smallest node that has it, and among equals the lowest-numbered.
int numaNodeOf(hwloc_topology_t hwloc, unsigned cpu) {
  std::pair best{CpuSet::kLimit + 1, 0};
  for (const auto* node = firstOfType(hwloc, HWLOC_OBJ_NUMANODE); node != nullptr;
       node = node->next_cousin) {
    if (hwloc_bitmap_isset(node->cpuset, cpu) == 0) continue;
    best = std::min(best, {hwloc_bitmap_weight(node->cpuset), static_cast<int>(node->os_index)});
  }
  return best.second;
}

unsigned firstCpuOfAncestor(const hwloc_obj* thread,
                            std::initializer_list<hwloc_obj_type_t> types) {
  for (const hwloc_obj_type_t type : types) {
    for (const hwloc_obj* above = thread->parent; above != nullptr; above = above->parent) {
      if (above->type == type) return static_cast<unsigned>(hwloc_bitmap_first(above->cpuset));
    }
  }
  return thread->os_index;
}

Topology load(const Hwloc& owner, const CpuSet& offline) {
  hwloc_topology_t hwloc = owner.get();
  if (hwloc_topology_load(hwloc) != 0) throwErrno("read", "the CPU topology");
  std::map<std::pair<int, unsigned>, std::map<unsigned, Core>> caches;
  std::map<int, int> sockets;  // by NUMA node; a socket goes by its first CPU
  for (const auto* thread = firstOfType(hwloc, HWLOC_OBJ_PU); thread != nullptr;
       thread = thread->next_cousin) {
    const int cpu = static_cast<int>(thread->os_index);
    if (offline.contains(cpu)) continue;
    const unsigned cache =
        firstCpuOfAncestor(thread, {HWLOC_OBJ_L3CACHE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_MACHINE});
    const unsigned core = firstCpuOfAncestor(thread, {HWLOC_OBJ_CORE});
    const int node = numaNodeOf(hwloc, thread->os_index);
    caches[{node, cache}][core].push_back(cpu);
    sockets.emplace(node, firstCpuOfAncestor(thread, {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_MACHINE}));
  }
  Topology topology;
  for (auto& [place, by_core] : caches) {
    std::vector<Core> cores;
    for (auto& [first, core] : by_core) cores.push_back(std::move(core));
    topology.addCache(place.first, sockets[place.first], std::move(cores));
  }
  return topology;
}

}  // namespace

Topology discoverTopology() {
  const Hwloc hwloc = newHwloc();
  hwloc_topology_set_flags(hwloc.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  // hwloc's x86 component would run on each CPU in turn, those of jobs too.
  hwloc_topology_set_components(hwloc.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  return load(hwloc, {});
}

Topology syntheticTopology(const std::string& description, const CpuSet& offline) {
  const Hwloc hwloc = newHwloc();
  if (hwloc_topology_set_synthetic(hwloc.get(), description.c_str()) != 0) {
    throw Error(fmt::format("hwloc rejects the topology {}", inQuotes(description)),
                "see lstopo(1)");
  }
  return load(hwloc, offline);
}

}  // namespace runslot
