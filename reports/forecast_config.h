#pragma once

#include "core/model/listed_record.h"
#include "core/policy/config_files.h"

namespace runslot {

// Applies a config's rules to runs that have ended, and keeps count of what their records cannot
// decide.
class ConfigTrial {
 public:
  explicit ConfigTrial(const ConfigFiles& files);

  // The index of the run's rule. A rule that asks what the record lacks is taken not to match.
  [[nodiscard]] std::optional<std::size_t> match(const ListedRecord& record);
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Policy& policyOf(std::optional<std::size_t> rule) const;
  // All of its files as one.
  [[nodiscard]] const Json& asDropIn() const { return drop_in_; }
  // Of the runs that were matched so far, each with its remedy.
  [[nodiscard]] Strings caveats() const;

 private:
  Config config_;
  Json drop_in_;
  // By the rule's index and the key of its `match`.
  std::map<std::pair<std::size_t, std::string_view>, std::int64_t> undecided_runs_;
  std::int64_t reread_runs_ = 0;
  std::int64_t refused_runs_ = 0;
  std::int64_t backfill_runs_ = 0;
};

}  // namespace runslot
