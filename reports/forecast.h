#pragma once

#include <map>

#include "core/ledger/query.h"
#include "reports/forecast_config.h"
#include "reports/forecast_run.h"

namespace runslot {

// The drop-in in which the README's roll-out sets the mode.
inline constexpr std::string_view kModeDropIn = "10-mode.json";

// What a placement or a config would do to some runs.
struct Impact {
  std::int64_t runs = 0;
  std::int64_t slowed_runs = 0;
  Figure worst_slowdown;
  Record::Text worst_job;
  double lost_core_hours = 0;
  std::int64_t known_runs = 0;  // whose records tell whether they were held up
  std::int64_t held_up_runs = 0;
  std::int64_t relieved_runs = 0;  // those of them that no longer would be
  double gained_core_hours = 0;

  void add(const Record::Text& job, const CpuUseOfRun& use, const EffectOnRun& effect);
};
void to_json(Json& out, const Impact& from);

struct Recommendation {
  Json drop_in;
  std::string reason;  // one sentence
};

// What each placement, or one config, would do to the runs on record. docs/forecast.md has the
// model.
class Forecast {
 public:
  explicit Forecast(GroupBy group = GroupBy::owner, std::optional<ConfigTrial> trial = {});

  // The record may have nothing but HTCondor's own figures.
  void add(const ListedRecord& record);

  // One for each placement that a node can have, or just one for the config.
  [[nodiscard]] std::vector<Json> rows(const Path& drop_in_file = kModeDropIn) const;
  // Why the rows must not be taken at their word, each with its remedy.
  [[nodiscard]] Strings caveats() const;
  [[nodiscard]] Recommendation recommendation() const;

 private:
  struct Outlook {
    Impact all;
    std::map<Record::Text, Impact> by_owner;
    std::map<Record::Text, Impact> by_group;  // empty if the groups are the owners
    double taken_core_hours = 0;  // of the idle time, by jobs that exceed their requests
  };

  [[nodiscard]] Json rowOf(const Outlook& outlook) const;
  [[nodiscard]] Json ruleRows() const;
  [[nodiscard]] std::pair<Placement, std::string> bestPlacement() const;
  [[nodiscard]] Strings configCaveats() const;
  [[nodiscard]] std::string ofAllRuns(std::int64_t count) const;

  GroupBy group_;
  std::map<Placement, Outlook> outlooks_{
      {Placement::pinned, {}}, {Placement::elastic, {}}, {Placement::shared, {}}};
  std::optional<ConfigTrial> trial_;
  Outlook under_config_;
  std::map<std::optional<std::size_t>, Impact> by_rule_;
  double idle_core_hours_ = 0;  // inside the requests
  std::int64_t runs_ = 0;
  std::int64_t short_runs_ = 0;
  std::int64_t averaged_runs_ = 0;
  std::int64_t limited_runs_ = 0;            // that were pinned or capped
  std::int64_t unknown_runs_ = 0;            // that may have been held up, and were not too brief
  std::int64_t unenforced_excess_runs_ = 0;  // that the config leaves free to hold others up
  bool lacks_cgroups_ = false;               // as a private pool may
};

// The rows for people. The recommendation comes apart, so that it can be printed last.
[[nodiscard]] std::string forecastText(const std::vector<Json>& rows);
[[nodiscard]] std::string recommendationText(const std::vector<Json>& rows);

}  // namespace runslot
