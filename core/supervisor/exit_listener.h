#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// Learns the wait status of a container's first process, whose parent reaps it at once. All
// supervisors hold one and the same socket of the process connector, so that a fork costs no more
// beside many jobs than beside one. Whichever reads the socket leaves each status in that run's
// file in state_dir/exits. Nothing here throws.
class ExitListener {
 public:
  ExitListener() = default;
  // For the process that starts the run's supervisor, before the job can end.
  ExitListener(const StateDir& dir, const Run& run);

  // For the supervisor to keep. It is -1 where the kernel needs no listener, or allows none.
  [[nodiscard]] int fd() const { return socket_.get(); }
  // Lets later runs take the socket from this process.
  void heldBy(const Process& supervisor) const;

  // Takes the events that have come.
  void drain() const;
  // Once the process has ended.
  [[nodiscard]] std::optional<int> awaitStatus() const;

 private:
  StateDir dir_{{}};
  Path file_;
  UniqueFd socket_;
};

}  // namespace runslot
