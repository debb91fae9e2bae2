#include "core/policy/allocator.h"

#include <algorithm>
#include <array>
#include <compare>
#include <map>

namespace runslot {
namespace {

// The usual multi-core job of batch sites.
constexpr int kLargeJob = 8;

// A NUMA node or an L3 domain, with the number of CPUs on offer in it.
template <typename Domain>
struct Room {
  const Domain* domain;
  int free;
};
using NodeGroup = std::vector<Room<NumaNode>>;

template <typename Domain>
void addRooms(std::vector<Room<Domain>>& rooms, const std::vector<Domain>& domains,
              const CpuSet& free) {
  for (const Domain& domain : domains) {
    if (domain.cpus.intersects(free)) rooms.push_back({&domain, (domain.cpus & free).size()});
  }
}

// Visits the smallest groups of rooms that hold `count`. Each group has the roomiest rooms, plus
// any one room that completes it, which is listed first.
template <typename Domain, typename Visit>
void forEachSmallestGroup(std::vector<Room<Domain>> rooms, int count, Visit visit) {
  std::stable_sort(rooms.begin(), rooms.end(),
                   [](auto& one, auto& other) { return one.free > other.free; });
  std::vector<Room<Domain>> group(1);
  int held = 0;
  auto next = rooms.begin();
  for (; next != rooms.end() && held + next->free < count; ++next) {
    group.push_back(*next);
    held += next->free;
  }
  for (; next != rooms.end() && held + next->free >= count; ++next) {
    group[0] = *next;
    visit(group, held + next->free);
  }
}

// Each idle GPU wants room for a large job beside it. With SMT that room is at most the cores'
// second threads. Otherwise jobs would double up on cores elsewhere while these cores stay idle.
int roomForGpus(const NumaNode& node, int idle_gpus) {
  int further_threads = node.cpus.size();
  for (const CacheDomain& cache : node.caches)
    further_threads -= static_cast<int>(cache.cores.size());
  return std::min(idle_gpus * kLargeJob, further_threads > 0 ? further_threads : CpuSet::kLimit);
}

// The cost of a group of NUMA nodes. Lower is better, and earlier members count first.
struct Cost {
  int far_cpus = 0;        // away from its memory or its GPUs
  int gpus_hindered = 0;   // idle GPUs whose room it takes
  bool displaces = false;  // a small job takes the room of a large one
  int lacking_cores = 0;   // its CPUs that get no idle core
  bool beside_idle_gpu = false;
  std::array<int, 3> fit{};
  auto operator<=>(const Cost&) const = default;
};

class Allocator {
 public:
  Allocator(const Topology& topology, const CpuSet& free, int count, const Wishes& wishes)
      : topology_(topology), free_(free), count_(count), wishes_(wishes) {
    for (const NumaNode& node : topology.nodes) {
      const int idle = noteIdleCores(node);
      idle_in_node_.push_back(idle);
      idle_in_socket_[node.socket] += idle;
      idle_ += idle;
    }
  }

  [[nodiscard]] std::optional<CpuSet> pick() const {
    std::optional<Cost> least;
    NodeGroup best;
    NodeGroup all;
    addRooms(all, topology_.nodes, free_);
    forEachSmallestGroup(std::move(all), count_, [&](const NodeGroup& nodes, int room) {
      const Cost cost = costOf(nodes, room);
      if (least && !(cost < *least)) return;
      least = cost;
      best = nodes;
    });
    if (!least) return std::nullopt;
    CpuSet picked;
    take(best, on_idle_cores_, picked);
    take(best, free_ - picked, picked);
    return picked;
  }

 private:
  // Gives the number of CPUs that the node's idle cores offer.
  int noteIdleCores(const NumaNode& node) {
    int offered = 0;
    const auto is_free = [&](int cpu) { return free_.contains(cpu); };
    for (const CacheDomain& cache : node.caches) {
      if (!cache.cpus.intersects(free_)) continue;
      for (const Core& core : cache.cores) {
        if (!std::all_of(core.begin(), core.end(), is_free)) continue;
        for (const int cpu : core) {
          on_idle_cores_.add(cpu);
          ++offered;
          if (!wishes_.whole_cores) break;
        }
      }
    }
    return offered;
  }

  [[nodiscard]] int idleIn(const NumaNode& node) const {
    return idle_in_node_[static_cast<std::size_t>(&node - topology_.nodes.data())];
  }

  [[nodiscard]] std::array<int, 3> fitIn(const NumaNode& node, int room) const {
    const bool is_small = count_ < kLargeJob;
    if (nearly_full_) {
      // Small jobs gather on the first nodes and large jobs on the last, so that the gaps between
      // small jobs add up to room for a large job.
      const int distance = node.cpus.size() <= kLargeJob ? 0 : is_small ? node.id : -node.id;
      return {room / (2 * kLargeJob), distance, room};
    }
    // The last idle cores stay together, so that a large job finds enough of them in one node.
    if (is_small && idleIn(node) >= count_ && idle_ * 8 <= topology_.cpus.size())
      return {0, idleIn(node), -room};
    return {-idle_in_socket_.at(node.socket), -idleIn(node), -room};
  }

  // The first node gives what the others lack.
  [[nodiscard]] Cost costOf(const NodeGroup& nodes, int room) const {
    const NumaNode& first = *nodes[0].domain;
    Cost cost{.displaces = nearly_full_ && first.cpus.size() > kLargeJob && count_ < kLargeJob &&
                           room >= kLargeJob && room % kLargeJob < count_,
              .lacking_cores = count_,
              .fit = fitIn(first, room)};
    const std::vector<int>& gpus = wishes_.idle_gpu_nodes;
    for (const Room<NumaNode>& each : nodes) {
      const NumaNode& node = *each.domain;
      cost.lacking_cores = std::max(cost.lacking_cores - idleIn(node), 0);
      const int left = &node == &first ? room - count_ : 0;
      if (!wishes_.near.empty() && !node.cpus.intersects(wishes_.near))
        cost.far_cpus += each.free - left;
      const auto idle_gpus = std::count(gpus.begin(), gpus.end(), node.id);
      cost.beside_idle_gpu = cost.beside_idle_gpu || idle_gpus > 0;
      // A scheduler hands out its first idle GPU, so taking the room of the last GPU costs least.
      if (left < roomForGpus(node, static_cast<int>(idle_gpus))) {
        cost.gpus_hindered += static_cast<int>(
            std::count_if(gpus.begin(), gpus.end(), [&](int id) { return id >= node.id; }));
      }
    }
    return cost;
  }

  // Adds what is missing, as far as the offer goes, from as few caches as hold it.
  void take(const NodeGroup& nodes, const CpuSet& offer, CpuSet& picked) const {
    std::vector<Room<CacheDomain>> all;
    for (const auto& node : nodes) addRooms(all, node.domain->caches, offer);
    int offered = 0;
    for (const auto& cache : all) offered += cache.free;
    const int missing = std::min(count_ - picked.size(), offered);
    if (missing == 0) return;

    const CpuSet home = wishes_.home | picked;
    std::optional<std::pair<bool, int>> least;
    std::vector<Room<CacheDomain>> best;
    forEachSmallestGroup(std::move(all), missing, [&](const auto& caches, int room) {
      const std::pair cost{!caches[0].domain->cpus.intersects(home), nearly_full_ ? room : -room};
      if (least && !(cost < *least)) return;
      least = cost;
      best = caches;
    });
    std::rotate(best.begin(), best.begin() + 1, best.end());
    takeThreads(best, offer, missing, picked);
  }

  void takeThreads(const std::vector<Room<CacheDomain>>& caches, const CpuSet& offer, int count,
                   CpuSet& picked) const {
    std::vector<const Core*> cores;
    for (const auto& cache : caches) {
      for (const Core& core : cache.domain->cores) cores.push_back(&core);
    }
    // A core that two jobs share stays busy when one of them ends, whereas one job's pair of
    // threads would leave it idle. On a hybrid processor, the large cores come first.
    const auto rank = [&](const Core* core) {
      const auto is_own = [&](int cpu) {
        return picked.contains(cpu) || wishes_.home.contains(cpu);
      };
      return std::pair{std::any_of(core->begin(), core->end(), is_own) == wishes_.whole_cores,
                       core->size()};
    };
    std::stable_sort(cores.begin(), cores.end(),
                     [&](const Core* one, const Core* other) { return rank(one) > rank(other); });
    for (const Core* core : cores) {
      for (const int cpu : *core) {
        if (offer.contains(cpu) && count-- > 0) picked.add(cpu);
      }
    }
  }

  const Topology& topology_;
  const CpuSet& free_;
  int count_;
  const Wishes& wishes_;
  // From here on, jobs are packed so as to leave room for a large one. Until then they are spread.
  bool nearly_full_ = free_.size() * 4 <= topology_.cpus.size();
  CpuSet on_idle_cores_;  // the first thread of each, or all for a job that fills its cores
  int idle_ = 0;
  std::vector<int> idle_in_node_;
  std::map<int, int> idle_in_socket_;
};

}  // namespace

std::optional<CpuSet> pickCpus(const Topology& topology, const CpuSet& free, int count,
                               const Wishes& wishes) {
  auto picked = Allocator(topology, free, count, wishes).pick();
  if (!picked || wishes.near.empty() || picked->within(wishes.near)) return picked;
  // A job that spans nodes was offered the roomiest nodes, though the near nodes may hold it too.
  auto near = Allocator(topology, free & wishes.near, count, wishes).pick();
  const bool as_good = near && spreadOf(topology, *near).nodes <= spreadOf(topology, *picked).nodes;
  return as_good ? near : picked;
}

}  // namespace runslot
