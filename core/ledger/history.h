#pragma once

#include <functional>
#include <map>

#include "core/ledger/ledger.h"
#include "core/ledger/query.h"
#include "core/model/fields.h"
#include "core/model/listed_record.h"

namespace runslot {

// The name under which totals show HTCondor's own test of Docker, which has no owner.
inline constexpr std::string_view kSelfTestLabel = "(self-test)";

// Begins the key of a run for which only HTCondor has figures. No node's ledger has such a run.
inline constexpr std::string_view kMeasuredByCondor = "htcondor:";
// A parallel job's run is one of those, and its key begins with this.
inline constexpr std::string_view kParallelRun = "htcondor:parallel:";

// Runs' summaries, one at a time.
class Summaries {
 public:
  Summaries(Statement rows, GroupBy group, const std::vector<std::string_view>& details);
  // What the rows must have. If there are details, a JSON list of their values follows.
  [[nodiscard]] static std::string columnsFor(GroupBy group);

  // Moves on to the next run. False at the end.
  bool step();
  [[nodiscard]] const Summary& current() const { return current_; }

 private:
  void takeDetails(std::optional<std::string_view> list);

  Statement rows_;
  GroupBy group_;
  std::vector<Field> fields_;
  std::vector<Field> details_;
  Summary current_;
};

// Reads a ledger of any format, and with it the records that still wait for it.
class History {
 public:
  History(Database db, const std::vector<Entry>& waiting);

  using Visit = std::function<void(const ListedRecord&)>;
  enum class Cursors { given, left_out };
  // In constant memory. A record that still waits has no cursor.
  void forEach(const Query& query, const Visit& visit, Cursors cursors = Cursors::given);
  enum class Order { any, by_key };
  [[nodiscard]] Summaries summaries(const Query& query, GroupBy group, Order order = Order::any);
  [[nodiscard]] std::vector<Json> windows(const Query& query);
  [[nodiscard]] std::map<std::string, double> lifetimeSums();
  // All CPU time so far, given that of the running jobs by their keys. One that has ended
  // meanwhile counts by its record.
  [[nodiscard]] double usedCpuSeconds(const std::map<std::string, double>& running);
  [[nodiscard]] const std::string& identity() const { return identity_; }

 private:
  Statement select(const std::string& columns, const Query& query, const std::string& rest);

  Database db_;
  std::string identity_;
  std::string stored_runs_;  // the table, with the columns of the newest format
  bool has_waiting_ = false;
};

}  // namespace runslot
