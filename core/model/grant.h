#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "core/model/policy.h"

namespace runslot {

// One job's share of the node's CPUs: what it wants, and what it has now.
struct Grant {
  std::string run;
  // The job's creator, and later its supervisor. While this process lives, the job needs no closer
  // look.
  pid_t watcher = 0;

  Placement wanted = Placement::pinned;
  std::int64_t asked_milli = 0;  // thousandths of a CPU, within any quota; 0 is no request
  CpuSet given;                  // the caller's cpuset; empty is none
  CpuSet allowed;                // the parent cgroup's; empty is all
  bool given_is_request = false;
  bool is_ceiling = false;  // so jobs that ask for nothing may run on its CPUs, as guests
  bool whole_cores = false;
  bool cap = false;
  bool takes_siblings = false;  // as backfill, also the unowned threads of cores with an owner
  bool observed = false;        // it is placed on paper only
  bool in_window = false;
  Strings gpus;            // by address
  CpuSet memory_nodes;     // empty is all
  std::size_t family = 0;  // a hash of its parent cgroup, since weights act only among siblings

  std::int64_t granted_milli = 0;
  CpuSet own;   // no other job owns these
  CpuSet cpus;  // where it runs
  // The part of `cpus` that is its neighbours'; while it has any, its weight is low.
  CpuSet borrowed;
  // Backfill that has no CPU where it could give way, and so is almost stopped.
  bool throttled = false;
  bool overflow = false;          // it wants CPUs of its own and has none
  bool promoted = false;          // it has got CPUs of its own after an overflow
  bool outweighs_guests = false;  // a ceiling that has guests, and so the highest weight
  Nanos shared_since{};  // uptime since which others may run on its own CPUs; zero if they may not
  Nanos shared{};        // the shared time before `shared_since`

  // Set until the kernel has been told, so that a crash in between is repaired.
  bool cpus_pending = false;
  bool limits_pending = false;

  [[nodiscard]] bool isBackfill() const { return wanted == Placement::backfill; }
  [[nodiscard]] Placement placed() const {
    return own.empty() && !isBackfill() ? Placement::shared : wanted;
  }
  [[nodiscard]] bool capped() const {
    const bool held = cap || isBackfill() || (overflow && wanted == Placement::pinned);
    return throttled || (granted_milli > 0 && !in_window && held);
  }
  // Whether it takes part in lending, as a lender or as a borrower.
  [[nodiscard]] bool isElasticOwner() const {
    return wanted == Placement::elastic && !own.empty() && !observed;
  }
  void borrow(CpuSet neighbours) {
    if (neighbours.empty() != borrowed.empty()) limits_pending = true;
    borrowed = std::move(neighbours);
  }
  [[nodiscard]] Nanos sharedUntil(Nanos time) const {
    return shared + (shared_since == Nanos{} ? Nanos{} : std::max(time - shared_since, Nanos{}));
  }
  bool operator==(const Grant&) const = default;
};
RUNSLOT_JSON_DECLARE(Grant);

struct NodeState {
  std::string machine;  // changes with a reboot or a hotplug
  CpuSet reserved;
  CpuSet unowned;             // where supervisors may run
  std::vector<Grant> grants;  // oldest first
};

}  // namespace runslot
