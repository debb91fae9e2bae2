#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/json.h"

struct sqlite3;
struct sqlite3_stmt;

namespace runslot {

inline constexpr const char* kRepairLedger = "run `runslot doctor` as root, which repairs it";

struct SqliteError : Error {
  SqliteError(const std::string& problem, const std::string& remedy, bool is_corrupt)
      : Error(problem, remedy), corrupt(is_corrupt) {}
  bool corrupt;
};

// Values are bound, never spliced in, and pass as JSON scalars.
class Statement {
 public:
  Statement(sqlite3* db, const std::string& sql);

  // Rewinds it, too.
  Statement& bind(const std::vector<Json>& values);
  // False when there are no more rows.
  bool step();
  [[nodiscard]] Json column(int index) const;
  // Quicker, for millions of rows. NULL is nothing, and the text lasts until the next step.
  [[nodiscard]] std::optional<double> number(int index) const;
  [[nodiscard]] std::optional<std::string_view> text(int index) const;

 private:
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

class Database {
 public:
  // An empty name gives a temporary database.
  Database(const Path& file, Nanos patience);
  // For reading, with no lock taken and no file made beside it. Nobody may be writing to it.
  [[nodiscard]] static Database untouched(const Path& file);

  void script(const std::string& sql);
  [[nodiscard]] Statement prepare(const std::string& sql) { return {db_.get(), sql}; }
  // Runs one statement, and gives the first value that it returns, or null.
  Json run(const std::string& sql, const std::vector<Json>& values = {});
  [[nodiscard]] int changedRows() const;

 private:
  Database(const std::string& name, int flags, const char* vfs);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> db_;
};

}  // namespace runslot
