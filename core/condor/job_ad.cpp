#include "core/condor/job_ad.h"

#include "core/condor/identity.h"
#include "core/condor/packed_record.h"
#include "core/usage/diagnosis.h"
#include "core/usage/figure.h"

namespace runslot {
namespace {

using Attribute = JobAttribute;

// By HTCondor's JobStatus.
constexpr std::array<std::string_view, 8> kQueueStates{"",          "idle", "running", "removed",
                                                       "completed", "held", "running", "suspended"};
constexpr int kHeldStatus = 5;
constexpr int kHeldForMemory = 34;

// HTCondor's CPU figures lack the last few seconds, so they cannot judge a shorter run.
constexpr double kShortestJudgedRun = 60;

Figure firstNumber(const JobAd& ad, Attribute one, Attribute other) {
  return ad.number(one) ? ad.number(one) : ad.number(other);
}

Record::Count toCount(const Figure& figure, double unit = 1) {
  return figure && isPlausible(*figure * unit) ? Record::Count(*figure * unit) : std::nullopt;
}

Record::Text asTime(const Figure& since_epoch) {
  constexpr double year_2200 = 7258118400;
  return since_epoch > 0.0 && since_epoch < year_2200
             ? Record::Text(rfc3339(fromSeconds(*since_epoch)))
             : std::nullopt;
}

std::string_view queueStateOf(const JobAd& ad) {
  const std::size_t status = toCount(ad.number(Attribute::status)).value_or(0);
  return status < kQueueStates.size() ? kQueueStates[status] : "";
}

bool isOnANode(const JobAd& ad) {
  return queueStateOf(ad) == "running" || queueStateOf(ad) == "suspended";
}

bool ranOnce(const JobAd& ad) { return ad.number(Attribute::starts).value_or(1) <= 1; }

// Our attributes stay in the ad when the job runs again on a node without runslot.
bool oursAreOfLatestRun(const JobAd& ad) {
  return ranOnce(ad) || (ad.number(Attribute::started) &&
                         ad.number(Attribute::our_time) >= ad.number(Attribute::started));
}

bool wasHeldForMemory(const JobAd& ad) {
  const bool held =
      queueStateOf(ad) == "held" ||
      (queueStateOf(ad) == "removed" && ad.number(Attribute::last_status) == kHeldStatus);
  return held && firstNumber(ad, Attribute::hold_code, Attribute::last_hold_code) == kHeldForMemory;
}

// What HTCondor itself knows of the run.
Record condorsRecord(const JobAd& ad, Nanos now_since_epoch) {
  const Figure started = ad.number(Attribute::started);
  Record record{
      .kind = ad.isTrue(Attribute::docker) ? Kind::container : Kind::plain,
      .status = isOnANode(ad) || queueStateOf(ad) == "idle" ? Status::running : Status::failed,
      .started = asTime(started),
      .recorded = asTime(ad.number(Attribute::status_since)).value_or(rfc3339(now_since_epoch))};
  record.grant.cpus = firstNumber(ad, Attribute::cpus, Attribute::requested_cpus);
  record.memory.requested_bytes =
      toCount(firstNumber(ad, Attribute::memory_mib, Attribute::requested_memory_mib), 1 << 20);
  if (!started && !(ad.number(Attribute::starts) > 0.0)) return record;

  if (isOnANode(ad)) {
    record.recorded = rfc3339(now_since_epoch);
    if (started) record.wall_seconds = std::max(toSeconds(now_since_epoch) - *started, 0.0);
  } else {
    record.status = Status::finished;
    record.wall_seconds = ad.number(Attribute::last_wall);
    if (!record.wall_seconds && ranOnce(ad)) record.wall_seconds = ad.number(Attribute::wall);
    if (started && record.wall_seconds) record.ended = asTime(*started + *record.wall_seconds);
  }
  if (queueStateOf(ad) == "completed") {
    if (const auto code = ad.number(Attribute::exit_code); code && code < 256.0)
      record.exit_code = static_cast<int>(*code);
    if (const auto signal = ad.number(Attribute::exit_signal); signal > 0.0 && signal < 128.0)
      record.exit_code = 128 + static_cast<int>(*signal);
  }
  if (ranOnce(ad))
    record.suspended_seconds = std::min(ad.number(Attribute::suspended), record.wall_seconds);
  record.cpu.user_seconds = ad.number(Attribute::user_cpu);
  record.cpu.system_seconds = ad.number(Attribute::system_cpu);
  if (record.cpu.user_seconds && record.cpu.system_seconds)
    record.cpu.seconds = *record.cpu.user_seconds + *record.cpu.system_seconds;
  record.cpu.average = rounded(quotient(record.cpu.seconds, record.activeSeconds()));
  // It is the highest of a few samples, and so no ground for a verdict.
  record.memory.peak_bytes = toCount(ad.number(Attribute::resident_kib), 1024);
  if (wasHeldForMemory(ad)) {
    record.memory.oom_kills = 1;
    record.memory.verdict = MemoryVerdict::oom;
  }
  return record;
}

// Release 0.1.0 sends these few figures, and no record.
void takeSingleFigures(const JobAd& ad, Record& record) {
  record.cpu = {.seconds = ad.number(Attribute::our_cpu),
                .user_seconds = ad.number(Attribute::our_user_cpu),
                .system_seconds = ad.number(Attribute::our_system_cpu),
                .average = ad.number(Attribute::our_average),
                .peak = ad.number(Attribute::our_peak)};
  record.suspended_seconds = ad.number(Attribute::our_suspended);
  record.memory.peak_bytes = toCount(ad.number(Attribute::our_memory_peak));
  // HTCondor's wall time includes the transfers.
  if (const auto active = quotient(record.cpu.seconds, record.cpu.average);
      active && isPlausible(*active))
    record.wall_seconds = rounded(*active + record.suspended_seconds.value_or(0), 1e6);
}

void takeNames(const JobAd& ad, Record& record) {
  Record::Names& job = record.job;
  job = {.scheduler = "htcondor",
         .owner = ad.text(Attribute::owner),
         .global_id = ad.text(Attribute::global_id)};
  if (ad.number(Attribute::cluster) && ad.number(Attribute::proc))
    job.id =
        fmt::format("{:.0f}.{:.0f}", *ad.number(Attribute::cluster), *ad.number(Attribute::proc));
  job.group = groupIn(ad.text(Attribute::accounting_group).value_or(""), job.owner.value_or(""));
  const std::string place =
      ad.text(Attribute::host).value_or(ad.text(Attribute::last_host).value_or(""));
  record.host = place.substr(place.rfind('@') + 1);
  if (place.find('@') != std::string::npos) job.slot = place.substr(0, place.find('@'));
}

}  // namespace

void JobAd::takeLine(std::string_view line) {
  static constexpr auto names = namesOf(JobAttribute{});
  const std::string_view name = trim(takeUntil(line, '='));
  const auto* const found = std::find_if(names.begin(), names.end(), [&](std::string_view known) {
    return known.size() == name.size() && sameWord(known, name);
  });
  if (found == names.end()) return;
  values_.at(static_cast<std::size_t>(found - names.begin())) = trim(line);
  empty_ = false;
}

std::optional<double> JobAd::number(JobAttribute name) const {
  const auto figure = parseNumber<double>(value(name));
  return figure && isPlausible(*figure) ? figure : std::nullopt;
}

// In this syntax a backslash is an ordinary character, unless a quote follows it.
std::optional<std::string> JobAd::text(JobAttribute name) const {
  const std::string_view quoted = value(name);
  if (quoted.size() < 2 || !quoted.starts_with('"') || !quoted.ends_with('"')) return std::nullopt;
  std::string plain;
  for (const char c : quoted.substr(1, quoted.size() - 2)) {
    if (c == '"' && !plain.ends_with('\\')) return std::nullopt;  // an expression
    if (c == '"') plain.pop_back();
    plain += c;
  }
  return plain;
}

bool JobAd::isTrue(JobAttribute name) const { return sameWord(value(name), "true"); }

Json recordOfAd(const JobAd& ad, Nanos now_since_epoch) {
  const bool current = oursAreOfLatestRun(ad);
  const auto sent = unpackRecord(current ? ad.text(Attribute::our_record).value_or("") : "");
  // If the last figures never came, as from a node that crashed, HTCondor's know more of the end.
  const bool whole = sent && (sent->ended || isOnANode(ad));
  const bool partly = !sent && current && ad.number(Attribute::our_cpu);
  Record record = whole ? *sent : condorsRecord(ad, now_since_epoch);
  if (whole) {
    if (record.ended) record.status = Status::finished;
  } else {
    if (partly) takeSingleFigures(ad, record);
    record.cpu.efficiency = rounded(quotient(record.cpu.average, record.grant.cpus));
    if (partly || record.activeSeconds() >= kShortestJudgedRun) diagnose(record);
  }
  record.advice = adviceIn(record);
  takeNames(ad, record);

  Json json = record;
  if (!whole) {
    for (const char* field : {"run", "id", "uid"}) json[field] = nullptr;
    for (Json& granted : json["grant"]) granted = nullptr;
    json["grant"]["cpus"] = record.grant.cpus;
  }
  if (record.host.empty()) json["host"] = nullptr;
  json["measured_by"] = whole || partly ? "runslot" : "htcondor";
  json["job"]["starts"] = toCount(ad.number(Attribute::starts));
  json["job"]["state"] = queueStateOf(ad).empty() ? Json() : Json(queueStateOf(ad));
  return json;
}

}  // namespace runslot
