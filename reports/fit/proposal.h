#pragma once

#include "reports/fit/queue.h"

// What `fit` would do to the jobs in a queue, and why.
namespace runslot {

// The words for one call of condor_qedit, which is one transaction.
using QueueEdit = Strings;

// For like jobs that can take the same edit.
struct Proposal {
  std::int64_t cluster = 0;  // or the DAG's number
  bool is_dag = false;
  std::string owner, program;
  std::int64_t waiting = 0;
  std::int64_t to_come = 0;  // that have yet to materialize, and are covered
  std::int64_t started = 0;
  std::int64_t runs = 0;  // that succeeded
  Figure median_mib, largest_mib;
  Figure asked_mib;
  Figure present_mib;            // if they are fitted already
  std::optional<Sizing> sizing;  // if a smaller request is better
  std::optional<std::string> left_alone;
  std::vector<QueueEdit> edits;
  bool needs_second_pass = false;

  // Jobs that are held for memory at their owner's request, and a request to try instead.
  std::vector<JobId> held;
  Figure offer_mib;
};

[[nodiscard]] std::vector<Proposal> proposeFits(const QueueSurvey& queue, const LikeJobs& group,
                                                const Machines& machines);
[[nodiscard]] std::vector<Proposal> proposeUndoing(const QueueSurvey& queue, const LikeJobs& group);

}  // namespace runslot
