#pragma once

#include "core/ledger/sqlite.h"
#include "core/model/listed_record.h"

namespace runslot {

// Inserts runs' rows and records into the tables of a schema, "main" or "temp".
class RunWriter {
 public:
  RunWriter(Database& db, std::string_view schema);

  // False if a run with this key is there already. A null `seq` is the next one.
  bool addRow(std::string_view key, const ListedRecord& record, const Json& seq = {});
  // The same, with the whole record too.
  bool add(std::string_view key, const ListedRecord& record, const Json& seq = {});

 private:
  Database& db_;
  Statement row_;
  Statement record_;
};

}  // namespace runslot
