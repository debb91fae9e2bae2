#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/names.h"

namespace runslot {

enum class SortBy {
  time,
  cpu,
  wall,
  efficiency,
  memory,
  owner,
  granted,
  wasted_cpu,
  memory_efficiency,
  wasted_memory,
  oom,
  score,
  gpu,
  energy,
  runs,
  name
};
constexpr auto namesOf(SortBy /*tag*/) {
  return nameList("time", "cpu", "wall", "efficiency", "memory", "owner", "granted", "wasted-cpu",
                  "memory-efficiency", "wasted-memory", "oom", "score", "gpu", "energy", "runs",
                  "name");
}

enum class GroupBy { owner, day, slot, group, host, kind, cause, batch, image };
constexpr auto namesOf(GroupBy /*tag*/) {
  return nameList("owner", "day", "slot", "group", "host", "kind", "cause", "batch", "image");
}

struct Query {
  std::optional<std::string> since;  // RFC 3339, like `until`, against the time of the end
  std::optional<std::string> until;
  std::optional<std::string> started_before;
  std::optional<std::string> owner;
  std::optional<std::string> group;
  std::optional<std::string> job;  // "14.0", or "14" for the whole cluster
  std::optional<std::string> status;
  std::optional<std::string> verdict;
  std::optional<std::string> memory_verdict;
  std::optional<std::string> cause;
  std::optional<std::string> name;  // in these three, `*` stands for any text
  std::optional<std::string> batch;
  std::optional<std::string> image;
  // A job's id or name, or the start of a container's id or a run's key.
  std::optional<std::string> called;
  // Only what the ledger got after this cursor, in that order.
  std::optional<std::string> after;
  SortBy sort = SortBy::time;
  bool reverse = false;
  // The last so many, in the order of the sort; for `after`, the first.
  std::optional<std::int64_t> limit;
  // The paths of two or more fields for Summary::details. They make summaries several times slower.
  std::vector<std::string_view> details;

  [[nodiscard]] bool filters() const {
    return since || until || started_before || owner || group || job || status || verdict ||
           memory_verdict || cause || name || batch || image || called || after;
  }
};

}  // namespace runslot
