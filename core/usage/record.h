#pragma once

#include <optional>
#include <string>

#include "core/kernel/counters.h"
#include "core/model/run.h"
#include "core/usage/figure.h"
#include "core/usage/sampler.h"

namespace runslot {

// What only a supervisor can know.
struct Watched {
  std::optional<Moment> ended;
  std::optional<bool> executed;  // whether the job's own program ever ran
  std::optional<int> exit_code;
  std::optional<std::uint64_t> oom_kills;  // where the kernel's count goes with the leaf
  std::optional<Nanos> throttled;          // likewise
  std::optional<double> peak;
  std::optional<std::uint64_t> peak_anon_bytes;
  std::optional<Timeline> timeline;
  std::optional<EventCounts> counters;
  bool delivered = false;  // a caller that stands for the job has been given its figures
};

// Why a grant that wants CPUs of its own has none.
[[nodiscard]] std::optional<std::string> fallbackOf(const Grant& grant);

// The usage record, as schemas/record.schema.json describes it.
[[nodiscard]] Record makeRecord(const Run& run, Status status, const Totals& totals,
                                const Watched& watched, const Moment& time);

// What a job's use of CPUs would have been had it never had to wait for one. `waiting` is a share
// of its active time.
[[nodiscard]] double unhindered(double use, const Figure& waiting);

// In seconds. Any program can wait for less than this as it starts, so that says nothing of a job.
inline constexpr double kShortestDelay = 0.1;

// How well its CPUs fitted.
[[nodiscard]] std::optional<Verdict> verdictOf(const Record& record);

}  // namespace runslot
