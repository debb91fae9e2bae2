#pragma once

#include <map>

#include "core/condor/machines.h"
#include "core/model/record.h"
#include "core/usage/figure.h"

// The memory request with which like jobs get most done. docs/fit.md explains the model.
namespace runslot {

// A request is judged by no fewer runs that succeeded.
inline constexpr std::int64_t kFewestRunsToFit = 5;

// What one run says of the memory that jobs like it need.
struct RunNeed {
  double mib = 0;  // infinite if it failed, since it would then run twice under any smaller request
  double seconds = 0;
};
// Nothing for a run that has not ended, or whose memory was not measured.
[[nodiscard]] std::optional<RunNeed> needOf(const Record& record);

// The needs of like jobs, in memory that does not grow with their number.
class Needs {
 public:
  void add(const RunNeed& run);
  // A job has run under a smaller request. `unexplained` says that it had to run again, and that no
  // measured need tells why.
  void addTrial(bool unexplained);

  [[nodiscard]] std::int64_t succeeded() const { return succeeded_; }
  [[nodiscard]] double meanSeconds() const { return all_.seconds / all_.runs; }
  // Of the runs that succeeded, and at most 1% too high.
  [[nodiscard]] double quantileMib(double share) const;

  struct Share {
    double of_jobs = 0;
    double of_time = 0;
  };
  // Of the jobs to come, those that would run again under each of these requests.
  [[nodiscard]] std::vector<Share> retried(const std::vector<double>& requests_mib) const;

 private:
  struct Bin {
    double runs = 0;
    double seconds = 0;
  };

  [[nodiscard]] double bandwidth() const;

  std::map<int, Bin> bins_;  // by the logarithm of the need
  Bin failed_, all_;
  std::int64_t succeeded_ = 0;
  double trials_ = 0;
  double unexplained_ = 0;
};

// A request for a job's first run, and what to expect of it.
struct Sizing {
  double memory_mib = 0;
  double gain = 1;     // the work done, over that with the owner's request
  double retried = 0;  // the share of the jobs that run again
};

// The best request, which may be the owner's. `present_mib` stays unless another is clearly better.
// A run that is killed for memory keeps its slot for `stuck_seconds` more.
[[nodiscard]] Sizing bestSizing(const Needs& needs, const Shape& asked, double present_mib,
                                const Machines& machines, double stuck_seconds = 0);

// Whether less memory would let the pool run more of these jobs at once.
[[nodiscard]] bool memoryLimits(const Shape& asked, const Machines& machines);

}  // namespace runslot
