#pragma once

#include "core/store/state_dir.h"

// The queue of `runslot run --wait`. Each waiter has a FIFO in state_dir/waiters, named for the
// time of its arrival, and holds it open for reading. However a waiter ends, the kernel closes the
// FIFO, which wakes the next in line. So the queue needs no lock, and no clearing up after a crash.
namespace runslot {

class Waiter {
 public:
  // Joins at the end. Each mode has its own queue, so that observed jobs hold up no others.
  Waiter(const StateDir& dir, Mode mode);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { leave(); }

  // A waiter that is stopped or frozen keeps its place, and others pass it meanwhile.
  [[nodiscard]] bool isFirst() const;
  void awaitTurn() const;
  // Call it before a fork, since the child would hold the place too.
  void leave();

 private:
  struct Ahead {
    UniqueFd fifo;  // of the nearest waiter ahead that is awake, if any
    int count = 0;  // an upper bound on the waiters ahead
  };
  [[nodiscard]] Ahead lookAhead() const;

  Path file_;
  UniqueFd fifo_;
};

// Only for those who may read the runs.
[[nodiscard]] std::size_t countWaiters(const StateDir& dir);

}  // namespace runslot
