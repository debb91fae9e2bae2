#pragma once

#include <deque>
#include <functional>
#include <map>

#include "core/policy/placement.h"

namespace runslot {

// What was measured since the round before.
struct Round {
  Nanos length{};
  std::map<std::string, double> cores;  // what each elastic owner used, by run
  std::map<int, double> busy;           // the share of the time that each CPU ran anything
  // These two are slow to read, and are called only where they matter.
  std::function<int(const std::string&)> runnable_threads;
  std::function<bool(const std::string&)> is_supervised;
};

// Decides, round by round, which elastic jobs borrow which of their neighbours' CPUs. A lender
// needs no decision, since the kernel protects it.
class Lending {
 public:
  // Gives the borrowed CPUs of each run for which they change.
  [[nodiscard]] std::map<std::string, CpuSet> decide(const NodeState& state, const Site& site,
                                                     const Round& round);

  // What it remembers of one job.
  struct Appetite {
    std::deque<double> cores;   // in the last few rounds, the newest first
    std::deque<double> excess;  // the CPUs that it wanted beyond its own, likewise
    double last_excess = 0;     // the last excess that was not zero
    int calm_rounds = 0;        // since it last had an excess
    int settled_rounds = 0;     // since its borrowed CPUs last changed
    double lost_seconds = 0;    // lost on its own CPUs as a borrower, and not yet made up for
    Nanos barred{};             // the time for which it must not borrow
  };

 private:
  std::map<std::string, Appetite> appetites_;
};

}  // namespace runslot
