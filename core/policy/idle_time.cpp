#include "core/policy/idle_time.h"

namespace runslot {

bool lends(const Grant& grant) { return grant.isElasticOwner() && !grant.whole_cores; }

void SharedLoad::add(const Grant& grant) {
  const bool awaits_its_cpuset = grant.given_is_request && grant.overflow;
  if (grant.in_window || awaits_its_cpuset || grant.isBackfill()) return;
  milli_ += grant.granted_milli;
  overflows_ = overflows_ || grant.overflow;
}

void Lenders::add(const Grant& grant) {
  if (!lends(grant)) return;
  lendable_ |= grant.own;
  if (grant.borrowed.empty()) by_family_[grant.family] |= grant.own;
}

CpuSet Lenders::loanOf(const Grant& borrower) const {
  const auto lent = by_family_.find(borrower.family);
  if (!borrower.isElasticOwner() || borrower.capped() || lent == by_family_.end()) return {};
  return borrower.borrowed & lent->second;
}

void BackfillRoom::add(const Grant& grant) {
  if (grant.isBackfill()) {
    ++jobs_;
    return;
  }
  used_by_family_[grant.family] |= grant.cpus;
  owned_ |= grant.own;
  if (!grant.gpus.empty()) of_gpu_jobs_ |= grant.own;
  if (grant.whole_cores) never_lent_ |= topology_.coresOf(grant.own);
  if (!grant.borrowed.empty()) of_borrowers_ |= grant.own;
  borrowed_ |= grant.borrowed;
}

CpuSet BackfillRoom::cpusFor(const Grant& backfill, const CpuSet& reach) const {
  // Weights do not act between two threads of a core, or on a cache. And a GPU that waits for its
  // job's CPUs costs more than backfill gains.
  CpuSet open = reach - never_lent_ - of_gpu_jobs_;
  if (!backfill.takes_siblings) open -= topology_.coresOf(owned_) - owned_;
  for (const auto& [family, used] : used_by_family_) {
    if (family != backfill.family) open -= used;
  }
  if (const CpuSet apart = open - topology_.cachesOf(of_gpu_jobs_); !apart.empty()) open = apart;
  // A borrower's weight is too close to backfill's, so backfill keeps away from borrowers. But
  // backfill jobs' weights add up, so many of them must not be crowded onto a few owners.
  for (const CpuSet& cpus : {open - of_borrowers_ - borrowed_, open - of_borrowers_}) {
    if (2 * cpus.size() >= jobs_) return cpus;
  }
  return open;
}

}  // namespace runslot
