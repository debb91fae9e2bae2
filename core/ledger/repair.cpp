#include "core/ledger/repair.h"

#include <sys/stat.h>

#include "core/base/files.h"
#include "core/base/random.h"
#include "core/ledger/format.h"
#include "core/ledger/ledger.h"
#include "core/ledger/run_writer.h"

namespace runslot {
namespace {

constexpr Nanos kReadersPatience = 2s;
constexpr int kRunsCheckedAtOnce = 500;

// False if the step has met damage. Any other error is thrown.
bool readsSoundly(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const SqliteError& error) {
    if (!error.corrupt) throw;
    return false;
  }
}

// Copies a damaged ledger to an empty one. Each run is in two tables, so it survives the loss of
// any one page.
class Salvage {
 public:
  Salvage(Database& from, Database& to) : from_(from), to_(to), writer_(to, "main") {}

  void copy() {
    const std::int64_t first =
        seqFrom({"SELECT min(seq) FROM runs", "SELECT min(seq) FROM records"});
    // No later run may take a sequence number that an export has already passed.
    const std::int64_t last =
        seqFrom({"SELECT max(seq) FROM sqlite_sequence", "SELECT max(seq) FROM runs",
                 "SELECT max(seq) FROM records"});
    to_.run("INSERT INTO sqlite_sequence VALUES ('runs', ?)", {last});
    forEachRow("SELECT seq, json FROM records", first, last,
               [&](const Statement& row) { takeRecord(row); });
    std::string columns = "seq, run, at";
    for (const Column& column : runColumns()) columns += fmt::format(", {}", column.name);
    forEachRow(fmt::format("SELECT {} FROM {}", columns, runsTableOf(from_)), first, last,
               [&](const Statement& row) { takeRow(row); });
    copyFromBothEnds("events", {"key", "kind", "at", "json"});
    copyFromBothEnds("totals", {"name", "value"});
    // A ledger with the same identity must continue this sum, or the metrics would fall.
    to_.run("INSERT OR IGNORE INTO totals SELECT 'cpu_seconds', total(cpu_seconds) FROM runs");
    readsSoundly([&] {
      to_.run("UPDATE ledger SET identity = coalesce(?, identity)",
              {from_.run("SELECT identity FROM ledger")});
    });
  }

 private:
  // The first answer that can be read.
  std::int64_t seqFrom(std::initializer_list<const char*> queries) {
    for (const char* query : queries) {
      if (Json seq; readsSoundly([&] { seq = from_.run(query); }) && seq.is_number_integer())
        return seq;
    }
    return 0;
  }

  // After a damaged page it tries each next number, until one lies on a sound page.
  void forEachRow(const std::string& select, std::int64_t next, std::int64_t last,
                  const std::function<void(const Statement&)>& take) {
    Statement rows = from_.prepare(select + " WHERE seq >= ? ORDER BY seq");
    const auto read_on = [&] {
      for (rows.bind({next}); rows.step();) {
        next = std::max(next, rows.column(0).get<std::int64_t>() + 1);
        take(rows);
      }
    };
    while (!readsSoundly(read_on) && next < last) ++next;
  }

  void takeRecord(const Statement& row) {
    Json json = Json::parse(row.text(1).value_or(""), nullptr, false);
    if (!json.is_object()) return;
    const ListedRecord record = ListedRecord::stored(std::move(json));
    writer_.add(record.run, record, row.column(0));
  }

  // Rebuilds a lost record from the figures that have a column.
  void takeRow(const Statement& row) {
    const Json seq = row.column(0);
    if (!to_.run("SELECT 1 FROM runs WHERE seq = ?", {seq}).is_null()) return;
    Record record;
    int column = 1;
    record.run = row.text(column++).value_or("");
    record.recorded = row.text(column++).value_or("");
    record.ended = record.recorded;
    for (const Field& field : recordFields()) {
      if (field.column.name.empty()) continue;
      if (field.column.type == ColumnType::text) {
        field.set_text(record, row.text(column++));
      } else {
        field.set_number(record, row.number(column++));
      }
    }
    record.grant.weight = 100;  // the schema needs one, and this is the kernel's default
    Json json = record;
    json[kSalvagedPath] = true;
    writer_.add(record.run, ListedRecord::stored(std::move(json)), seq);
    for (const DerivedColumn& derived : derivedColumns()) {
      to_.run(fmt::format("UPDATE runs SET {} = ? WHERE seq = ?", derived.column.name),
              {row.column(column++), seq});
    }
  }

  void copyFromBothEnds(const char* table, const Strings& columns) {
    Statement insert = to_.prepare(fmt::format("INSERT OR IGNORE INTO {} VALUES ({})", table,
                                               fmt::join(Strings(columns.size(), "?"), ", ")));
    for (const char* direction : {"ASC", "DESC"}) {
      readsSoundly([&] {
        Statement rows = from_.prepare(fmt::format("SELECT {} FROM {} ORDER BY 1 {}",
                                                   fmt::join(columns, ", "), table, direction));
        while (rows.step()) {
          std::vector<Json> values;
          while (values.size() < columns.size())
            values.push_back(rows.column(static_cast<int>(values.size())));
          insert.bind(values).step();
        }
      });
    }
    if (columns.back() == "json")
      to_.run(fmt::format("DELETE FROM {} WHERE NOT json_valid(json)", table));
  }

  Database& from_;
  Database& to_;
  RunWriter writer_;
};

void removeWithLog(const Path& file) {
  for (const char* suffix : {"-wal", "-shm", ""}) removeFile(file.native() + suffix);
}

Path copyOfLedger(const Path& file) {
  return file.parent_path() / fmt::format(".{}.saved", file.filename());
}

void saveInto(const Path& saved, const Path& file) {
  Database from(file, kReadersPatience);
  Database to = openLedger(saved, {});
  // Without a log, the copy is written once, and is one file.
  to.script("PRAGMA journal_mode = DELETE; BEGIN");
  readsSoundly([&] {
    if (from.run("PRAGMA user_version") > 0) Salvage(from, to).copy();
  });
  to.script("COMMIT; PRAGMA journal_mode = WAL");
  // A group that could read the old ledger can read the new one.
  const FileOptions access = optionsOf(file, Keep::synced);
  if (::chown(saved.c_str(), access.owner, access.group) != 0 ||
      ::chmod(saved.c_str(), access.mode) != 0)
    throwErrno("set the owner and mode of", saved);
}

}  // namespace

// SQLite does not look into a value, so it misses damage at the end of a long one.
bool isDamaged(const Path& file) {
  bool sound = true;
  const auto check = [&] {
    Database db(file, kReadersPatience);
    sound = db.run("PRAGMA quick_check(1)") == "ok" &&
            (db.run("PRAGMA user_version") == 0 ||
             db.run("SELECT 1 FROM records WHERE NOT json_valid(json) UNION ALL "
                    "SELECT 1 FROM events WHERE NOT json_valid(json)")
                 .is_null());
  };
  return present(file) && !(readsSoundly(check) && sound);
}

std::int64_t checkRunsAfter(const Path& file, std::int64_t seq) {
  // A new ledger has its runs in its log, which SQLite checks by itself.
  if (!present(file) || file_size(file) <= 4096) return 0;
  Database db(file, kReadersPatience);
  if (db.run("PRAGMA user_version") == 0) return 0;
  Statement rows = db.prepare(
      "SELECT seq, json_valid(json) FROM runs JOIN records USING (seq) WHERE seq > ? ORDER BY seq "
      "LIMIT ?");
  int count = 0;
  for (rows.bind({seq, kRunsCheckedAtOnce}); rows.step(); ++count) {
    if (rows.column(1) != 1)
      throw SqliteError(fmt::format("the ledger {} has a corrupt record", file), kRepairLedger,
                        true);
    seq = rows.column(0);
  }
  return count < kRunsCheckedAtOnce ? 0 : seq;
}

void requireRoomForCopy(const Path& file) {
  const Path copy = copyOfLedger(file);
  removeWithLog(copy);
  std::error_code no_log;
  const std::uintmax_t log = std::filesystem::file_size(file.native() + "-wal", no_log);
  // An earlier format grows as it is copied.
  const std::uintmax_t bytes = (file_size(file) + (no_log ? 0 : log)) * 5 / 4 + (1 << 20);
  // Only a real allocation meets a user's quota.
  const UniqueFd trial = openFile(copy, O_WRONLY | O_CREAT | O_EXCL);
  removeFile(copy);
  if (const int error = ::posix_fallocate(trial.get(), 0, static_cast<off_t>(bytes)))
    throw SystemError("make a copy of the corrupt ledger", file, error);
}

Path salvageLedger(const Path& file) {
  const Path saved = copyOfLedger(file);
  try {
    saveInto(saved, file);
  } catch (const std::exception&) {
    removeWithLog(saved);
    throw;
  }
  Path aside = setAside(file);
  if (::rename(saved.c_str(), file.c_str()) != 0) throwErrno("replace", file);
  removeWithLog(saved);
  // Opening the ledger creates its log, which a reader who is not root could not do.
  Database(file, kReadersPatience).run("PRAGMA user_version");
  return aside;
}

Path setAside(const Path& file) {
  Path aside =
      fmt::format("{}.corrupt-{}-{}", file, rfc3339(now().since_epoch).substr(0, 10), randomHex(8));
  // Rename the log first. If it were left behind, SQLite would replay it into the new ledger.
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (::rename(fmt::format("{}{}", file, suffix).c_str(),
                 fmt::format("{}{}", aside, suffix).c_str()) != 0 &&
        errno != ENOENT) {
      throwErrno("set aside", file);
    }
  }
  return aside;
}

Strings ledgersSetAside(const Path& file) {
  Strings names = listFolder(file.parent_path());
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(fmt::format("{}.corrupt-", file.filename())) ||
           name.ends_with("-wal") || name.ends_with("-shm");
  });
  return names;
}

}  // namespace runslot
