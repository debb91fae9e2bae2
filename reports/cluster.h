#pragma once

#include "core/model/listed_record.h"
#include "core/usage/figure.h"
#include "reports/fit/needs.h"
#include "reports/text/screen.h"

// What the jobs of one HTCondor cluster have in common, in memory that does not grow with their
// number.
namespace runslot {

// The values of one figure.
class Distribution {
 public:
  struct Outlier {
    std::string job;
    double value;
  };

  void add(const Figure& value, const std::string& job);

  // One of the values, and at most 0.5% above the true quantile.
  [[nodiscard]] Figure quantile(double share) const;
  [[nodiscard]] std::int64_t count() const { return count_; }
  // The few largest that are over twice the median, the largest first.
  [[nodiscard]] std::vector<Outlier> outliers() const;

 private:
  struct Bin {
    std::int64_t count = 0;
    double largest = 0;
  };

  std::int64_t count_ = 0;
  std::map<int, Bin> bins_;
  std::vector<Outlier> largest_;
};

class ClusterSummary {
 public:
  // The record may have nothing but HTCondor's own figures, or be of a job that has not run yet.
  void add(const ListedRecord& record);

  [[nodiscard]] const Record::Text& owner() const { return owner_; }
  // docs/advice.md lists its fields.
  [[nodiscard]] Json toJson() const;
  // The same for people, under a heading with its number and its source.
  [[nodiscard]] std::string toString(std::string_view number, std::string_view source,
                                     const Screen& screen) const;

 private:
  // A run that was held, or ran out of memory.
  struct Stopped {
    std::string job, reason;
    Record::Count memory_bytes;  // that it had
  };

  [[nodiscard]] std::int64_t runs() const;
  [[nodiscard]] Record::Advice request() const;
  [[nodiscard]] Record::Advice adviceOfComplete() const;
  [[nodiscard]] Record::Advice advice() const;
  [[nodiscard]] std::optional<Sizing> firstRun() const;
  [[nodiscard]] std::string fitAdvice(std::string_view number) const;
  [[nodiscard]] std::string stoppedTable() const;
  [[nodiscard]] std::string countsLine() const;
  [[nodiscard]] std::string figuresTable() const;
  [[nodiscard]] std::string causesTable() const;

  Record::Text owner_;
  bool is_from_pool_ = false;
  std::map<std::string, std::int64_t> counts_;
  std::map<std::string, Distribution> figures_;
  std::map<std::string, std::int64_t> causes_;
  Distribution requested_cpus_, requested_memory_;
  // What the runs that ran to the end were told.
  Distribution advised_cpus_;
  Distribution lowered_cpus_;  // the same, but at most the request
  Record::Count advised_memory_;
  Record::Advice advice_of_others_;  // the largest
  Record::Count guessed_memory_;     // likewise, of the runs that lacked memory
  Needs needs_;
  std::int64_t stopped_count_ = 0;
  std::vector<Stopped> stopped_;  // the first few
};

}  // namespace runslot
