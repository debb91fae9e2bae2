#pragma once

#include "core/model/listed_record.h"
#include "core/usage/figure.h"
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
  [[nodiscard]] std::int64_t runs() const;
  [[nodiscard]] std::string countsLine() const;
  [[nodiscard]] std::string figuresTable() const;
  [[nodiscard]] std::string causesTable() const;

  Record::Text owner_;
  std::map<std::string, std::int64_t> counts_;
  std::map<std::string, Distribution> figures_;
  std::map<std::string, std::int64_t> causes_;
  // The largest of each.
  Record::Advice request_;
  Record::Advice advice_;
  Record::Advice advice_of_complete_;
};

}  // namespace runslot
