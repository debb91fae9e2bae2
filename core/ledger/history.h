#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "core/ledger/ledger.h"

namespace runslot {

enum class SortBy { time, cpu, wall, efficiency, memory, owner };
constexpr auto namesOf(SortBy /*tag*/) {
  return nameList("time", "cpu", "wall", "efficiency", "memory", "owner");
}

enum class GroupBy { owner, day, slot };
constexpr auto namesOf(GroupBy /*tag*/) { return nameList("owner", "day", "slot"); }

struct Query {
  std::optional<std::string> since;  // RFC 3339, like `until`, against the time of the end
  std::optional<std::string> until;
  std::optional<std::string> owner;
  std::optional<std::string> job;  // "14.0", or "14" for the whole cluster
  std::optional<std::string> status;
  std::optional<std::string> verdict;
  std::optional<std::string> name;  // a job's id, or the start of a container's id or a run's key
  // Only what the ledger got after this cursor, in that order.
  std::optional<std::string> after;
  SortBy sort = SortBy::time;
  bool reverse = false;
  // The last so many, in the order of the sort; for `after`, the first.
  std::optional<std::int64_t> limit;
};

// Reads the ledger, and with it the records that still wait for it.
class History {
 public:
  History(Database db, const std::vector<Entry>& waiting);

  // In constant memory. Records that are in the ledger have a "cursor".
  void forEach(const Query& query, const std::function<void(const Json&)>& visit);
  [[nodiscard]] std::vector<Json> totals(const Query& query, GroupBy group);
  [[nodiscard]] std::vector<Json> windows(const Query& query);
  [[nodiscard]] std::map<std::string, double> lifetimeSums();

 private:
  Statement select(const std::string& columns, const Query& query, const std::string& rest);

  Database db_;
  std::string identity_;
  bool has_waiting_ = false;
};

}  // namespace runslot
