#pragma once

#include "reports/fit/needs.h"

namespace runslot {

// What `fit --all` would have gained on the runs on record. Each run gets the request that follows
// from the runs of its cluster that had ended before it began.
class PoolGain {
 public:
  explicit PoolGain(Machines machines) : machines_(std::move(machines)) {}

  // In any order. Only HTCondor's jobs count.
  void add(const Record& record);

  struct Outcome {
    Figure gain;  // the work done, over that with the requests as they were
    std::int64_t runs = 0;
    std::int64_t fitted_runs = 0;
    std::int64_t retried_runs = 0;
  };
  [[nodiscard]] Outcome outcome() const;

 private:
  struct PastRun {
    double start = 0;
    double end = 0;
    RunNeed need;
    bool is_measured = false;
    double stuck_seconds = 0;  // if it is killed for memory
  };

  Machines machines_;
  std::map<std::pair<std::string, Shape>, std::vector<PastRun>> clusters_;
};

}  // namespace runslot
