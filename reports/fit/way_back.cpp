#include "reports/fit/way_back.h"

#include <span>

#include "core/condor/ads.h"
#include "core/condor/job_ad.h"
#include "core/condor/ranks.h"
#include "core/condor/version.h"

namespace runslot {
namespace {

using Fit = FitAttribute;

constexpr std::string_view kOurMark = "RunslotFit";
constexpr int kVanillaUniverse = 5;
// It added retry_request_memory, which changes a request without holding the job.
constexpr CondorVersion kFirstWithTransforms{25, 2, 1};
// Before it, the starter of a Docker job that is killed for memory never exits (HTCONDOR-3621).
constexpr CondorVersion kFirstToEndKilledDockerJobs{25, 11, 0};
// The startd ends it after these, by default: MachineMaxVacateTime, and then KILLING_TIMEOUT.
constexpr double kVacateSeconds = 600;
constexpr double kKillingSeconds = 30;
// Longer than any edit takes.
constexpr double kClosingSeconds = 600;

// The schedd counts a shadow as it sets a job running, and the shadow counts a start once the
// program runs. A slot may turn the first shadow away, so a first run can have the second.
constexpr std::string_view kBeforeFirstEnd =
    "(NumShadowStarts ?: 0) < 1 + (JobStatus =?= 2) + (NumJobStarts =?= 0)";
// Shadows cannot tell that, since one that reconnects to a running job counts too.
constexpr std::string_view kRanOnce = "NumJobStarts <= 1";
// Any hold that ends a run counts, since a job that dies for want of memory is often held for its
// missing output. HTCondor itself keeps a hold that a person has put on. The bound is for a job
// that is always held before it starts: once as submitted, and once for each shadow of its first
// run.
constexpr std::string_view kHeldFromRun =
    "LastJobStatus =!= 1 && NumHolds - (NumHoldsByReason.UserRequest ?: 0) <= 3";
constexpr std::string_view kExitFailed = "(ExitBySignal || ExitCode =!= (JobSuccessExitCode ?: 0))";
// How condor_submit begins OnExitRemove for max_retries.
constexpr std::string_view kMaxRetries = "NumJobCompletions > JobMaxRetries || ExitCode =?= ";

// The attributes that `fit` changes, each with the one that keeps the owner's text.
constexpr std::array<std::pair<Fit, Fit>, 5> kSavedIn{{{Fit::request, Fit::own_request},
                                                       {Fit::release, Fit::own_release},
                                                       {Fit::exit_remove, Fit::own_exit_remove},
                                                       {Fit::transforms, Fit::own_transforms},
                                                       {Fit::vacate_time, Fit::own_vacate_time}}};

// An extra run before the owner's first changes none of these.
constexpr auto kSteady = nameList(
    "ClusterId", "ProcId", "QDate", "CurrentTime", "JobStatus", "EnteredCurrentStatus",
    "JobCurrentStartDate", "JobCurrentStartExecutingDate", "HoldReason", "HoldReasonCode",
    "HoldReasonSubCode", "RequestCpus", "RequestDisk", "DiskUsage", "MemoryUsage", "ImageSize",
    "ResidentSetSize", "RemoteUserCpu", "RemoteSysCpu", "JobMaxRetries", "JobSuccessExitCode");
// These are right for an expression that judges a run as it ends, or ends it in a hold.
constexpr auto kOfTheExit = nameList("ExitCode", "ExitSignal", "ExitBySignal");
constexpr auto kOfTheSize = nameList("RequestMemory", "MemoryProvisioned");
constexpr auto kStartCounts = nameList("NumJobStarts", "NumShadowStarts", "JobRunCount");

bool isAmong(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view each) { return sameWord(each, name); });
}

bool isOurs(std::string_view expression) {
  return expression.find(kOurMark) != std::string_view::npos;
}

bool keepsItsMeaning(Fit expression, std::string_view name) {
  if (expression == Fit::requirements)
    return !isAmong(name, kStartCounts) && !sameWord(name, "NumJobCompletions");
  if (isAmong(name, kSteady)) return true;
  if (expression == Fit::request || expression == Fit::periodic_remove) return false;
  if (isAmong(name, kOfTheSize)) return true;
  if (expression == Fit::periodic_hold) return false;
  return isAmong(name, kOfTheExit) || (expression == Fit::release && isAmong(name, kStartCounts));
}

// That of condor_submit, which is nearly always the pool's.
std::optional<CondorVersion> versionIn(const FitAd& ad) {
  return parseCondorVersion(ad.text(Fit::version).value_or(""));
}

bool getsStuckWhenKilled(const FitAd& ad) {
  return ad.isDefined(Fit::docker_image) && versionIn(ad) < kFirstToEndKilledDockerJobs;
}

// A pilot's memory is that of whichever jobs it fetches, and it chooses those by its slot.
bool isPilot(const FitAd& ad) {
  const std::string program = Path(ad.text(Fit::program).value_or("")).filename();
  return ad.isDefined(Fit::routed_from) || ad.isDefined(Fit::arc_queue) ||
         ad.isDefined(Fit::glidein) || matchesPattern("*glidein*", program) ||
         matchesPattern("*pilot*", program);
}

// The owner's periodic_release, in which the first run does not count as a start.
std::string releaseWithoutFirstRun(std::string_view own, const std::string& fitted) {
  std::string text;
  const char* copied = own.data();
  for (const std::string_view name : attributesReadBy(own)) {
    if (!isAmong(name, kStartCounts)) continue;
    std::string_view before(copied, name.data());
    if (before.size() >= 3 && sameWord(before.substr(before.size() - 3), "MY."))
      before.remove_suffix(3);
    text += fmt::format("{}({} - ifThenElse({}, 1, 0))", before, name, fitted);
    copied = name.data() + name.size();
  }
  return text.append(copied, own.data() + own.size());
}

// The same for max_retries. A first run that ran out of memory was no completion.
std::string exitRemoveWithoutFirstRun(std::string_view own, const std::string& fitted) {
  if (!own.starts_with(kMaxRetries)) return std::string(own);
  return fmt::format(
      "NumJobCompletions - ifThenElse({} && (NumHoldsByReason.JobOutOfResources ?: "
      "NumVacatesByReason.JobOutOfResources) =?= undefined, 1, 0){}",
      fitted, own.substr(own.find(' ')));
}

}  // namespace

std::string_view ownText(const FitAd& ad, Fit attribute) {
  const auto* const saved = std::ranges::find(kSavedIn, attribute, &std::pair<Fit, Fit>::first);
  const bool is_changed = saved != kSavedIn.end() && isOurs(ad.written(attribute));
  return ad.written(is_changed ? saved->second : attribute);
}

std::optional<double> askedMib(const FitAd& ad) {
  return ad.number(isOurs(ad.written(Fit::request)) ? Fit::own_request_value : Fit::request_value);
}

// A job that a shadow has put on hold is not among them, since it may need its way back.
bool awaitsFirstRun(const FitAd& ad) {
  const auto state = queueStateNumbered(ad.number(Fit::status));
  const bool may_have_one_shadow = state == QueueState::idle && ad.number(Fit::job_starts) == 0.0;
  return (state == QueueState::idle || state == QueueState::held) &&
         ad.number(Fit::starts).value_or(0) < (may_have_one_shadow ? 2 : 1);
}

std::string awaitingFirstRun() {
  return fmt::format("(JobStatus == 1 && {} || JobStatus == 5 && (NumShadowStarts ?: 0) == 0)",
                     kBeforeFirstEnd);
}

bool hasTracesOfFit(const FitAd& ad) { return ad.isDefined(Fit::own_request); }

bool isFitted(const FitAd& ad) {
  return ad.number(Fit::size) && !ad.isDefined(Fit::until) && isOurs(ad.written(Fit::request)) &&
         isOurs(ad.written(Fit::release)) && isOurs(ad.written(Fit::exit_remove));
}

std::optional<std::string> objectionTo(const FitAd& ad) {
  if (ad.isDefined(Fit::wanted) && !ad.isTrue(Fit::wanted)) return "they opt out with RunslotFit";
  if (ad.number(Fit::universe) == kParallelUniverse) return "they are parallel jobs";
  if (ad.number(Fit::universe) != kVanillaUniverse)
    return "they are not of the vanilla, docker or container universe";
  if (ad.isTrue(Fit::interactive)) return "they are interactive";
  if (isPilot(ad)) return "they are pilots, whose memory is that of the jobs that they fetch";
  if (!(askedMib(ad) > 0.0) || !ad.number(Fit::cpus) ||
      (ad.isDefined(Fit::gpus) && !ad.number(Fit::gpus)))
    return "their request is not known until they are matched";
  for (const auto& [attribute, command] : {std::pair{Fit::request, "request_memory"},
                                           {Fit::requirements, "requirements"},
                                           {Fit::periodic_hold, "periodic_hold"},
                                           {Fit::release, "periodic_release"},
                                           {Fit::periodic_remove, "periodic_remove"},
                                           {Fit::exit_hold, "on_exit_hold"},
                                           {Fit::exit_remove, "on_exit_remove"}}) {
    std::string_view own = ownText(ad, attribute);
    if (attribute == Fit::exit_remove && own.starts_with(kMaxRetries))
      own.remove_prefix(kMaxRetries.size());
    for (const std::string_view name : attributesReadBy(own)) {
      if (!keepsItsMeaning(attribute, name))
        return fmt::format("their {} reads {}, which an extra run may change", command,
                           inQuotes(name));
    }
  }
  return std::nullopt;
}

std::optional<std::string> objectionOfSchedd(std::string_view setting) {
  const auto [policy, expression] = parseAdLine(setting);
  const bool removes = policy.starts_with("SYSTEM_PERIODIC_REMOVE");
  if ((!removes && !policy.starts_with("SYSTEM_PERIODIC_HOLD")) || policy.ends_with("_REASON") ||
      policy.ends_with("_SUBCODE"))
    return std::nullopt;
  for (const std::string_view name : attributesReadBy(expression)) {
    std::string_view rest(name.data() + name.size(), expression.data() + expression.size());
    rest = trim(rest);
    const bool or_equal = rest.starts_with(">=");
    const std::string_view bound =
        trim(rest.substr(std::min(rest.find_first_not_of(">="), rest.size())));
    const auto starts = parseNumber<int>(bound.substr(0, bound.find_first_not_of("0123456789")));
    const bool forbids_second = rest.starts_with('>') && starts && *starts <= (or_equal ? 2 : 1);
    if (isAmong(name, kStartCounts) ? forbids_second : removes && isAmong(name, kOfTheSize))
      return fmt::format("the schedd's {} reads {}, and could end them before a second run", policy,
                         name);
  }
  return std::nullopt;
}

double stuckSeconds(const Machines& machines, bool nodes_have_runslot) {
  if (!machines.oldestCondor() || machines.oldestCondor() >= kFirstToEndKilledDockerJobs) return 0;
  return kKillingSeconds + (nodes_have_runslot ? 0 : kVacateSeconds);
}

AdEdit fitting(const FitAd& ad, double size_mib, const std::string& note,
               std::optional<double> from) {
  AdEdit edit = resizing(size_mib, note);
  for (const auto& [attribute, saved] : kSavedIn) {
    const std::string_view own = ownText(ad, attribute);
    if (own != ad.written(saved)) edit[saved] = own.empty() ? "undefined" : own;
  }
  edit[Fit::own_request] = ownText(ad, Fit::request);
  for (const Fit of_factory : {Fit::from, Fit::until}) {
    if (ad.isDefined(of_factory)) edit[of_factory] = "undefined";
  }

  std::string fitted = "RunslotFitMemory =!= undefined";
  std::string in_first_run(kBeforeFirstEnd);
  if (from) {
    edit[Fit::from] = fmt::format("{:.0f}", *from);
    fitted = "(JobStartDate < RunslotFitFrom || JobStartDate > RunslotFitUntil) =!= true";
    // A later job may get expressions of its own from its line of the submit file. The negotiator
    // inlines attributes, after which unparse() has no value, so only `false` may count.
    in_first_run += fmt::format(
        " && {0} && RunslotFitUntil =?= undefined && "
        "(regexp(\"{1}\", unparse(PeriodicRelease)) && regexp(\"{1}\", unparse(OnExitRemove))) "
        "=!= false",
        fitted, kOurMark);
  }
  const std::string tried = fmt::format("{} && {}", kRanOnce, fitted);

  // An expression such as MemoryUsage * 2 would follow the first run down.
  const std::string asked =
      parseNumber<double>(ownText(ad, Fit::request))
          ? "RunslotFitOwnMemory"
          : fmt::format("max({{{:.0f}, RunslotFitOwnMemory}})", askedMib(ad).value_or(0));
  // A claim keeps its size for CLAIM_WORKLIFE. Asking for more than an old one has makes the schedd
  // give it back at once.
  edit[Fit::request] = fmt::format(
      "ifThenElse({}, ifThenElse((JobStatus == 1 && TARGET.DynamicSlot && TARGET.Memory >= {} && "
      "TARGET.EnteredCurrentState < {:.0f}) =?= true, TARGET.Memory + 1, RunslotFitMemory), {})",
      in_first_run, asked, ad.number(Fit::server_time).value_or(0), asked);

  const std::string_view release = ownText(ad, Fit::release);
  edit[Fit::release] = fmt::format("{} && {}", tried, kHeldFromRun);
  if (!release.empty())
    edit[Fit::release] += fmt::format(" || ({})", releaseWithoutFirstRun(release, fitted));
  const std::string_view exit_remove = ownText(ad, Fit::exit_remove);
  edit[Fit::exit_remove] = fmt::format("!({} && {})", tried, kExitFailed);
  if (!exit_remove.empty()) {
    edit[Fit::exit_remove] +=
        fmt::format(" && ({})", exitRemoveWithoutFirstRun(exit_remove, fitted));
  }

  // A node with runslot says in the slot's ad that the job is dead, and so needs no time to vacate.
  if (getsStuckWhenKilled(ad)) {
    edit[Fit::vacate_time] = fmt::format(
        "ifThenElse(TARGET.RunslotFinalUsage =?= 1 && TARGET.RunslotCauseUsage =?= \"memory\", 0, "
        "RunslotFitOwnVacateTime ?: KillSigTimeout ?: TARGET.MachineMaxVacateTime ?: {})",
        kVacateSeconds);
  }
  const auto transforms = parseAdString(ownText(ad, Fit::transforms));
  if (versionIn(ad) >= kFirstWithTransforms) {
    edit[Fit::transforms] = adLiteral(fmt::format("{} {}", kOurMark, transforms.value_or("")));
    // The lines of a transform are parted by \x1e. Subcode 102 stands for memory.
    edit[Fit::transform] = fmt::format(
        "\"REQUIREMENTS {} && VacateReasonSubCode == 102 && (VacateReasonCode == 34 || "
        "VacateReasonCode == 21)\x1eSET RequestMemory {}\"",
        tried, asked);
  }
  return edit;
}

AdEdit resizing(double size_mib, const std::string& note) {
  return {{Fit::size, fmt::format("{:.0f}", size_mib)}, {Fit::note, adLiteral(note)}};
}

AdEdit closing(const FitAd& ad) {
  return {{Fit::until,
           fmt::format("{:.0f}", ad.number(Fit::server_time).value_or(0) + kClosingSeconds)},
          {Fit::note, "undefined"}};
}

// condor_qedit cannot delete an attribute, and HTCondor reads an undefined one as missing.
AdEdit restoring(const FitAd& ad) {
  AdEdit edit{{Fit::note, "undefined"}};
  for (const auto& [attribute, saved] : kSavedIn) {
    const std::string_view own = ownText(ad, attribute);
    if (own != ad.written(attribute)) edit[attribute] = own.empty() ? "undefined" : own;
    if (ad.isDefined(saved)) edit[saved] = "undefined";
  }
  if (edit.contains(Fit::transforms)) edit[Fit::transform] = "undefined";
  for (const Fit ours : {Fit::size, Fit::from, Fit::until}) {
    if (ad.isDefined(ours)) edit[ours] = "undefined";
  }
  return edit;
}

Strings wayBackLines(double size_mib, double later_mib) {
  return {fmt::format("request_memory = ifThenElse({}, {:.0f}, {:.0f})", kBeforeFirstEnd, size_mib,
                      later_mib),
          fmt::format("periodic_release = {} && {}", kRanOnce, kHeldFromRun),
          fmt::format("on_exit_remove = !({} && {})", kRanOnce, kExitFailed)};
}

}  // namespace runslot
