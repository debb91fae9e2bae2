#include "core/ledger/format.h"

namespace runslot {
namespace {

// The JSON has a table of its own, so that totals over a million runs read narrow rows.
constexpr std::array<std::string_view, 4> kLedgerSteps{R"(
CREATE TABLE runs (seq INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL UNIQUE,
  at TEXT NOT NULL, id TEXT, uid INTEGER, scheduler TEXT, job_id TEXT, owner TEXT, slot TEXT,
  status TEXT, exit_code INTEGER, started TEXT, wall_seconds REAL, suspended_seconds REAL,
  cpus REAL, cpu_seconds REAL, setup_seconds REAL, efficiency REAL, memory_peak_bytes INTEGER,
  oom_kills INTEGER, verdict TEXT);
CREATE INDEX runs_by_time ON runs (at);
CREATE INDEX runs_by_id ON runs (id);
CREATE INDEX runs_by_job ON runs (job_id) WHERE job_id IS NOT NULL;
CREATE TABLE records (seq INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE events (key TEXT PRIMARY KEY, kind TEXT NOT NULL, at TEXT NOT NULL, json TEXT NOT NULL)
  WITHOUT ROWID;
CREATE TABLE totals (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE TABLE ledger AS SELECT lower(hex(randomblob(4))) AS identity;
)",
                                                       R"(
ALTER TABLE runs ADD host TEXT;
ALTER TABLE runs ADD kind TEXT;
ALTER TABLE runs ADD job_group TEXT;
ALTER TABLE runs ADD self_test INTEGER;
ALTER TABLE runs ADD memory_anon_bytes INTEGER;
ALTER TABLE runs ADD memory_requested_bytes INTEGER;
ALTER TABLE runs ADD memory_verdict TEXT;
)",
                                                       "ALTER TABLE runs ADD placement TEXT", R"(
ALTER TABLE runs ADD memory_needed_bytes INTEGER;
ALTER TABLE runs ADD cause TEXT;
ALTER TABLE runs ADD score_name TEXT;
ALTER TABLE runs ADD score_hours REAL;
ALTER TABLE runs ADD gpus INTEGER;
ALTER TABLE runs ADD gpu_busy_seconds REAL;
ALTER TABLE runs ADD joules REAL;
)"};

}  // namespace

std::span<const std::string_view> ledgerSteps() { return kLedgerSteps; }

std::string runsTableOf(Database& db) {
  std::string missing;
  for (std::size_t step = db.run("PRAGMA user_version"); step < kLedgerSteps.size(); ++step) {
    for (const auto line : split(kLedgerSteps.at(step), '\n')) {
      if (line.starts_with("ALTER TABLE runs ADD "))
        missing += fmt::format(", NULL AS {}", split(line, ' ').at(4));
    }
  }
  return missing.empty() ? "main.runs" : fmt::format("(SELECT *{} FROM main.runs)", missing);
}

void migrate(Database& db, std::span<const std::string_view> steps) {
  const auto version = [&] { return db.run("PRAGMA user_version").get<std::size_t>(); };
  if (version() >= steps.size()) return;
  // With a write-ahead log, no reader holds up a writer.
  db.script("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE");
  try {
    for (std::size_t next = version(); next < steps.size(); ++next) {
      db.script(fmt::format("{};PRAGMA user_version = {}", steps[next], next + 1));
    }
  } catch (const SqliteError&) {
    db.script("ROLLBACK");
    throw;
  }
  db.script("COMMIT");
}

}  // namespace runslot
