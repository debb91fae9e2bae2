#pragma once

#include "core/kernel/host.h"
#include "core/policy/lending.h"
#include "core/store/machine.h"
#include "core/store/state_dir.h"

namespace runslot {

// Measures the elastic jobs, and carries out the decisions on lending. The supervisor of each
// elastic job has a broker, and the broker that holds the lock works for the whole node. Only the
// loans are stored, so any other broker can take over.
class Broker {
 public:
  // The uptime at which work() is due.
  [[nodiscard]] Nanos due() const { return due_; }
  [[nodiscard]] bool isAtWork() const { return static_cast<bool>(lock_); }
  // One round, or one try for the lock.
  void work(const StateDir& dir, const LedgerPlace& ledger);

 private:
  struct Owner {
    Cgroup cgroup;
    Process supervisor;
    std::optional<Nanos> cpu;
  };

  bool takeLock(const StateDir& dir);
  void holdRound(const StateDir& dir, const LedgerPlace& ledger);
  Round measure(const StateDir& dir, const NodeState& state);

  Nanos due_{};
  UniqueFd lock_;
  std::optional<Machine> machine_;
  std::map<std::string, Owner> jobs_;
  BusyTimes busy_;
  Nanos measured_{};
  Lending lending_;
};

// The pause after a round that took this long. It keeps lending, including systemd's work, to a
// hundredth of a core.
[[nodiscard]] Nanos pauseAfterRound(Nanos took);

}  // namespace runslot
