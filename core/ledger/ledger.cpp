#include "core/ledger/ledger.h"

#include "core/base/files.h"
#include "core/ledger/format.h"
#include "core/ledger/run_writer.h"

namespace runslot {
namespace {

// Sums over the ledger's whole life, which pruning does not lower.
using Sums = std::map<std::string, double>;

void addRun(Database& db, const ListedRecord& record, Sums& sums) {
  if (!RunWriter(db, "main").add(record.run, record)) return;
  const double active = record.activeSeconds().value_or(0);
  const double cpu_seconds = record.cpu.seconds.value_or(0);
  const double granted = record.grant.cpus.value_or(0) * active;
  sums[fmt::format("runs:{}", nameOf(record.status))] += 1;
  sums["cpu_seconds"] += cpu_seconds;
  sums["granted_cpu_seconds"] += granted;
  if (granted > 0) sums["granted_runs_cpu_seconds"] += cpu_seconds;
  sums["wall_seconds"] += record.wall_seconds.value_or(0);
  sums["suspended_seconds"] += record.suspended_seconds.value_or(0);
  sums["throttled_seconds"] += record.cpu.throttled_seconds.value_or(0);
  sums["delivered_score_seconds"] += 3600 * record.score.hours.value_or(0);
  if (active > 0 && !record.score.hours) sums["runs_without_score"] += 1;
  sums["gpu_seconds"] += static_cast<double>(record.gpus.size()) * active;
  if (!record.gpuBusySeconds())
    sums["unmeasured_gpu_seconds"] += static_cast<double>(record.gpus.size()) * active;
  sums["gpu_busy_seconds"] += record.gpuBusySeconds().value_or(0);
  sums["joules"] += record.joules().value_or(0);
  sums["oom_kills"] += static_cast<double>(record.memory.oom_kills.value_or(0));
  if (record.grant.fallback || record.grant.promoted) sums["overflows"] += 1;
}

void addEvent(Database& db, const Entry& entry, Sums& sums) {
  db.run("INSERT OR IGNORE INTO events (key, kind, at, json) VALUES (?, ?, ?, ?)",
         {entry.key, entry.kind, entry.body.value("recorded", ""), dump(entry.body)});
  if (db.changedRows() == 0) return;
  if (entry.kind == EntryKind::refusal) {
    sums[fmt::format("refused:{}", entry.body.value("reason", ""))] += 1;
  } else {
    sums["windows"] += 1;
    sums["window_seconds"] += lookupAs<double>(entry.body, "seconds").value_or(0);
  }
}

void addDelivery(Database& db, const Json& body) {
  db.run(
      "UPDATE records SET json = json_set(json, '$.' || ?, json(?)) "
      "WHERE seq = (SELECT seq FROM runs WHERE run = ?)",
      {RUNSLOT_PATH(job.delivered), dump(lookup(body, "delivered")), lookup(body, "run")});
}

// The time from which the age of records is counted. It follows the wall clock forwards, but at no
// more than twice the pace of the boot clock, so that a wrong date cannot empty the ledger.
Nanos steadyTime(Database& db, const Moment& time) {
  const auto stored = [&](const char* name) {
    const Json value = db.run("SELECT value FROM totals WHERE name = ?", {name});
    return value.is_number() ? std::optional(Nanos(value.get<std::int64_t>())) : std::nullopt;
  };
  Nanos steady = time.since_epoch;
  if (const auto last = stored("clock:steady"), then = stored("clock:uptime"); last && then) {
    const Nanos passed = time.uptime >= *then ? time.uptime - *then : time.uptime;  // or a reboot
    steady = std::clamp(steady, *last, *last + 2 * passed);
  } else if (const Json newest = db.run("SELECT strftime('%s', max(at)) + 1 FROM runs");
             newest.is_number()) {
    steady = std::min<Nanos>(steady, newest.get<std::int64_t>() * 1s);
  }
  db.run("INSERT OR REPLACE INTO totals VALUES ('clock:steady', ?), ('clock:uptime', ?)",
         {steady, time.uptime});
  return std::min(steady, time.since_epoch);
}

// Prunes a little with each write, so that no job's exit pays for a shorter retention.
void prune(Database& db, const std::string& oldest) {
  if (db.run("SELECT 1 FROM runs WHERE at < ? LIMIT 1", {oldest}).is_null()) return;
  for (const char* table : {"records", "runs"}) {
    db.run(fmt::format("DELETE FROM {} WHERE seq IN (SELECT seq FROM runs WHERE at < ? ORDER BY "
                       "at, seq LIMIT 100)",
                       table),
           {oldest});
  }
  db.run("DELETE FROM events WHERE at < ?", {oldest});
}

// The first process to open the ledger reads the whole log, so it is kept short.
void foldLog(Database& db) {
  const Json file = db.run("SELECT file FROM pragma_database_list");
  std::error_code missing;
  const auto size = std::filesystem::file_size(file.get<std::string>() + "-wal", missing);
  if (missing || size < 512 << 10) return;
  db.script("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
}

}  // namespace

RUNSLOT_JSON_DEFINE(Entry, kind, key, body);

Database openLedger(const Path& file, Nanos patience) {
  requireTrusted(file, "the ledger");
  if (!present(file)) {
    makeFolder(file.parent_path(), 0755);
    const UniqueFd made = openFile(file, O_WRONLY | O_CREAT);  // SQLite would let everyone read it
  }
  Database db(file, patience);
  migrate(db, ledgerSteps());
  return db;
}

Database emptyLedger() {
  Database db("", {});
  migrate(db, ledgerSteps());
  return db;
}

void writeEntries(Database& db, const std::vector<Entry>& entries, Nanos retention,
                  const Moment& time) {
  db.script("PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  const Nanos oldest = steadyTime(db, time) - retention;
  Sums sums;
  for (const Entry& entry : entries) {
    switch (entry.kind) {
      case EntryKind::run: addRun(db, ListedRecord::stored(entry.body), sums); break;
      case EntryKind::delivery: addDelivery(db, entry.body); break;
      default: addEvent(db, entry, sums);
    }
  }
  Statement add = db.prepare(
      "INSERT INTO totals (name, value) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = "
      "value + ?2");
  for (const auto& [name, value] : sums) {
    if (value > 0) add.bind({name, value}).step();
  }
  if (retention > Nanos{} && oldest > Nanos{}) prune(db, rfc3339(oldest));
  db.script("COMMIT");
  foldLog(db);
}

}  // namespace runslot
