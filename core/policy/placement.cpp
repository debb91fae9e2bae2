#include "core/policy/placement.h"

#include "core/policy/allocator.h"
#include "core/policy/idle_time.h"

namespace runslot {
namespace {

constexpr std::int64_t kMilli = 1000;

// Places one group of grants that must keep out of each other's way.
class Planner {
 public:
  Planner(const Site& site, Nanos time) : site_(site), time_(time), grantable_(site.grantable()) {}

  // Gives the CPUs that are left unowned.
  CpuSet plan(std::vector<Grant>& grants, bool with_observed) {
    candidates_.reserve(grants.size());
    for (Grant& grant : grants) {
      if (with_observed || !grant.observed) candidates_.push_back(candidateFor(grant));
    }
    findIdleGpus();
    for (Candidate& candidate : candidates_) keep(candidate);
    blockSiblings();
    // Grants that have some CPUs already come before those that have none.
    for (Candidate& candidate : candidates_) {
      if (!candidate.grant->own.empty()) complete(candidate);
    }
    for (Candidate& candidate : candidates_) {
      if (candidate.grant->given_is_request) complete(candidate);
    }
    for (Candidate& candidate : candidates_) complete(candidate);
    assignCpus();
    weighCeilings();
    assignBackfill();
    noteSharing();
    return grantable_ - taken_;
  }

 private:
  struct Candidate {
    Grant* grant;
    CpuSet narrowed;  // empty where nothing bounds it
    int need = 0;     // CPUs of its own
    int have = 0;
    bool was_capped = false;
  };

  [[nodiscard]] const CpuSet& reachOf(const Candidate& candidate) const {
    return candidate.narrowed.empty() ? grantable_ : candidate.narrowed;
  }

  Candidate candidateFor(Grant& grant) {
    Candidate candidate{.grant = &grant, .was_capped = grant.capped()};
    bool stranded = false;
    if (!grant.given.empty() || !grant.allowed.empty() || grantable_.empty()) {
      // A running job whose CPUs have all been reserved or gone offline must still run somewhere.
      CpuSet bound = site_.topology.cpus;
      for (const CpuSet* outer : {&grant.allowed, &grant.given}) {
        if (outer->intersects(bound)) bound &= *outer;
      }
      stranded = !bound.intersects(grantable_);
      candidate.narrowed = stranded ? bound : bound & grantable_;
    }
    const int reach = candidate.narrowed.empty() ? grantable_size_ : candidate.narrowed.size();
    const std::int64_t granted = std::min(grant.asked_milli, reach * kMilli);
    if (granted != grant.granted_milli) grant.limits_pending = true;
    grant.granted_milli = granted;
    const bool whole = grant.asked_milli % kMilli == 0;
    if (ownsCpus(grant.wanted) && whole && !grant.in_window && !stranded) {
      candidate.need = static_cast<int>(granted / kMilli);
    }
    return candidate;
  }

  void findIdleGpus() {
    for (const Gpu& gpu : site_.gpus) {
      const auto has_it = [&](const Candidate& each) { return hasGpu(*each.grant, gpu); };
      if (gpu.numa_node && std::none_of(candidates_.begin(), candidates_.end(), has_it))
        idle_gpu_nodes_.push_back(*gpu.numa_node);
    }
  }

  [[nodiscard]] std::optional<CpuSet> pick(const Grant& grant, const CpuSet& free,
                                           int count) const {
    Wishes wishes{
        .idle_gpu_nodes = idle_gpu_nodes_, .home = grant.own, .whole_cores = grant.whole_cores};
    for (const Gpu& gpu : site_.gpus) {
      if (hasGpu(grant, gpu)) wishes.near |= gpu.cpus;
    }
    // Every access to memory would be far, which costs more than a far GPU does.
    CpuSet near_memory;
    for (const NumaNode& node : site_.topology.nodes) {
      if (grant.memory_nodes.contains(node.id)) near_memory |= node.cpus;
    }
    if (!near_memory.empty())
      wishes.near = wishes.near.intersects(near_memory) ? wishes.near & near_memory : near_memory;
    return pickCpus(site_.topology, free, count, wishes);
  }

  void keep(Candidate& candidate) {
    CpuSet& own = candidate.grant->own;
    own &= reachOf(candidate);
    own -= taken_;
    candidate.have = own.size();
    if (candidate.have > candidate.need) {
      own = candidate.need == 0 ? CpuSet{}
                                : pick(*candidate.grant, own, candidate.need).value_or(CpuSet{});
      candidate.have = candidate.need;
    }
    taken_ |= own;
  }

  // An owner of whole cores also takes the threads that it leaves idle.
  void blockSiblings() {
    CpuSet exclusive;
    for (const Candidate& candidate : candidates_) {
      if (candidate.grant->whole_cores) exclusive |= candidate.grant->own;
    }
    if (!exclusive.empty()) taken_ |= site_.topology.coresOf(exclusive);
    room_ = (grantable_ - taken_).size();
  }

  // What a grant could add to its own.
  [[nodiscard]] CpuSet freeFor(const Candidate& candidate) const {
    const Grant& grant = *candidate.grant;
    CpuSet others = taken_;
    if (grant.whole_cores) others -= site_.topology.coresOf(grant.own) - ownedByOthers(grant);
    if (!grant.given_is_request) others |= awaited_;
    if (grant.whole_cores) others = site_.topology.coresOf(others);
    return reachOf(candidate) - others - grant.own;
  }

  [[nodiscard]] CpuSet ownedByOthers(const Grant& grant) const {
    CpuSet owned;
    for (const Candidate& candidate : candidates_) {
      if (candidate.grant != &grant && !grant.own.empty()) owned |= candidate.grant->own;
    }
    return owned;
  }

  // Stays as near as it can to the CPUs that the grant has.
  [[nodiscard]] std::optional<CpuSet> pickMore(const Candidate& candidate) const {
    const Topology& topology = site_.topology;
    const CpuSet& own = candidate.grant->own;
    const CpuSet free = freeFor(candidate);
    const int missing = candidate.need - candidate.have;
    if (free.size() < missing) return std::nullopt;
    if (own.empty()) return pick(*candidate.grant, free, missing);
    CpuSet more;
    const CpuSet own_cores = candidate.grant->whole_cores ? topology.coresOf(own) : CpuSet{};
    for (const CpuSet& near : {own_cores, topology.nodesOf(own), free}) {
      const CpuSet offered = (free & near) - more;
      if (const auto rest = pick(*candidate.grant, offered, missing - more.size()))
        return more | *rest;
      more |= offered;
    }
    return std::nullopt;
  }

  void complete(Candidate& candidate) {
    Grant& grant = *candidate.grant;
    if (candidate.have == candidate.need) {
      grant.promoted = grant.promoted || (grant.overflow && candidate.need > 0);
      grant.overflow = false;
      return;
    }
    const bool hopeless = candidate.have == 0 && candidate.need > room_;
    if (const auto more = hopeless ? std::nullopt : pickMore(candidate)) {
      grant.own |= *more;
      candidate.have = candidate.need;
      taken_ |= grant.whole_cores ? site_.topology.coresOf(grant.own) : grant.own;
      room_ = (grantable_ - taken_).size();
      return complete(candidate);
    }
    grant.overflow = true;
    if (grant.given_is_request) awaited_ |= reachOf(candidate);
    if (candidate.have == 0) return;
    candidate.have = 0;
    grant.own.clear();
    taken_.clear();
    for (const Candidate& other : candidates_) taken_ |= other.grant->own;
    blockSiblings();
  }

  void assignCpus() {
    const CpuSet unowned = grantable_ - taken_ - awaited_;
    SharedLoad load;
    CpuSet under_ceilings;
    for (const Candidate& candidate : candidates_) {
      lenders_.add(*candidate.grant);
      if (candidate.have == 0) load.add(*candidate.grant);
      if (takesGuests(*candidate.grant)) under_ceilings |= candidate.grant->own;
    }
    const bool crowded = load.crowds(unowned);
    const bool overcommitted = load.overcommits(unowned);
    const CpuSet common = overcommitted ? unowned | lenders_.lendable() : unowned;

    CpuSet cpus;
    for (Candidate& candidate : candidates_) {
      Grant& grant = *candidate.grant;
      if (!grant.borrowed.empty())
        grant.borrow(overcommitted ? CpuSet{} : lenders_.loanOf(grant) & reachOf(candidate));
      if (grant.isBackfill()) continue;
      if (candidate.have > 0 && grant.wanted == Placement::pinned) {
        cpus = grant.own;
      } else {
        cpus = common;
        if (grant.asked_milli == 0) cpus |= under_ceilings;
        cpus &= reachOf(candidate);
        cpus |= grant.own;
        cpus |= grant.borrowed;
        const bool too_few = cpus.empty() || cpus.size() * kMilli < grant.granted_milli;
        if (candidate.have == 0 && (crowded || too_few || grant.in_window))
          cpus = reachOf(candidate);
      }
      if (candidate.have == 0 && !grant.in_window) {
        visited_ |= cpus;
        (grant.asked_milli > 0 ? visited_by_requests_ : guests_by_family_[grant.family]) |= cpus;
      }
      settle(candidate, cpus);
    }
  }

  static bool takesGuests(const Grant& grant) { return grant.is_ceiling && !grant.whole_cores; }

  // A ceiling gets the high weight only while it has sibling guests, since that weight also
  // slows the node's services. It keeps its usual weight while a job with a request has to share
  // its CPUs, since that job would starve.
  void weighCeilings() {
    for (const Candidate& candidate : candidates_) {
      Grant& grant = *candidate.grant;
      const bool high = takesGuests(grant) &&
                        grant.own.intersects(guests_by_family_[grant.family]) &&
                        !grant.own.intersects(visited_by_requests_);
      if (std::exchange(grant.outweighs_guests, high) != high) grant.limits_pending = true;
    }
  }

  void assignBackfill() {
    const auto is_backfill = [](const Candidate& each) { return each.grant->isBackfill(); };
    if (std::none_of(candidates_.begin(), candidates_.end(), is_backfill)) return;
    BackfillRoom room(site_.topology);
    for (const Candidate& candidate : candidates_) room.add(*candidate.grant);
    for (Candidate& candidate : candidates_) {
      Grant& grant = *candidate.grant;
      if (!grant.isBackfill()) continue;
      const CpuSet& reach = reachOf(candidate);
      const CpuSet cpus = grant.in_window ? reach : room.cpusFor(grant, reach);
      if (std::exchange(grant.throttled, cpus.empty()) != cpus.empty()) grant.limits_pending = true;
      settle(candidate, cpus.empty() ? reach : cpus);
    }
  }

  static void settle(Candidate& candidate, const CpuSet& cpus) {
    Grant& grant = *candidate.grant;
    if (cpus != grant.cpus) grant.cpus_pending = true;
    if (candidate.was_capped != grant.capped()) grant.limits_pending = true;
    if (grant.cpus_pending) grant.cpus = cpus;
  }

  void noteSharing() {
    for (const Candidate& candidate : candidates_) {
      Grant& grant = *candidate.grant;
      const bool guests = grant.own.intersects(visited_);
      if (guests == (grant.shared_since != Nanos{})) continue;
      grant.shared = grant.sharedUntil(time_);
      grant.shared_since = guests ? time_ : Nanos{};
    }
  }

  const Site& site_;
  Nanos time_;
  CpuSet grantable_;
  int grantable_size_ = grantable_.size();
  std::vector<Candidate> candidates_;
  std::vector<int> idle_gpu_nodes_;
  Lenders lenders_;
  CpuSet taken_;
  int room_ = 0;                // grantable and not taken
  CpuSet awaited_;              // cpusets that are requests, and overlap an owner's
  CpuSet visited_;              // where jobs without CPUs of their own run
  CpuSet visited_by_requests_;  // where those of them with a request run
  std::map<std::size_t, CpuSet> guests_by_family_;  // where those without a request run
};

}  // namespace

NodeState place(NodeState state, const Site& site, Nanos time) {
  state.reserved = site.reserved;
  state.unowned =
      Planner(site, time).plan(state.grants, false) | (site.reserved & site.topology.cpus);
  const auto observed = [](const Grant& grant) { return grant.observed; };
  if (std::none_of(state.grants.begin(), state.grants.end(), observed)) return state;

  // Observed grants are placed on paper, around the real grants, which never notice them.
  std::vector<Grant> paper = state.grants;
  const auto first = std::stable_partition(paper.begin(), paper.end(), std::not_fn(observed));
  Planner(site, time).plan(paper, true);
  for (auto next = first; Grant & grant : state.grants) {
    if (!grant.observed) continue;
    grant = std::move(*next++);
    grant.cpus_pending = grant.limits_pending = false;
  }
  return state;
}

bool hasGpu(const Grant& grant, const Gpu& gpu) {
  return std::count(grant.gpus.begin(), grant.gpus.end(), gpu.address) > 0;
}

void requireUsableCpus(const Grant& grant, const Site& site, bool cpuset_is_shared) {
  CpuSet usable = site.topology.cpus - site.isolated;
  if (!grant.allowed.empty()) usable &= grant.allowed;
  if (usable.empty()) {
    throw ParentError(
        fmt::format("the parent cgroup allows only CPUs {}, which are isolated or offline",
                    grant.allowed),
        "widen its cpuset");
  }
  if (usable.within(site.reserved)) {
    const std::string problem =
        fmt::format("reserved_cpus ({}) covers every usable CPU ({})", site.reserved, usable);
    if (!site.grantable().empty())
      throw ParentError(problem, "reserve fewer, or widen the parent cgroup's cpuset");
    throw Error(problem, "reserve fewer");
  }
  usable -= site.reserved;
  if (!cpuset_is_shared && !grant.given.empty() && !grant.given.intersects(usable)) {
    throw Refusal("cpuset", fmt::format("the cpuset {} has no usable CPU", grant.given),
                  fmt::format("choose among {}; the others are reserved, isolated, offline or "
                              "outside the parent cgroup",
                              usable));
  }
}

void refuseForRoom(const Grant& grant, const NodeState& state, const Site& site, bool could_share) {
  CpuSet free = freeCpus(state, site);
  for (const CpuSet* outer : {&grant.allowed, &grant.given}) {
    if (!outer->empty()) free &= *outer;
  }
  throw Refusal("full",
                fmt::format("the node is full: the job needs {} of its own{}{}, with {} free",
                            counted(static_cast<double>(grant.granted_milli) / kMilli, "CPU"),
                            grant.given.empty() ? "" : fmt::format(" within {}", grant.given),
                            grant.whole_cores ? " on whole cores" : "", free.size()),
                could_share ? R"(wait for a job to end, or set "when_full": "share")"
                            : "wait for a job to end");
}

CpuSet freeCpus(const NodeState& state, const Site& site) {
  return state.unowned & site.grantable();
}

}  // namespace runslot
