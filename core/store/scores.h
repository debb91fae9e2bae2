#pragma once

#include <map>
#include <string>

#include "core/model/score.h"

namespace runslot {

// Only those measured on this processor.
[[nodiscard]] Scores loadScores(const Path& file);
void publishScores(const Path& file, const std::map<std::string, Json>& values, bool noisy);

// Names compare without regard to case, as in ClassAds.
[[nodiscard]] Strings missingScores(const Strings& required, const Scores& scores);

// The same as a lookup in loadScores(), but quick enough for each job's start. Nothing unless the
// score is a positive number.
[[nodiscard]] std::optional<double> findScore(const Path& file, std::string_view name,
                                              const Path& state_dir);

}  // namespace runslot
