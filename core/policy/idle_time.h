#pragma once

#include <map>

#include "core/kernel/topology.h"
#include "core/model/grant.h"

// Where a job may run on the idle time of others. The kernel hands a CPU back to its owner at once,
// provided that the guest is the owner's sibling, and has a far lower weight.
namespace runslot {

// Whether the job lets elastic jobs borrow its CPUs. A job that borrows does not lend.
[[nodiscard]] bool lends(const Grant& grant);

// What the jobs that own no CPUs ask of the unowned ones.
class SharedLoad {
 public:
  // Adds a grant that owns no CPUs.
  void add(const Grant& grant);

  [[nodiscard]] bool crowds(const CpuSet& unowned) const {
    return unowned.empty() || unowned.size() * std::int64_t{1000} < milli_;
  }
  // Whether more CPUs are promised than there are. A borrower's low weight would then cost it its
  // own CPUs. So nobody borrows, and the elastic jobs share all of their CPUs by their usual
  // weights.
  [[nodiscard]] bool overcommits(const CpuSet& unowned) const {
    return overflows_ && crowds(unowned);
  }

 private:
  std::int64_t milli_ = 0;
  bool overflows_ = false;
};

// The CPUs that elastic jobs lend, given all grants.
class Lenders {
 public:
  void add(const Grant& grant);

  // The borrowed CPUs that the borrower may keep.
  [[nodiscard]] CpuSet loanOf(const Grant& borrower) const;
  // All the CPUs that elastic jobs would lend if none of them borrowed.
  [[nodiscard]] const CpuSet& lendable() const { return lendable_; }

 private:
  std::map<std::size_t, CpuSet> by_family_;
  CpuSet lendable_;
};

// The CPUs for backfill, given all grants with their CPUs.
class BackfillRoom {
 public:
  explicit BackfillRoom(const Topology& topology) : topology_(topology) {}
  void add(const Grant& grant);

  // Empty if the backfill job would hinder another job on every CPU in `reach`.
  [[nodiscard]] CpuSet cpusFor(const Grant& backfill, const CpuSet& reach) const;

 private:
  const Topology& topology_;
  std::map<std::size_t, CpuSet> used_by_family_;
  CpuSet owned_;
  CpuSet of_gpu_jobs_;
  CpuSet never_lent_;
  CpuSet of_borrowers_;
  CpuSet borrowed_;
  int jobs_ = 0;
};

}  // namespace runslot
