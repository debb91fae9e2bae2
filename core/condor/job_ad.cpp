#include "core/condor/job_ad.h"

#include "core/condor/classad.h"
#include "core/condor/identity.h"
#include "core/condor/packed_record.h"
#include "core/condor/ranks.h"
#include "core/usage/diagnosis.h"
#include "core/usage/figure.h"

namespace runslot {
namespace {

using Attribute = JobAttribute;

// By HTCondor's JobStatus.
constexpr std::array<std::optional<QueueState>, 8> kQueueStates{
    std::nullopt,          QueueState::idle, QueueState::running, QueueState::removed,
    QueueState::completed, QueueState::held, QueueState::running, QueueState::suspended};
constexpr int kHeldForResources = 34;
constexpr int kHeldForDisk = 104;  // its subcode; that for memory is 102, or 0 in older versions
constexpr std::size_t kLongestName = 256;
// HTCondor also counts a container's set-up, so its CPU time may exceed ours by this much.
constexpr double kSetUpSeconds = 0.5;

// No node has more CPUs, and the clocks that time a run disagree by no more seconds.
constexpr double kMostCpusOfNode = 4096;
constexpr double kClockSlack = 60;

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

std::optional<QueueState> queueStateOf(const JobAd& ad) {
  return queueStateNumbered(ad.number(Attribute::status));
}

// The epoch history gets the ad as a run ends, while its status is still that of a running job.
bool isOnANode(const JobAd& ad) {
  return !ad.number(Attribute::epoch_written) &&
         (queueStateOf(ad) == QueueState::running || queueStateOf(ad) == QueueState::suspended);
}

// A CPU time that may lack some ranks would make a busy job look idle.
void setAverageCpus(const JobAd& ad, Record& record) {
  const Figure of_all_ranks = isParallel(ad) ? std::nullopt : record.cpu.seconds;
  record.cpu.average = rounded(quotient(of_all_ranks, record.activeSeconds()));
  record.cpu.efficiency = rounded(quotient(record.cpu.average, record.grant.cpus));
}

Figure condorsCpuSeconds(const JobAd& ad) {
  const Figure user = ad.number(Attribute::user_cpu);
  const Figure system = ad.number(Attribute::system_cpu);
  return user && system ? Figure(*user + *system) : std::nullopt;
}

bool ranOnce(const JobAd& ad) { return ad.number(Attribute::starts).value_or(1) <= 1; }

// Our attributes stay in the ad when the job runs again on a node without runslot.
bool oursAreOfLatestRun(const JobAd& ad) {
  return ranOnce(ad) || (ad.number(Attribute::started) &&
                         ad.number(Attribute::our_time) >= ad.number(Attribute::started));
}

struct Hold {
  Figure code, subcode;
  std::string reason;

  [[nodiscard]] bool isForMemory() const { return isHoldForMemory(code, subcode); }
};

std::optional<Hold> holdIn(const JobAd& ad, Attribute code, Attribute subcode, Attribute reason) {
  if (!ad.number(code)) return std::nullopt;
  return Hold{ad.number(code), ad.number(subcode),
              ad.text(reason).value_or("no reason is given").substr(0, 2 * kLongestName)};
}

// A release or a removal moves the hold to these attributes.
std::optional<Hold> earlierHoldIn(const JobAd& ad) {
  return holdIn(ad, Attribute::last_hold_code, Attribute::last_hold_subcode,
                Attribute::last_hold_reason);
}

// The hold in which the job's latest run ended.
std::optional<Hold> holdIn(const JobAd& ad) {
  const bool removed_when_held =
      queueStateOf(ad) == QueueState::removed &&
      queueStateNumbered(ad.number(Attribute::last_status)) == QueueState::held;
  if (queueStateOf(ad) != QueueState::held && !removed_when_held) return std::nullopt;
  const auto hold =
      holdIn(ad, Attribute::hold_code, Attribute::hold_subcode, Attribute::hold_reason);
  return hold || !removed_when_held ? hold : earlierHoldIn(ad);
}

// The starter reports such a hold before it reads our last figures, and HTCondor's own peak is that
// of a sample from before. But a job that was held for memory had all that it was given.
void takeHoldForMemory(Record& record) {
  Record::Memory& memory = record.memory;
  if (memory.verdict == MemoryVerdict::oom) return;
  memory = {.peak_bytes = std::max(memory.peak_bytes, memory.requested_bytes),
            .limit_bytes = memory.limit_bytes,
            .oom_kills = std::max(memory.oom_kills, Record::Count(1)),
            .requested_bytes = memory.requested_bytes,
            .verdict = MemoryVerdict::oom};
  record.cause = Cause::memory;
  record.advice = {};
  record.advice = adviceIn(record);
}

// The ad keeps the code or the signal of an earlier run that ended the other way.
std::optional<int> exitCodeIn(const JobAd& ad) {
  if (ad.isTrue(Attribute::exited_by_signal)) {
    const Figure signal = ad.number(Attribute::exit_signal);
    return signal > 0.0 && signal < 128.0 ? std::optional(128 + static_cast<int>(*signal))
                                          : std::nullopt;
  }
  const Figure code = ad.number(Attribute::exit_code);
  return code && code < 256.0 ? std::optional(static_cast<int>(*code)) : std::nullopt;
}

// What HTCondor itself knows of the run.
Record condorsRecord(const JobAd& ad, Nanos now_since_epoch) {
  const Figure started = ad.number(Attribute::started);
  Record record{
      .kind = ad.isTrue(Attribute::docker) ? Kind::container : Kind::plain,
      .status =
          isOnANode(ad) || queueStateOf(ad) == QueueState::idle ? Status::running : Status::failed,
      .started = asTime(started),
      .recorded = asTime(ad.number(Attribute::status_since)).value_or(rfc3339(now_since_epoch))};
  record.grant.cpus = firstNumber(ad, Attribute::cpus, Attribute::requested_cpus);
  if (isParallel(ad)) {
    record.grant.requested_cpus = record.grant.cpus;
    record.grant.cpus = product(record.grant.cpus, ad.number(Attribute::hosts).value_or(1));
  }
  record.memory.requested_bytes =
      toCount(firstNumber(ad, Attribute::memory_mib, Attribute::requested_memory_mib), 1 << 20);
  if (!started && !(ad.number(Attribute::starts) > 0.0)) return record;

  if (isOnANode(ad)) {
    record.recorded = rfc3339(now_since_epoch);
    if (started) record.wall_seconds = std::max(toSeconds(now_since_epoch) - *started, 0.0);
  } else {
    record.status = Status::finished;
    record.wall_seconds = ad.number(Attribute::last_wall);
    if (const Figure written = ad.number(Attribute::epoch_written); written && started)
      record.wall_seconds = std::max(*written - *started, 0.0);
    if (!record.wall_seconds && ranOnce(ad)) record.wall_seconds = ad.number(Attribute::wall);
    if (started && record.wall_seconds) record.ended = asTime(*started + *record.wall_seconds);
  }
  if (queueStateOf(ad) == QueueState::completed) record.exit_code = exitCodeIn(ad);
  if (ranOnce(ad))
    record.suspended_seconds = std::min(ad.number(Attribute::suspended), record.wall_seconds);
  // HTCondor's figure is the highest of a few samples, and so no ground for a verdict.
  record.memory.peak_bytes = toCount(ad.number(Attribute::resident_kib), 1024);
  return record;
}

// A submitter can give a job any of our attributes, and they stay where no node replaces them. A
// job may use more CPUs than its slot has, so the bound is what the largest node could give.
bool isPossible(const JobAd& ad, const Figure& cpu_seconds) {
  if (isOnANode(ad) || !(cpu_seconds > kMostCpusOfNode * kClockSlack)) return true;
  const Figure wall = condorsRecord(ad, {}).wall_seconds;
  const double hosts = isParallel(ad) ? ad.number(Attribute::hosts).value_or(1) : 1;
  return !wall || !(cpu_seconds > kMostCpusOfNode * hosts * (*wall + kClockSlack));
}

// The one place that says which CPU time of a run is true. HTCondor's lacks the last seconds. Ours
// is exact, but if the last handover failed it is an earlier one. Neither can be too high, so it is
// the higher. docs/htcondor.md has the same as a ClassAd expression. True if it is ours.
bool takeCpuTime(const JobAd& ad, const Record::Cpu& ours, Record& record) {
  const Figure condors = condorsCpuSeconds(ad);
  const double set_up = ad.number(Attribute::our_final) == 0.0 ? 0 : kSetUpSeconds;
  const bool is_ours = ours.seconds && !(condors > *ours.seconds + set_up);
  const Figure seconds = is_ours ? ours.seconds : condors;
  if ((record.started || record.status == Status::finished) && seconds != record.cpu.seconds) {
    record.cpu.seconds = seconds;
    record.cpu.user_seconds = is_ours ? ours.user_seconds : ad.number(Attribute::user_cpu);
    record.cpu.system_seconds = is_ours ? ours.system_seconds : ad.number(Attribute::system_cpu);
    setAverageCpus(ad, record);
  }
  return is_ours;
}

// Release 0.1.0 sends these few figures, and no record.
Record::Cpu singleCpuFigures(const JobAd& ad) {
  return {.seconds = ad.number(Attribute::our_cpu),
          .user_seconds = ad.number(Attribute::our_user_cpu),
          .system_seconds = ad.number(Attribute::our_system_cpu),
          .average = ad.number(Attribute::our_average),
          .peak = ad.number(Attribute::our_peak)};
}

// A parallel job's record is that of its first rank alone, so the sum over its ranks goes first.
// No node has written the sum of any other job, or one that is less than the first rank's own time.
Record::Cpu ourCpuTime(const JobAd& ad, const Record::Cpu& sent) {
  const Figure user = ad.number(Attribute::ranks_user_cpu);
  const Figure system = ad.number(Attribute::ranks_system_cpu);
  if (!isParallel(ad) || !user || !system) return sent;
  const Record::Cpu sum{rounded(*user + *system, 1e6), user, system};
  return sum.seconds >= sent.seconds && isPossible(ad, sum.seconds) ? sum : sent;
}

void takeSingleFigures(const JobAd& ad, Record& record) {
  record.cpu = singleCpuFigures(ad);
  record.cpu.efficiency = rounded(quotient(record.cpu.average, record.grant.cpus));
  record.suspended_seconds = ad.number(Attribute::our_suspended);
  record.memory.peak_bytes = toCount(ad.number(Attribute::our_memory_peak));
  // HTCondor's wall time includes the transfers.
  if (const auto active = quotient(record.cpu.seconds, record.cpu.average);
      active && isPlausible(*active))
    record.wall_seconds = rounded(*active + record.suspended_seconds.value_or(0), 1e6);
}

// The runs before the latest that have no ad of their own, taken together. `known` has the others.
std::optional<ListedRecord> remainingRuns(const JobAd& ad, const std::vector<const JobAd*>& known,
                                          const Record& latest) {
  Record record{.kind = latest.kind,
                .job = latest.job,
                .status = Status::finished,
                .recorded = latest.recorded};
  record.job.slot.reset();
  double wall =
      ad.number(Attribute::wall).value_or(0) - ad.number(Attribute::last_wall).value_or(0);
  double user = ad.number(Attribute::all_user_cpu).value_or(0);
  double system = ad.number(Attribute::all_system_cpu).value_or(0);
  for (const JobAd* run : known) {
    if (run != &ad) wall -= condorsRecord(*run, {}).wall_seconds.value_or(0);
    user -= run->number(Attribute::user_cpu).value_or(0);
    system -= run->number(Attribute::system_cpu).value_or(0);
  }
  if (wall <= 0 && user <= 0 && system <= 0) return std::nullopt;
  record.wall_seconds = std::max(wall, 0.0);
  record.cpu = {std::max(user, 0.0) + std::max(system, 0.0), std::max(user, 0.0),
                std::max(system, 0.0)};
  record.grant.cpus = condorsRecord(ad, {}).grant.cpus;
  setAverageCpus(ad, record);
  if (const Figure first = ad.number(Attribute::first_started)) {
    record.started = asTime(first);
    record.ended = asTime(*first + *record.wall_seconds);
  }
  // The ad does not say how much memory they had, nor which of several ran into the hold.
  const auto hold = known.size() == 1 ? earlierHoldIn(ad) : std::nullopt;
  if (hold && hold->isForMemory()) takeHoldForMemory(record);
  return ListedRecord(std::move(record),
                      {.measured_by = MeasuredBy::htcondor,
                       .parallel = isParallel(ad),
                       .state = queueStateOf(ad),
                       .hold_reason = hold ? Record::Text(hold->reason) : std::nullopt});
}

void takeNames(const JobAd& ad, Record& record) {
  Record::Names& job = record.job;
  const auto name = [&](Attribute attribute) -> Record::Text {
    const auto text = ad.text(attribute);
    return text ? text->substr(0, kLongestName) : text;
  };
  job = {.scheduler = "htcondor",
         .owner = name(Attribute::owner),
         .global_id = name(Attribute::global_id)};
  if (ad.number(Attribute::cluster) && ad.number(Attribute::proc))
    job.id =
        fmt::format("{:.0f}.{:.0f}", *ad.number(Attribute::cluster), *ad.number(Attribute::proc));
  job.batch = clusterOf(job.id);
  job.image = ad.text(Attribute::docker_image) ? name(Attribute::docker_image)
                                               : name(Attribute::container_image);
  job.group = groupIn(name(Attribute::accounting_group).value_or(""),
                      {name(Attribute::group_user).value_or(""), job.owner.value_or("")});
  const std::string place = name(Attribute::host).value_or(name(Attribute::last_host).value_or(""));
  record.host = place.substr(place.rfind('@') + 1);
  if (place.find('@') != std::string::npos) job.slot = place.substr(0, place.find('@'));
}

// The ad of an earlier run has neither the job's present `state`, nor the hold that ended it.
ListedRecord runInAd(const JobAd& ad, std::optional<QueueState> state,
                     const std::optional<Hold>& hold, Nanos now_since_epoch) {
  const bool current = oursAreOfLatestRun(ad);
  auto sent = unpackRecord(current ? ad.text(Attribute::our_record).value_or("") : "");
  if (sent && !isPossible(ad, sent->cpu.seconds)) sent.reset();
  // If the last figures never came, as from a node that crashed, HTCondor's know more of the end.
  const bool whole = sent && (sent->ended || isOnANode(ad)) && !isParallel(ad);
  Record record = whole ? *sent : condorsRecord(ad, now_since_epoch);
  if (whole && record.ended) record.status = Status::finished;
  const bool has_single = current && isPossible(ad, ad.number(Attribute::our_cpu));
  const Record::Cpu sent_cpu = sent ? sent->cpu : has_single ? singleCpuFigures(ad) : Record::Cpu{};
  const bool is_ours = takeCpuTime(ad, ourCpuTime(ad, sent_cpu), record);
  const bool partly = is_ours && !sent && !isParallel(ad);
  if (partly) takeSingleFigures(ad, record);
  if (hold && hold->isForMemory()) takeHoldForMemory(record);
  if (!whole && !isParallel(ad) && (partly || record.activeSeconds() >= kShortestJudgedRun))
    diagnose(record);
  if (isParallel(ad)) record.advice = {record.grant.requested_cpus, record.memory.requested_bytes};
  record.advice = adviceIn(record);
  // The node's score holds for all of the run, whenever we last heard of it.
  if (!whole && sent && sent->score.per_cpu && !isParallel(ad)) {
    record.score = sent->score;
    record.score.hours = quotient(
        product(product(sent->score.per_cpu, record.grant.cpus), record.activeSeconds()), 3600);
  }
  takeNames(ad, record);

  return {std::move(record),
          {.measured_by = whole || partly ? MeasuredBy::runslot : MeasuredBy::htcondor,
           .has_nodes_record = whole,
           .parallel = isParallel(ad),
           .starts = toCount(ad.number(Attribute::starts)),
           .state = state,
           .hold_reason = hold ? Record::Text(hold->reason) : std::nullopt}};
}

}  // namespace

bool isHoldForMemory(const Figure& code, const Figure& subcode) {
  return code == kHeldForResources && subcode != kHeldForDisk;
}

std::optional<QueueState> queueStateNumbered(const Figure& job_status) {
  const std::size_t status = toCount(job_status).value_or(0);
  return status < kQueueStates.size() ? kQueueStates[status] : std::nullopt;
}

bool isParallel(const JobAd& ad) { return ad.number(Attribute::universe) == kParallelUniverse; }

ListedRecord recordOfAd(const JobAd& ad, Nanos now_since_epoch) {
  return runInAd(ad, queueStateOf(ad), holdIn(ad), now_since_epoch);
}

std::vector<ListedRecord> runsOfJob(const JobAd& ad, const std::vector<JobAd>& epochs,
                                    Nanos now_since_epoch) {
  std::vector<ListedRecord> runs;
  runs.push_back(recordOfAd(ad, now_since_epoch));
  if (ranOnce(ad)) return runs;
  // A run can have several ads, of which the last one counts.
  std::map<double, const JobAd*, std::greater<>> by_run;
  for (const JobAd& epoch : epochs) {
    const Figure number = epoch.number(Attribute::starts);
    if (!number || number >= ad.number(Attribute::starts)) continue;
    const JobAd*& kept = by_run[*number];
    if (kept == nullptr ||
        epoch.number(Attribute::epoch_written) > kept->number(Attribute::epoch_written))
      kept = &epoch;
  }
  std::vector<const JobAd*> known{&ad};
  for (const auto& run : by_run) {
    const JobAd& next = *known.back();
    const bool was_held =
        next.number(Attribute::holds) > run.second->number(Attribute::holds).value_or(0);
    known.push_back(run.second);
    runs.push_back(runInAd(*run.second, queueStateOf(ad),
                           was_held ? earlierHoldIn(next) : std::nullopt, now_since_epoch));
  }
  if (static_cast<double>(known.size()) < ad.number(Attribute::starts)) {
    if (auto rest = remainingRuns(ad, known, runs[0])) runs.push_back(std::move(*rest));
  }
  return runs;
}

}  // namespace runslot
