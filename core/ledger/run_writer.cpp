#include "core/ledger/run_writer.h"

#include "core/ledger/format.h"

namespace runslot {
namespace {

std::string rowInsertion(std::string_view schema) {
  std::string names = "seq, run, at";
  std::string marks = "?, ?, ?";
  for (const Column& column : runColumns()) {
    names += fmt::format(", {}", column.name);
    marks += ", ?";
  }
  return fmt::format("INSERT OR IGNORE INTO {}.runs ({}) VALUES ({})", schema, names, marks);
}

}  // namespace

RunWriter::RunWriter(Database& db, std::string_view schema)
    : db_(db),
      row_(db.prepare(rowInsertion(schema))),
      record_(db.prepare(fmt::format("INSERT OR REPLACE INTO {}.records (seq, json) VALUES "
                                     "(coalesce(?, last_insert_rowid()), ?)",
                                     schema))) {}

bool RunWriter::addRow(std::string_view key, const ListedRecord& record, const Json& seq) {
  std::vector<Json> values{seq, key, record.ended.value_or(record.recorded)};
  // From the JSON, so that a field that the record's source does not have is NULL.
  for (const Field& field : recordFields()) {
    if (!field.column.name.empty()) values.push_back(valueAt(record.json(), field.path));
  }
  for (const DerivedColumn& derived : derivedColumns()) values.emplace_back(derived.of(record));
  row_.bind(values).step();
  return db_.changedRows() > 0;
}

bool RunWriter::add(std::string_view key, const ListedRecord& record, const Json& seq) {
  if (!addRow(key, record, seq)) return false;
  record_.bind({seq, dump(record.json())}).step();
  return true;
}

}  // namespace runslot
