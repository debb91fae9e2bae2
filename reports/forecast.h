#pragma once

#include <map>

#include "core/model/listed_record.h"
#include "core/usage/figure.h"

namespace runslot {

// A job that would take less than this many times as long does not count as slowed.
inline constexpr double kLeastSlowdown = 1.05;

// What one placement would do to some runs.
struct Impact {
  std::int64_t runs = 0;
  std::int64_t slowed_runs = 0;
  Figure worst_slowdown;
  std::optional<std::string> worst_job;
  double lost_core_hours = 0;
};
void to_json(Json& out, const Impact& from);

// What each placement would do to the runs on record. docs/forecast.md has the model.
class Forecast {
 public:
  // The record may have nothing but HTCondor's own figures.
  void add(const ListedRecord& record);

  // One for each placement that a node can have.
  [[nodiscard]] std::vector<Json> rows() const;
  // The same for people.
  [[nodiscard]] std::string toString() const;
  // Why the rows must not be taken at their word, each with its remedy.
  [[nodiscard]] Strings caveats() const;

 private:
  struct Outlook {
    Impact all;
    std::map<std::optional<std::string>, Impact> by_owner;
  };

  std::map<Placement, Outlook> outlooks_{
      {Placement::pinned, {}}, {Placement::elastic, {}}, {Placement::shared, {}}};
  double idle_core_hours_ = 0;    // inside the requests
  double excess_core_hours_ = 0;  // beyond them
  std::int64_t runs_ = 0;
  std::int64_t short_runs_ = 0;
  std::int64_t averaged_runs_ = 0;
  std::int64_t held_runs_ = 0;
};

}  // namespace runslot
