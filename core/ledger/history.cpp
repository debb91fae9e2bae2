#include "core/ledger/history.h"

#include "core/ledger/format.h"
#include "core/ledger/run_writer.h"

namespace runslot {
namespace {

// Above any real one, and so last among equals.
constexpr std::int64_t kFirstWaitingSeq = std::int64_t{1} << 62;

constexpr std::string_view kStillWaiting =
    "temp.runs w WHERE NOT EXISTS (SELECT 1 FROM main.runs WHERE run = w.run)";

// A cursor of another ledger, such as one that was set aside, stands before all of this one.
std::int64_t seqInCursor(std::string_view cursor, std::string_view identity) {
  if (cursor.empty() || cursor == "0" || cursor == "start") return 0;
  std::string_view rest = cursor;
  const auto ledger = takeUntil(rest, '-');
  const auto seq = parseNumber<std::int64_t>(rest);
  if (!seq || ledger.size() != identity.size()) {
    throw Error(fmt::format("{} is not a cursor", inQuotes(cursor)),
                "give the \"cursor\" of the last record exported, or \"start\"");
  }
  return ledger == identity ? *seq : 0;
}

const char* sortingOf(SortBy sort) {
  switch (sort) {
    case SortBy::cpu: return "cpu_seconds";
    case SortBy::wall: return "wall_seconds";
    case SortBy::efficiency: return "efficiency";
    case SortBy::memory: return "memory_peak_bytes";
    case SortBy::owner: return "owner";
    case SortBy::granted: return "cpus * (wall_seconds - suspended_seconds)";
    case SortBy::wasted_cpu: return "cpus * (wall_seconds - suspended_seconds) - cpu_seconds";
    case SortBy::memory_efficiency: return "1.0 * memory_needed_bytes / memory_requested_bytes";
    case SortBy::wasted_memory:
      return "(memory_requested_bytes - memory_needed_bytes) * wall_seconds";
    case SortBy::oom: return "oom_kills";
    case SortBy::score: return "score_hours";
    case SortBy::gpu: return "gpus * (wall_seconds - suspended_seconds)";
    case SortBy::energy: return "joules";
    case SortBy::name: return "coalesce(job_id, name, id)";
    default: return "at";
  }
}

std::string groupingOf(GroupBy group) {
  // Release 0.1.0 keeps these two in the record alone.
  const auto orInRecord = [](std::string_view field, const char* otherwise) {
    return fmt::format(
        "coalesce({0}, (SELECT json_extract(json, '$.{0}') FROM main.records WHERE seq = "
        "runs.seq), {1})",
        field, otherwise);
  };
  switch (group) {
    case GroupBy::day: return "substr(at, 1, 10)";
    case GroupBy::group: return "job_group";
    // Before release 0.4.0, only a job's id had its cluster.
    case GroupBy::batch: return "coalesce(batch, substr(job_id, 1, instr(job_id, '.') - 1))";
    case GroupBy::host: return orInRecord(RUNSLOT_PATH(host), "NULL");
    case GroupBy::kind:
      return orInRecord(RUNSLOT_PATH(kind), "CASE WHEN host IS NULL THEN 'container' END");
    default: return std::string(nameOf(group));
  }
}

// SQLite's GLOB has two more special characters than our patterns.
Json globOf(const std::optional<std::string>& pattern) {
  if (!pattern) return {};
  std::string glob;
  for (const char each : storedName(pattern).value_or(""))
    glob += each == '?' || each == '[' ? std::string{'[', each, ']'} : std::string{each};
  return glob;
}

}  // namespace

Summaries::Summaries(Statement rows, GroupBy group, const std::vector<std::string_view>& details)
    : rows_(std::move(rows)), group_(group), fields_(fieldsWhere(&Field::is_summarized)) {
  for (const std::string_view path : details)
    details_.push_back(*std::ranges::find(recordFields(), path, &Field::path));
}

void Summaries::takeDetails(std::optional<std::string_view> list) {
  current_.details.reset();
  if (!list) return;
  Record& record = current_.details.emplace();
  const Json values = Json::parse(*list);
  for (std::size_t index = 0; index < details_.size(); ++index)
    details_[index].setIfValid(record, values.at(index));
}

std::string Summaries::columnsFor(GroupBy group) {
  std::string columns = fmt::format("run, at, {}", groupingOf(group));
  for (const Field& field : fieldsWhere(&Field::is_summarized))
    columns += fmt::format(", {}", field.column.name);
  for (const DerivedColumn& derived : derivedColumns())
    columns += fmt::format(", {}", derived.column.name);
  return columns;
}

bool Summaries::step() {
  if (!rows_.step()) return false;
  Summary& run = current_;
  int column = 0;
  run.record.run = rows_.text(column++).value_or("");
  run.ended = rows_.text(column++).value_or("");
  run.group = rows_.text(column++);
  for (const Field& field : fields_) {
    if (field.column.type == ColumnType::text) {
      field.set_text(run.record, rows_.text(column++));
    } else {
      field.set_number(run.record, rows_.number(column++));
    }
  }
  for (const DerivedColumn& derived : derivedColumns())
    run.*derived.in_summary = rows_.number(column++);
  if (!details_.empty()) takeDetails(rows_.text(column));
  run.measured_by_condor = run.record.run.starts_with(kMeasuredByCondor);
  run.parallel = run.record.run.starts_with(kParallelRun);
  if (run.record.job.self_test && (!run.group || group_ == GroupBy::kind))
    run.group = kSelfTestLabel;
  return true;
}

History::History(Database db, const std::vector<Entry>& waiting)
    : db_(std::move(db)),
      identity_(db_.run("SELECT identity FROM ledger")),
      stored_runs_(runsTableOf(db_)) {
  std::int64_t seq = kFirstWaitingSeq;
  for (const Entry& entry : waiting) {
    if (entry.kind != EntryKind::run) continue;
    if (!std::exchange(has_waiting_, true)) {
      db_.script(
          fmt::format("PRAGMA temp_store = MEMORY;"
                      "CREATE TEMP TABLE runs AS SELECT * FROM {} LIMIT 0;"
                      "CREATE TEMP TABLE records AS SELECT * FROM main.records LIMIT 0",
                      stored_runs_));
    }
    const ListedRecord record = ListedRecord::stored(entry.body);
    RunWriter(db_, "temp").add(record.run, record, seq++);
  }
}

Statement History::select(const std::string& columns, const Query& query, const std::string& rest) {
  Strings conditions{"1"};
  std::vector<Json> values;
  // In a condition, "@" stands for its value.
  const auto where = [&](const Json& value, std::string condition) {
    if (value.is_null()) return;
    values.push_back(value);
    for (std::size_t at = 0; (at = condition.find('@')) != std::string::npos;) {
      condition.replace(at, 1, fmt::format("?{}", values.size()));
    }
    conditions.push_back(fmt::format("({})", condition));
  };
  where(query.since, "at >= @");
  where(query.until, "at < @");
  where(query.started_before, "julianday(at) - coalesce(wall_seconds, 0) / 86400.0 < julianday(@)");
  where(query.owner, "owner = @");
  where(query.group, "job_group = @");
  where(query.job, "job_id = @ OR (job_id > @ || '.' AND job_id < @ || '/')");
  where(query.status, "status = @");
  where(query.verdict, "verdict = @");
  where(query.memory_verdict,
        "coalesce(memory_verdict, CASE WHEN oom_kills > 0 THEN 'oom' END) = @");
  where(query.cause, "cause = @");
  where(globOf(query.name), "name GLOB @");
  where(globOf(query.batch), groupingOf(GroupBy::batch) + " GLOB @");
  where(globOf(query.image), "image GLOB @");
  if (query.called.value_or("").find('*') != std::string::npos) {
    where(globOf(query.called), "name GLOB @");
  } else {
    where(storedName(query.called),
          "job_id = @ OR name = @ OR (id >= @ AND id < @ || char(1114111)) OR (run >= @ AND run < "
          "@ || 'g' AND length(@) > 12)");
  }
  if (query.after) where(seqInCursor(*query.after, identity_), "seq > @");
  const std::string source = has_waiting_ && !query.after
                                 ? fmt::format("(SELECT * FROM {} UNION ALL SELECT * FROM {})",
                                               stored_runs_, kStillWaiting)
                                 : stored_runs_;
  Statement statement = db_.prepare(fmt::format("SELECT {} FROM {} AS runs WHERE {} {}", columns,
                                                source, fmt::join(conditions, " AND "), rest));
  statement.bind(values);
  return statement;
}

void History::forEach(const Query& query, const Visit& visit, Cursors cursors) {
  const std::string column = query.after ? "seq" : sortingOf(query.sort);
  // The last so many are found from the far end, whichever way they are then listed.
  const bool falling = (query.limit || query.reverse) && !query.after;
  const bool backwards = falling && !query.reverse;
  const char* direction = falling ? " DESC" : "";
  Statement rows = select("seq", query,
                          fmt::format("ORDER BY {}{}, seq{} LIMIT {}", column, direction, direction,
                                      query.limit.value_or(-1)));

  Statement stored = db_.prepare("SELECT json FROM main.records WHERE seq = ?");
  const auto emit = [&](std::int64_t seq) {
    const bool waits = seq >= kFirstWaitingSeq;
    const Json text = waits ? db_.run("SELECT json FROM temp.records WHERE seq = ?", {seq})
                      : stored.bind({seq}).step() ? stored.column(0)
                                                  : Json();
    if (!text.is_string()) return;  // pruned meanwhile
    Json record = Json::parse(text.get_ref<const std::string&>());
    // Release 0.1.0 had only this kind, and never named it.
    record.emplace(RUNSLOT_PATH(kind), Kind::container);
    if (!waits && cursors == Cursors::given)
      placeAt(record, kCursorPath) = fmt::format("{}-{}", identity_, seq);
    visit(ListedRecord::stored(std::move(record)));
  };
  std::vector<std::int64_t> found;
  while (rows.step()) {
    if (backwards) {
      found.push_back(rows.column(0));
    } else {
      emit(rows.column(0));
    }
  }
  std::for_each(found.rbegin(), found.rend(), emit);
}

Summaries History::summaries(const Query& query, GroupBy group, Order order) {
  std::string columns = Summaries::columnsFor(group);
  if (!query.details.empty()) {
    // SQLite picks a few values out of a record much faster than we parse all of it.
    const auto from = [&](const char* schema) {
      return fmt::format("(SELECT json_extract(json, '$.{}') FROM {}.records WHERE seq = runs.seq)",
                         fmt::join(query.details, "', '$."), schema);
    };
    columns += fmt::format(", CASE WHEN scheduler = 'htcondor' THEN coalesce({}, {}) END",
                           from("main"), has_waiting_ ? from("temp") : "NULL");
  }
  return {select(columns, query, order == Order::by_key ? "ORDER BY run" : ""), group,
          query.details};
}

std::vector<Json> History::windows(const Query& query) {
  Statement rows = db_.prepare(
      "SELECT json FROM events WHERE kind = 'window' AND at >= ? AND at < ? ORDER BY at DESC LIMIT "
      "?");
  rows.bind({query.since.value_or(""), query.until.value_or("Z"), query.limit.value_or(-1)});
  std::vector<Json> records;
  while (rows.step()) records.push_back(Json::parse(rows.column(0).get<std::string>()));
  std::reverse(records.begin(), records.end());
  return records;
}

std::map<std::string, double> History::lifetimeSums() {
  Statement rows = db_.prepare("SELECT name, value FROM totals");
  std::map<std::string, double> sums;
  while (rows.step()) sums[rows.column(0)] = rows.column(1);
  return sums;
}

double History::usedCpuSeconds(const std::map<std::string, double>& running) {
  db_.script("BEGIN");  // so that no run is seen both before and after it arrives
  double seconds = lifetimeSums()["cpu_seconds"];
  if (has_waiting_)
    seconds +=
        db_.run(fmt::format("SELECT total(cpu_seconds) FROM {}", kStillWaiting)).get<double>();
  Statement ended =
      db_.prepare(fmt::format("SELECT 1 FROM main.runs WHERE run = ?1{}",
                              has_waiting_ ? " UNION SELECT 1 FROM temp.runs WHERE run = ?1" : ""));
  for (const auto& [key, so_far] : running) seconds += ended.bind({key}).step() ? 0 : so_far;
  db_.script("COMMIT");
  return seconds;
}

}  // namespace runslot
