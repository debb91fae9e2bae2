#include "core/policy/lending.h"

#include <algorithm>
#include <cmath>

#include "core/policy/idle_time.h"

namespace runslot {
namespace {

// A borrower's CPUs stay for this many rounds, and so does a lender's offer.
constexpr int kMemory = 4;
// If nobody else would use its idle time, a borrower keeps its loan for this many calm rounds.
constexpr int kLongestCalm = 20;
constexpr Nanos kBarAfterLoss = 30s;
constexpr double kLeastLoan = 0.05;  // of a CPU

struct Party {
  const Grant* grant;
  Lending::Appetite* appetite;
  double owned = grant->own.size();
  double wants = 0;  // CPUs of its neighbours
  double has = 0;
  CpuSet loan;

  [[nodiscard]] bool borrows() const { return !grant->borrowed.empty(); }
  // One look can catch a thread that wakes for a moment, or miss those that meet at a barrier.
  [[nodiscard]] bool isHungry() const {
    const std::deque<double>& excess = appetite->excess;
    return excess.front() > 0 &&
           std::ssize(excess) - std::count(excess.begin(), excess.end(), 0.0) > 1;
  }
  // A job that is always busy still leaves a hundredth of each CPU to its guests.
  [[nodiscard]] double spare() const {
    const double idle = owned - *std::min_element(appetite->cores.begin(), appetite->cores.end());
    return lends(*grant) && idle > kLeastLoan + 0.015 * owned ? idle : 0;
  }
};

void remember(std::deque<double>& recent, double figure) {
  recent.push_front(figure);
  if (std::ssize(recent) > kMemory) recent.pop_back();
}

double busyShare(const Round& round, int cpu) {
  return round.busy.contains(cpu) ? round.busy.at(cpu) : 0;
}

// With its low weight, a borrower loses its own CPUs to processes outside any job. If the loan does
// not make up for that, the job is better off not borrowing.
void noteLoss(const Party& job, const Round& round) {
  Lending::Appetite& appetite = *job.appetite;
  appetite.barred = std::max(appetite.barred - round.length, Nanos{});
  double lost = -appetite.cores.front() - 0.01 * job.owned;
  for (const int cpu : job.grant->own.toVector()) lost += busyShare(round, cpu);
  appetite.lost_seconds =
      job.borrows() ? std::max(appetite.lost_seconds + lost * toSeconds(round.length), 0.0) : 0;
  if (appetite.lost_seconds > 0.05 * job.owned) appetite.barred = kBarAfterLoss;
}

void noteExcess(const Party& job, const Round& round, bool anything_to_lend) {
  Lending::Appetite& appetite = *job.appetite;
  const double cores = appetite.cores.front();
  double demand = cores;
  if (anything_to_lend && cores >= 0.75 * job.owned && !job.grant->capped())
    demand = std::max<double>(demand, round.runnable_threads(job.grant->run));
  const double excess = demand > job.owned + kLeastLoan ? demand - job.owned : 0;
  remember(appetite.excess, excess);
  if (excess > 0)
    appetite.last_excess = *std::max_element(appetite.excess.begin(), appetite.excess.end());
  appetite.calm_rounds = excess > 0 ? 0 : appetite.calm_rounds + 1;
  ++appetite.settled_rounds;
}

// The unowned CPUs are used first, since they need no low weight.
void findWants(std::vector<Party>& jobs, const NodeState& state, const Site& site,
               const Round& round) {
  const CpuSet free = freeCpus(state, site);
  double unowned = free.size();
  SharedLoad load;
  int longest_calm = kLongestCalm;
  for (const Grant& grant : state.grants) {
    if (grant.observed) continue;
    if (grant.placed() == Placement::shared) {
      unowned -= static_cast<double>(grant.granted_milli) / 1000;
      load.add(grant);
    }
    if (grant.isBackfill()) longest_calm = kMemory;
  }
  if (load.overcommits(free)) return;
  for (const Party& job : jobs) {
    if (job.isHungry() && !job.borrows()) longest_calm = kMemory;
  }

  double total = 0;
  for (Party& job : jobs) {
    const Lending::Appetite& appetite = *job.appetite;
    // A borrower that has fallen idle stops sooner, since it has something to lend.
    const bool is_idle = longest_calm == kMemory && appetite.cores.front() < job.owned / 2;
    const bool goes_on = job.borrows() && appetite.calm_rounds < (is_idle ? 2 : longest_calm);
    if ((goes_on || job.isHungry()) && appetite.barred == Nanos{} && !job.grant->capped() &&
        round.is_supervised(job.grant->run))
      job.wants = std::max(appetite.last_excess, 2 * kLeastLoan);
    total += job.wants;
  }
  const double unserved = std::max(total - std::max(unowned, 0.0), 0.0);
  for (Party& job : jobs) job.wants *= unserved > kLeastLoan ? unserved / total : 0;
}

// The idle time on one CPU.
struct Offer {
  int cpu;
  std::size_t family;
  double left;
};

// A lender's idle time counts as if it were concentrated on few CPUs, since its threads will move
// to the others.
std::vector<Offer> offersOf(const std::vector<Party>& jobs, const Round& round) {
  CpuSet lent;
  for (const Party& job : jobs) lent |= job.grant->borrowed;
  std::vector<Offer> offers;
  for (const Party& job : jobs) {
    double spare = job.wants > 0 ? 0 : job.spare();
    if (spare == 0) continue;
    std::vector<int> cpus = job.grant->own.toVector();
    const auto rank = [&](int cpu) {
      return std::pair{!lent.contains(cpu), busyShare(round, cpu)};
    };
    std::stable_sort(cpus.begin(), cpus.end(),
                     [&](int one, int other) { return rank(one) < rank(other); });
    for (const int cpu : cpus) {
      if (spare > kLeastLoan) offers.push_back({cpu, job.grant->family, std::min(spare, 1.0)});
      spare -= 1;
    }
  }
  return offers;
}

// Takes offers up to `limit`: first the CPUs that the job borrows already, and then the nearest.
void takeOffers(Party& job, double limit, std::vector<Offer>& offers, const Topology& topology) {
  if (job.has >= limit) return;
  const Grant& grant = *job.grant;
  const auto in_reach = [&](int cpu) {
    return (grant.given.empty() || grant.given.contains(cpu)) &&
           (grant.allowed.empty() || grant.allowed.contains(cpu));
  };
  for (const CpuSet& near :
       {grant.borrowed, topology.cachesOf(grant.own), topology.nodesOf(grant.own),
        topology.socketsOf(grant.own), topology.cpus}) {
    for (Offer& offer : offers) {
      const double taken = std::min(offer.left, limit - job.has);
      if (taken < kLeastLoan / 5 || offer.family != grant.family || !near.contains(offer.cpu) ||
          !in_reach(offer.cpu))
        continue;
      offer.left -= taken;
      job.has += taken;
      job.loan.add(offer.cpu);
    }
  }
}

// First each borrower gets a share by the CPUs that it owns, so that many threads win a job
// nothing.
void shareOut(std::vector<Party>& jobs, std::vector<Offer> offers, const Topology& topology) {
  double spare = 0;
  for (const Offer& offer : offers) spare += offer.left;
  double owned = 0;
  for (const Party& job : jobs) owned += job.wants > 0 ? job.owned : 0;
  for (Party& job : jobs) {
    if (job.wants > 0)
      takeOffers(job, std::min(job.wants, spare * job.owned / owned), offers, topology);
  }
  std::erase_if(offers, [](const Offer& offer) { return offer.left < kLeastLoan; });
  for (Party& job : jobs) {
    if (!offers.empty()) takeOffers(job, job.wants, offers, topology);
  }
}

}  // namespace

std::map<std::string, CpuSet> Lending::decide(const NodeState& state, const Site& site,
                                              const Round& round) {
  std::erase_if(appetites_, [&](const auto& each) { return !round.cores.contains(each.first); });
  std::vector<Party> jobs;
  bool anything_to_lend = false;
  for (const Grant& grant : state.grants) {
    if (!grant.isElasticOwner() || !round.cores.contains(grant.run)) continue;
    const Party& job = jobs.emplace_back(Party{&grant, &appetites_[grant.run]});
    remember(job.appetite->cores, round.cores.at(grant.run));
    noteLoss(job, round);
    anything_to_lend = anything_to_lend || job.spare() > 0;
  }
  for (const Party& job : jobs) noteExcess(job, round, anything_to_lend);
  findWants(jobs, state, site, round);
  shareOut(jobs, offersOf(jobs, round), site.topology);

  std::map<std::string, CpuSet> changes;
  for (const Party& job : jobs) {
    const bool too_soon = job.borrows() && job.wants > 0 && job.appetite->settled_rounds < kMemory;
    if (job.loan == job.grant->borrowed || too_soon) continue;
    job.appetite->settled_rounds = 0;
    changes[job.grant->run] = job.loan;
  }
  return changes;
}

}  // namespace runslot
