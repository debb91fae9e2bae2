#pragma once

#include <functional>
#include <optional>

#include "core/condor/score_lines.h"

namespace runslot {

struct BenchmarkResult {
  std::optional<int> exit_code;  // absent if it was cut off
  ScoreLines scores;
};

// Runs the command with our descriptors and signals. Once `may_go_on` is false, ends the command
// and all its descendants. With `read_scores`, the command's output passes through us.
[[nodiscard]] BenchmarkResult runBenchmark(const Strings& argv, bool read_scores,
                                           const std::function<bool()>& may_go_on);

}  // namespace runslot
