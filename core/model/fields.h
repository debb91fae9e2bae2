#pragma once

#include <span>

#include "core/model/summary.h"

// The path of a member of Record in the JSON, such as "cpu.seconds". A misspelt member does not
// compile.
#define RUNSLOT_PATH(member) \
  (static_cast<void>(std::type_identity<decltype(Record{}.member)>{}), std::string_view(#member))

// The table of the record's fields, which is in fields.cpp. The JSON, the CSV, the ledger's
// columns, the totals and the job's ad are made from it, and a unit test holds the schema and the
// docs to it.
namespace runslot {

enum class ColumnType { text, integer, real };
constexpr auto namesOf(ColumnType /*tag*/) { return nameList("TEXT", "INTEGER", "REAL"); }

// A column of the ledger's table of runs.
struct Column {
  std::string_view name;
  std::size_t since_format = 0;
  ColumnType type{};
};

// How totals add a figure up, for a period that has only a part of the run.
enum class Sum {
  over_time,  // by that part's share of the run's time
  at_end,     // wholly, unless the run went on after the period
};

struct Field {
  std::string_view path;
  Json (*get)(const Record&) = nullptr;
  void (*set)(Record&, const Json&) = nullptr;
  // Quicker accessors, for millions of rows. The type of a field's column says which of them are
  // set.
  Record::Figure (*get_number)(const Record&) = nullptr;
  void (*set_number)(Record&, Record::Figure) = nullptr;
  void (*set_text)(Record&, std::optional<std::string_view>) = nullptr;

  int csv_place = 0;  // from 1; 0 is none
  Column column;      // without a name if it has none
  bool is_summarized = false;
  std::optional<Sum> sum;   // the total has the column's name
  std::string_view metric;  // the job's ad has the figure under this name, with "Usage" appended
  bool only_node_knows = false;  // so it is null in a record made from HTCondor's figures

  // Leaves the field as it is for null, or for a value of another type.
  void setIfValid(Record& record, const Json& value) const;
};
[[nodiscard]] std::span<const Field> recordFields();

// The fields in which this member is set, such as &Field::sum.
[[nodiscard]] std::vector<Field> fieldsWhere(auto Field::*mark) {
  std::vector<Field> fields;
  for (const Field& field : recordFields()) {
    if (field.*mark) fields.push_back(field);
  }
  return fields;
}

// A column whose figure is worked out from several fields.
struct DerivedColumn {
  Column column;
  Record::Figure (*of)(const Record&);
  Record::Figure Summary::*in_summary;
};
[[nodiscard]] std::span<const DerivedColumn> derivedColumns();

// The fields that a record gets when it is listed. ListedRecord has their values.
inline constexpr std::string_view kCursorPath = "cursor";
inline constexpr std::string_view kSalvagedPath = "salvaged";
inline constexpr std::string_view kMeasuredByPath = "measured_by";
inline constexpr std::string_view kParallelPath = "job.parallel";
inline constexpr std::string_view kStartsPath = "job.starts";
inline constexpr std::string_view kQueueStatePath = "job.state";
inline constexpr std::string_view kHoldReasonPath = "job.hold_reason";

// The columns of `history --csv`.
[[nodiscard]] std::vector<std::string_view> csvPaths();

}  // namespace runslot
