#include "core/model/fields.h"

#include <cmath>

namespace runslot {

// These are kept in lists, or may be absent as a whole, so each counts as one field in the table.
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Device, name, address, numa_node, near);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::GpuUse, name, busy_seconds, idle_seconds, peak_memory_bytes,
                               joules, verdict, recent_busy);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Counter, count, coverage);
RUNSLOT_JSON_DEFINE_WITH_NULLS(Record::Steps, step_seconds, cores);

namespace {

// The type of a member, less any std::optional around it.
template <typename T>
struct Known {
  using Type = T;
};
template <typename T>
struct Known<std::optional<T>> {
  using Type = T;
};

template <typename T>
constexpr void addNumberAccess(Field& field, auto member) {
  using Member = decltype(member);
  field.column.type = std::is_integral_v<T> ? ColumnType::integer : ColumnType::real;
  field.get_number = [](const Record& record) { return Record::Figure(Member{}(record)); };
  field.set_number = [](Record& record, Record::Figure number) {
    Member{}(record) = {};
    if (number)
      Member{}(record) = static_cast<T>(std::is_integral_v<T> ? std::round(*number) : *number);
  };
}

template <typename T>
constexpr void addTextAccess(Field& field, auto member) {
  using Member = decltype(member);
  field.set_text = [](Record& record, std::optional<std::string_view> text) {
    auto& value = Member{}(record);
    if constexpr (NamedEnum<T>) {
      value = {};
      if (const auto named = text ? fromName<T>(*text) : std::nullopt) value = *named;
    } else if (text) {
      value = *text;
    } else {
      value = {};
    }
  };
}

// A line of the table, as it is written.
class Row {
 public:
  template <typename Member>
  constexpr Row(std::string_view path, Member member) : field_{path} {
    using T = typename Known<std::remove_cvref_t<decltype(member(std::declval<Record&>()))>>::Type;
    field_.get = [](const Record& record) { return Json(Member{}(record)); };
    field_.set = [](Record& record, const Json& value) { value.get_to(Member{}(record)); };
    if constexpr (std::is_arithmetic_v<T>) addNumberAccess<T>(field_, member);
    if constexpr (NamedEnum<T> || std::is_same_v<T, std::string>) addTextAccess<T>(field_, member);
  }

  // Sites read the CSV by position, so a new field takes the next place.
  constexpr Row& csv(int place) {
    field_.csv_place = place;
    return *this;
  }
  // A released format never changes, so a new column takes the next one.
  constexpr Row& column(std::string_view name, std::size_t since_format) {
    field_.column = {name, since_format, field_.column.type};
    return *this;
  }
  constexpr Row& summarized() {
    field_.is_summarized = true;
    return *this;
  }
  constexpr Row& summed(Sum sum) {
    field_.sum = sum;
    return summarized();
  }
  constexpr Row& metric(std::string_view name) {
    field_.metric = name;
    return *this;
  }
  constexpr Row& onlyNodeKnows() {
    field_.only_node_knows = true;
    return *this;
  }

  constexpr operator Field() const { return field_; }  // NOLINT(*-explicit-*)

 private:
  Field field_;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define RUNSLOT_FIELD(member) \
  Row(                        \
      #member, [](auto& record) -> auto& { return record.member; })

// clang-format off
constexpr auto kFields = std::to_array<Field>({
    RUNSLOT_FIELD(schema),
    RUNSLOT_FIELD(run).csv(1).onlyNodeKnows(),
    RUNSLOT_FIELD(id).csv(2).column("id", 1).onlyNodeKnows(),
    RUNSLOT_FIELD(host).csv(3).column("host", 2),
    RUNSLOT_FIELD(uid).csv(4).column("uid", 1).onlyNodeKnows(),
    RUNSLOT_FIELD(kind).csv(43).column("kind", 2),

    RUNSLOT_FIELD(job.scheduler).csv(5).column("scheduler", 1),
    RUNSLOT_FIELD(job.id).csv(6).column("job_id", 1).summarized(),
    RUNSLOT_FIELD(job.owner).csv(7).column("owner", 1),
    RUNSLOT_FIELD(job.slot).csv(8).column("slot", 1),
    RUNSLOT_FIELD(job.delivered).csv(9),
    RUNSLOT_FIELD(job.global_id).csv(44),
    RUNSLOT_FIELD(job.group).csv(45).column("job_group", 2).summarized(),
    RUNSLOT_FIELD(job.self_test).csv(46).column("self_test", 2).summarized(),
    RUNSLOT_FIELD(job.name).csv(71).column("name", 5),
    RUNSLOT_FIELD(job.image).csv(72).column("image", 5),
    RUNSLOT_FIELD(job.batch).csv(73).column("batch", 5).summarized(),

    RUNSLOT_FIELD(status).csv(10).column("status", 1),
    RUNSLOT_FIELD(exit_code).csv(11).column("exit_code", 1),
    RUNSLOT_FIELD(started).csv(12).column("started", 1),
    RUNSLOT_FIELD(ended).csv(13),
    RUNSLOT_FIELD(recorded),
    RUNSLOT_FIELD(window).csv(41),

    RUNSLOT_FIELD(cpu.seconds).csv(24).column("cpu_seconds", 1).summed(Sum::over_time)
        .metric("RunslotCpuSeconds"),
    RUNSLOT_FIELD(cpu.user_seconds).csv(25).metric("RunslotUserCpuSeconds"),
    RUNSLOT_FIELD(cpu.system_seconds).csv(26).metric("RunslotSysCpuSeconds"),
    RUNSLOT_FIELD(cpu.setup_seconds).csv(27).column("setup_seconds", 1),
    RUNSLOT_FIELD(cpu.average).csv(28).metric("RunslotAverageCpus"),
    RUNSLOT_FIELD(cpu.peak).csv(29).metric("RunslotPeakCpus"),
    RUNSLOT_FIELD(cpu.efficiency).csv(30).column("efficiency", 1),
    RUNSLOT_FIELD(cpu.throttled_seconds).csv(31),
    RUNSLOT_FIELD(cpu.waiting_seconds).csv(32),
    RUNSLOT_FIELD(cpu.instructions_per_cycle).csv(33),
    RUNSLOT_FIELD(cpu.foreign_seconds).csv(52),
    RUNSLOT_FIELD(cpu.foreign_delay_seconds).csv(53),
    RUNSLOT_FIELD(cpu.demand).csv(55),
    RUNSLOT_FIELD(cpu.borrowed_seconds).csv(56),

    RUNSLOT_FIELD(wall_seconds).csv(14).column("wall_seconds", 1).summed(Sum::over_time),
    RUNSLOT_FIELD(suspended_seconds).csv(15).column("suspended_seconds", 1).summarized()
        .metric("RunslotSuspendedSeconds"),

    RUNSLOT_FIELD(grant.mode).csv(16).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.cpus).csv(17).column("cpus", 1).summarized(),
    RUNSLOT_FIELD(grant.requested_cpus).csv(54),
    RUNSLOT_FIELD(grant.weight).csv(18).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.shares).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.placement).csv(19).column("placement", 3).summarized().onlyNodeKnows(),
    RUNSLOT_FIELD(grant.cpuset).csv(20).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.held_by).csv(70).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.capped).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.perf).csv(21).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.fallback).csv(22).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.promoted).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.shared_seconds).csv(23).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.devices).onlyNodeKnows(),
    RUNSLOT_FIELD(grant.devices_note).onlyNodeKnows(),

    RUNSLOT_FIELD(memory.peak_bytes).csv(34).column("memory_peak_bytes", 1).summarized()
        .metric("RunslotMemoryPeakBytes"),
    RUNSLOT_FIELD(memory.peak_anon_bytes).csv(35).column("memory_anon_bytes", 2),
    RUNSLOT_FIELD(memory.limit_bytes).csv(36),
    RUNSLOT_FIELD(memory.oom_kills).csv(37).column("oom_kills", 1).summed(Sum::at_end),
    RUNSLOT_FIELD(memory.requested_bytes).csv(47).column("memory_requested_bytes", 2).summarized(),
    RUNSLOT_FIELD(memory.efficiency).csv(48),
    RUNSLOT_FIELD(memory.verdict).csv(49).column("memory_verdict", 2),
    RUNSLOT_FIELD(memory.needed_bytes).csv(59).column("memory_needed_bytes", 4).summarized(),
    RUNSLOT_FIELD(memory.peak_swap_bytes).csv(60),
    RUNSLOT_FIELD(memory.need_unknown),
    RUNSLOT_FIELD(memory.sized_by),
    RUNSLOT_FIELD(memory.waiting_seconds).csv(58),

    RUNSLOT_FIELD(io.read_bytes).csv(38),
    RUNSLOT_FIELD(io.write_bytes).csv(39),
    RUNSLOT_FIELD(io.waiting_seconds).csv(57),

    RUNSLOT_FIELD(counters),
    RUNSLOT_FIELD(timeline),
    RUNSLOT_FIELD(verdict).csv(40).column("verdict", 1),
    RUNSLOT_FIELD(cause).csv(61).column("cause", 4).summarized(),
    RUNSLOT_FIELD(advice.cpus).csv(62).metric("RunslotAdvisedCpus"),
    RUNSLOT_FIELD(advice.memory_bytes).csv(63),

    RUNSLOT_FIELD(score.name).csv(64).column("score_name", 4).summarized(),
    RUNSLOT_FIELD(score.per_cpu).csv(65),
    RUNSLOT_FIELD(score.hours).csv(66).column("score_hours", 4).summed(Sum::over_time)
        .metric("RunslotScoreHours"),
    RUNSLOT_FIELD(gpus).csv(69),
    RUNSLOT_FIELD(energy.joules).csv(67).metric("RunslotJoules"),
    RUNSLOT_FIELD(energy.source).csv(68),
});
// clang-format on

constexpr std::array<DerivedColumn, 3> kDerivedColumns{{
    {{"gpus", 4, ColumnType::integer},
     [](const Record& record) { return Record::Figure(record.gpus.size()); },
     &Summary::gpus},
    {{"gpu_busy_seconds", 4, ColumnType::real},
     [](const Record& record) { return record.gpuBusySeconds(); },
     &Summary::gpu_busy_seconds},
    {{"joules", 4, ColumnType::real},
     [](const Record& record) { return record.joules(); },
     &Summary::joules},
}};

}  // namespace

void Field::setIfValid(Record& record, const Json& value) const {
  try {
    if (!value.is_null()) set(record, value);
  } catch (const Json::type_error&) {  // one odd record must not hold up a ledger or a listing
  }
}

std::span<const Field> recordFields() { return kFields; }

std::span<const DerivedColumn> derivedColumns() { return kDerivedColumns; }

std::vector<std::string_view> csvPaths() {
  std::map<int, std::string_view> by_place{
      {42, kCursorPath}, {50, kMeasuredByPath}, {51, kStartsPath}};
  for (const Field& field : kFields) {
    if (field.csv_place > 0) by_place[field.csv_place] = field.path;
  }
  std::vector<std::string_view> paths;
  paths.reserve(by_place.size());
  for (const auto& column : by_place) paths.push_back(column.second);
  return paths;
}

void to_json(Json& out, const Record& from) {
  for (const Field& field : kFields) placeAt(out, field.path) = field.get(from);
}

void from_json(const Json& in, Record& to) {
  for (const Field& field : kFields) {
    if (const Json& value = valueAt(in, field.path); !value.is_null()) field.set(to, value);
  }
}

void to_json(Json& out, const Record::Granted& from) {
  out = valueAt(Record{.grant = from}, RUNSLOT_PATH(grant));
}

void to_json(Json& out, const Record::Advice& from) {
  out = valueAt(Record{.advice = from}, RUNSLOT_PATH(advice));
}

}  // namespace runslot
