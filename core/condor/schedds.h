#pragma once

#include <functional>
#include <set>

#include "core/condor/job_ad.h"
#include "core/condor/machines.h"
#include "core/ledger/query.h"

namespace runslot {

// A held job stays in the queue, though its run has ended.
enum class HeldJobs { left_out, included };

// A pool's schedds, asked through HTCondor's own tools and with the caller's rights.
class Schedds {
 public:
  // All that the collector knows, or the named one. One that is silent for `patience` is given up.
  // Throws if this host has no HTCondor.
  Schedds(const std::optional<std::string>& only, Nanos patience);

  // Each job that has left a queue, with the ads of its earlier runs where the schedd keeps those.
  using VisitJob = std::function<void(const JobAd&, const std::vector<JobAd>& epochs)>;
  void readJobs(const std::string& constraint, std::optional<std::int64_t> most,
                const VisitJob& visit, const Computed& computed = {},
                HeldJobs held = HeldJobs::left_out);
  // A sentence for each schedd whose history may have dropped jobs that left its queue since then.
  [[nodiscard]] Strings rotatedPast(const std::string& time);
  // The record of each job with this id, such as "14.0", by its schedd's name.
  [[nodiscard]] std::map<std::string, ListedRecord> find(const std::string& id);

  // The record of each job of a cluster, in a queue or a history, with its schedd's name.
  void readCluster(const std::string& cluster,
                   const std::function<void(const std::string&, const ListedRecord&)>& visit);

  // The collector's slots. None if it does not answer.
  [[nodiscard]] Machines machines();

  // Each calls one of HTCondor's tools for a schedd, with these words, and passes on the lines that
  // it prints. False, with the cause among the gaps, if the tool fails.
  using TakeLine = std::function<void(std::string_view)>;
  bool askQueue(const std::string& schedd, const Strings& words, const TakeLine& take);
  bool askHistory(const std::string& schedd, const Strings& words, const TakeLine& take);
  bool askConfig(const std::string& schedd, const Strings& words, const TakeLine& take);
  // One transaction of condor_qedit. Gives its complaint if it fails.
  [[nodiscard]] std::optional<std::string> edit(const std::string& schedd, const Strings& words);

  // What could not be read, each with its remedy.
  [[nodiscard]] const Strings& gaps() const { return gaps_; }
  [[nodiscard]] const Strings& names() const { return names_; }
  // The one on this host. Empty if there is none whose history we can read.
  [[nodiscard]] const std::string& local() const { return local_; }

 private:
  // False, with the cause among the gaps, if the tool fails.
  bool call(const std::string& whom, Strings argv, const TakeLine& take);
  // One call of a tool that prints ads.
  struct Reading {
    bool answered = false;
    bool damaged = false;
  };
  Reading readOnce(const std::string& schedd, const Strings& argv,
                   const std::function<void(JobAd)>& visit);
  void noteDamage(const std::string& schedd);
  [[nodiscard]] bool historyHas(const std::string& schedd, const std::string& constraint);
  void readAds(const std::string& schedd, const Strings& argv,
               const std::function<void(JobAd)>& visit, const Computed& computed = {});
  void readRecords(const std::string& schedd, const Strings& argv,
                   const std::function<void(const ListedRecord&)>& visit);
  [[nodiscard]] bool localHistoryIsFull() const;
  [[nodiscard]] Strings historyCommand(const std::string& schedd) const;
  void findLocal();

  Nanos patience_;
  Strings names_;
  std::string local_;
  Path local_history_;
  std::set<std::string> silent_;  // those whose history is among the gaps already
  Strings gaps_;
};

// A ClassAd expression for the jobs that a query could select. No text of the query's gets into it
// unless it is a plain word.
[[nodiscard]] std::string constraintOf(const Query& query);

// Whether it is "14.0", or "14".
[[nodiscard]] bool isJobId(std::string_view text);

// "14", or "ap1.example.org#14" with its schedd.
struct ClusterName {
  std::optional<std::string> schedd;
  unsigned number = 0;
};
[[nodiscard]] std::optional<ClusterName> parseClusterName(const std::string& text);

}  // namespace runslot
