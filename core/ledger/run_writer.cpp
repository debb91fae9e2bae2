#include "core/ledger/run_writer.h"

#include "core/usage/delivery.h"

namespace runslot {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 30> kRunColumns{{
    {"id", "id"},
    {"uid", "uid"},
    {"scheduler", "job/scheduler"},
    {"job_id", "job/id"},
    {"owner", "job/owner"},
    {"slot", "job/slot"},
    {"status", "status"},
    {"exit_code", "exit_code"},
    {"started", "started"},
    {"wall_seconds", "wall_seconds"},
    {"suspended_seconds", "suspended_seconds"},
    {"cpus", "grant/cpus"},
    {"cpu_seconds", "cpu/seconds"},
    {"setup_seconds", "cpu/setup_seconds"},
    {"efficiency", "cpu/efficiency"},
    {"memory_peak_bytes", "memory/peak_bytes"},
    {"oom_kills", "memory/oom_kills"},
    {"verdict", "verdict"},
    {"host", "host"},
    {"kind", "kind"},
    {"job_group", "job/group"},
    {"self_test", "job/self_test"},
    {"memory_anon_bytes", "memory/peak_anon_bytes"},
    {"memory_requested_bytes", "memory/requested_bytes"},
    {"memory_verdict", "memory/verdict"},
    {"placement", "grant/placement"},
    {"memory_needed_bytes", "memory/needed_bytes"},
    {"cause", "cause"},
    {"score_name", "score/name"},
    {"score_hours", "score/hours"},
}};

std::string rowInsertion(std::string_view schema) {
  std::string names = "seq, run, at, gpus, gpu_busy_seconds, joules";
  std::string marks = "?, ?, ?, ?, ?, ?";
  for (const auto& column : kRunColumns) {
    names += fmt::format(", {}", column.first);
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

bool RunWriter::addRow(const Json& key, const Json& record, const Json& seq) {
  const Json& ended = lookup(record, "ended");
  std::vector<Json> values{seq,
                           key,
                           ended.is_null() ? lookup(record, "recorded") : ended,
                           lookup(record, "gpus").size(),
                           gpuBusySecondsOf(record),
                           joulesOf(record)};
  for (const auto& column : kRunColumns) values.push_back(lookup(record, column.second));
  row_.bind(values).step();
  return db_.changedRows() > 0;
}

bool RunWriter::add(const Json& key, const Json& record, const Json& seq) {
  if (!addRow(key, record, seq)) return false;
  record_.bind({seq, dump(record)}).step();
  return true;
}

}  // namespace runslot
