#pragma once

#include <set>

#include "core/condor/schedds.h"
#include "reports/fit/needs.h"
#include "reports/fit/way_back.h"

// What a schedd's queue and history tell `fit`.
namespace runslot {

struct JobId {
  std::int64_t cluster = 0;
  std::int64_t proc = 0;
};

// Like jobs that have never started, and that can all take the same edit.
struct WaitingJobs {
  FitAd ad;  // of one of them
  std::optional<std::string> objection;
  std::vector<JobId> ids;
};

// The jobs of one cluster with the same request, or such nodes of one DAG with the same program.
struct LikeJobs {
  FitAd ad;  // of one that is in the queue
  std::set<std::int64_t> clusters;
  Needs needs;
  bool ran_with_runslot = false;
  std::map<std::string, WaitingJobs> waiting;
  std::int64_t started = 0;  // of those in the queue
  std::vector<JobId> held_at_own_request;
};

// What an edit of a whole cluster would reach.
struct QueuedCluster {
  std::int64_t waiting = 0;
  std::int64_t started = 0;
  std::int64_t to_come = 0;  // that its factory has yet to materialize
  bool is_uniform = true;    // in all that the owner wrote
  std::optional<double> fitted_from;
  bool is_open = false;  // its later jobs get the smaller request
  std::string own_texts;
};

class QueueSurvey {
 public:
  void addQueued(const FitAd& ad);
  // After all that are queued. `run` is its last.
  void addFinished(const FitAd& ad, const JobAd& run);

  // Reads the jobs that match a ClassAd expression, and the schedd's own policy. What cannot be
  // read is among the schedds' gaps.
  void readQueue(Schedds& schedds, const std::string& schedd, const std::string& constraint);
  void readHistory(Schedds& schedds, const std::string& schedd, const std::string& constraint);

  [[nodiscard]] const auto& groups() const { return groups_; }
  [[nodiscard]] const QueuedCluster& cluster(const FitAd& ad) const;
  [[nodiscard]] const std::optional<std::string>& objection() const { return objection_; }

 private:
  // The number of the cluster or the DAG, and all else that like jobs share.
  using Likeness = std::pair<std::int64_t, std::string>;
  [[nodiscard]] static Likeness likenessOf(const FitAd& ad, std::string_view request);
  void addToCluster(const FitAd& ad, const std::string& own_texts, bool has_started);

  std::map<Likeness, LikeJobs> groups_;
  std::map<std::int64_t, QueuedCluster> clusters_;
  std::optional<std::string> objection_;
};

[[nodiscard]] std::int64_t wholeNumber(const FitAd& ad, FitAttribute attribute);

}  // namespace runslot
