#include "core/ledger/sqlite.h"

#include <sqlite3.h>

#include "core/base/library.h"

namespace runslot {
namespace {

constinit SharedLibrary libsqlite("libsqlite3.so.0");
RUNSLOT_IMPORT(libsqlite, sqlite3_bind_double);
RUNSLOT_IMPORT(libsqlite, sqlite3_bind_int);
RUNSLOT_IMPORT(libsqlite, sqlite3_bind_int64);
RUNSLOT_IMPORT(libsqlite, sqlite3_bind_null);
RUNSLOT_IMPORT(libsqlite, sqlite3_bind_text64);
RUNSLOT_IMPORT(libsqlite, sqlite3_busy_timeout);
RUNSLOT_IMPORT(libsqlite, sqlite3_changes);
RUNSLOT_IMPORT(libsqlite, sqlite3_close_v2);
RUNSLOT_IMPORT(libsqlite, sqlite3_column_bytes);
RUNSLOT_IMPORT(libsqlite, sqlite3_column_double);
RUNSLOT_IMPORT(libsqlite, sqlite3_column_int64);
RUNSLOT_IMPORT(libsqlite, sqlite3_column_text);
RUNSLOT_IMPORT(libsqlite, sqlite3_column_type);
RUNSLOT_IMPORT(libsqlite, sqlite3_column_value);
RUNSLOT_IMPORT(libsqlite, sqlite3_db_config);
RUNSLOT_IMPORT(libsqlite, sqlite3_db_filename);
RUNSLOT_IMPORT(libsqlite, sqlite3_db_handle);
RUNSLOT_IMPORT(libsqlite, sqlite3_errmsg);
RUNSLOT_IMPORT(libsqlite, sqlite3_exec);
RUNSLOT_IMPORT(libsqlite, sqlite3_finalize);
RUNSLOT_IMPORT(libsqlite, sqlite3_open_v2);
RUNSLOT_IMPORT(libsqlite, sqlite3_prepare_v2);
RUNSLOT_IMPORT(libsqlite, sqlite3_reset);
RUNSLOT_IMPORT(libsqlite, sqlite3_step);
RUNSLOT_IMPORT(libsqlite, sqlite3_value_bytes);
RUNSLOT_IMPORT(libsqlite, sqlite3_value_double);
RUNSLOT_IMPORT(libsqlite, sqlite3_value_text);
RUNSLOT_IMPORT(libsqlite, sqlite3_value_type);

void checkSqlite(sqlite3* db, int result) {
  if (result == SQLITE_OK) return;
  const bool corrupt = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
  const char* file = sqlite3_db_filename(db, "main");
  throw SqliteError(
      fmt::format("cannot use the ledger {}: {}", file != nullptr ? file : "", sqlite3_errmsg(db)),
      result == SQLITE_BUSY ? "close the program that holds it"
      : corrupt             ? kRepairLedger
                            : "check its disk and its folder",
      corrupt);
}

int bindValue(sqlite3_stmt* statement, int index, const Json& value) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_TRANSIENT,
                               SQLITE_UTF8);
  }
  if (value.is_number_float()) return sqlite3_bind_double(statement, index, value);
  if (value.is_number()) return sqlite3_bind_int64(statement, index, value);
  if (value.is_boolean()) return sqlite3_bind_int(statement, index, value == true ? 1 : 0);
  return sqlite3_bind_null(statement, index);
}

}  // namespace

Statement::Statement(sqlite3* db, const std::string& sql) : statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* raw = nullptr;
  checkSqlite(db, sqlite3_prepare_v2(db, sql.c_str(), -1, &raw, nullptr));
  statement_.reset(raw);
}

Statement& Statement::bind(const std::vector<Json>& values) {
  sqlite3_reset(statement_.get());
  for (int index = 1; const Json& value : values) {
    checkSqlite(sqlite3_db_handle(statement_.get()), bindValue(statement_.get(), index++, value));
  }
  return *this;
}

bool Statement::step() {
  const int result = sqlite3_step(statement_.get());
  if (result != SQLITE_ROW && result != SQLITE_DONE) {
    checkSqlite(sqlite3_db_handle(statement_.get()), result);
  }
  return result == SQLITE_ROW;
}

Json Statement::column(int index) const {
  sqlite3_stmt* statement = statement_.get();
  switch (sqlite3_column_type(statement, index)) {
    case SQLITE_NULL: return nullptr;
    case SQLITE_INTEGER: return sqlite3_column_int64(statement, index);
    case SQLITE_FLOAT: return sqlite3_column_double(statement, index);
    default:
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, index));
      return std::string(text, static_cast<std::size_t>(sqlite3_column_bytes(statement, index)));
  }
}

std::optional<double> Statement::number(int index) const {
  auto* value = sqlite3_column_value(statement_.get(), index);
  if (sqlite3_value_type(value) == SQLITE_NULL) return std::nullopt;
  return sqlite3_value_double(value);
}

std::optional<std::string_view> Statement::text(int index) const {
  auto* value = sqlite3_column_value(statement_.get(), index);
  const auto* text = reinterpret_cast<const char*>(sqlite3_value_text(value));
  if (text == nullptr) return std::nullopt;
  return std::string_view(text, static_cast<std::size_t>(sqlite3_value_bytes(value)));
}

Database::Database(const std::string& name, int flags, const char* vfs)
    : db_(nullptr, sqlite3_close_v2) {
  sqlite3* raw = nullptr;
  const int result = sqlite3_open_v2(name.c_str(), &raw, flags | SQLITE_OPEN_NOMUTEX, vfs);
  db_.reset(raw);
  checkSqlite(raw, result);
  // Every process closes it soon after opening it; a checkpoint each time would triple the syncs.
  sqlite3_db_config(raw, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

Database::Database(const Path& file, Nanos patience)
    : Database(file.native(), SQLITE_OPEN_READWRITE, nullptr) {
  sqlite3_busy_timeout(db_.get(), static_cast<int>(patience / 1ms));
}

Database Database::untouched(const Path& file) {
  const Path real = canonical(file);
  std::string uri = "file:";
  for (const char c : real.native()) uri += fmt::format("%{:02x}", static_cast<unsigned char>(c));
  // SQLite would make a log that is missing. An immutable file has none.
  if (!present(real.native() + "-wal")) uri += "?immutable=1";
  Database db(uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, "unix-none");
  // The log's index then stays in memory. Hundreds may be open, so each has a small cache.
  db.script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = 16");
  return db;
}

void Database::script(const std::string& sql) {
  checkSqlite(db_.get(), sqlite3_exec(db_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

Json Database::run(const std::string& sql, const std::vector<Json>& values) {
  Statement statement = prepare(sql);
  return statement.bind(values).step() ? statement.column(0) : Json();
}

int Database::changedRows() const { return sqlite3_changes(db_.get()); }

}  // namespace runslot
