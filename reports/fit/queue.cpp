#include "reports/fit/queue.h"

namespace runslot {
namespace {

using Queued = FitAttribute;

constexpr int kSchedulerUniverse = 7;

std::string joinedTexts(const FitAd& ad, std::initializer_list<Queued> attributes,
                        std::string_view (*text)(const FitAd&, Queued)) {
  std::string joined;
  for (const Queued attribute : attributes) joined.append(text(ad, attribute)).push_back('\n');
  return joined;
}

std::string_view presentText(const FitAd& ad, Queued attribute) { return ad.written(attribute); }

// Whether its run under the smaller request ended in a failure or a hold, and not by an eviction.
bool tookWayBack(const FitAd& ad, double later_completions) {
  const auto isOfRun = [](std::string_view reason) {
    return reason != "UserRequest" && reason != "SubmittedOnHold";
  };
  return ad.number(Queued::completions) > later_completions ||
         std::ranges::any_of(attributesReadBy(ad.written(Queued::holds)), isOfRun) ||
         matchesPattern("*JobOutOfResources*", ad.written(Queued::vacates));
}

Strings namesBefore(Queued end) {
  constexpr auto names = namesOf(Queued{});
  return {names.begin(), names.begin() + static_cast<int>(end)};
}

}  // namespace

std::int64_t wholeNumber(const FitAd& ad, Queued attribute) {
  return static_cast<std::int64_t>(ad.number(attribute).value_or(0));
}

// Any owner can claim to be in any DAG, so the owner is a part of it.
QueueSurvey::Likeness QueueSurvey::likenessOf(const FitAd& ad, std::string_view request) {
  std::string shared = joinedTexts(ad, {Queued::owner, Queued::cpus, Queued::gpus}, presentText);
  shared += request;
  if (!ad.number(Queued::dag)) return {wholeNumber(ad, Queued::cluster), shared};
  shared += '\n' + joinedTexts(ad, {Queued::program, Queued::docker_image, Queued::container_image},
                               presentText);
  return {wholeNumber(ad, Queued::dag), shared};
}

const QueuedCluster& QueueSurvey::cluster(const FitAd& ad) const {
  return clusters_.at(wholeNumber(ad, Queued::cluster));
}

void QueueSurvey::addToCluster(const FitAd& ad, const std::string& own_texts, bool has_started) {
  const auto [place, is_new] = clusters_.try_emplace(wholeNumber(ad, Queued::cluster));
  QueuedCluster& cluster = place->second;
  if (is_new) cluster.own_texts = own_texts;
  ++(has_started ? cluster.started : cluster.waiting);
  const auto from = ad.number(Queued::from);
  // A job that was fitted singly would lose its way back by an edit of the whole cluster.
  if (own_texts != cluster.own_texts || (has_started && hasTracesOfFit(ad) && !from))
    cluster.is_uniform = false;
  if (from) cluster.fitted_from = from;
  if (from && !ad.isDefined(Queued::until)) cluster.is_open = true;
  if (ad.number(Queued::next_proc)) {
    cluster.to_come = std::max<std::int64_t>(
        wholeNumber(ad, Queued::all_procs) - wholeNumber(ad, Queued::next_proc), 0);
  }
}

void QueueSurvey::addQueued(const FitAd& ad) {
  if (ad.number(Queued::universe) == kSchedulerUniverse) return;  // such as DAGMan itself
  const auto status = queueStateNumbered(ad.number(Queued::status));
  const bool is_waiting = awaitsFirstRun(ad);
  const JobId id{wholeNumber(ad, Queued::cluster), wholeNumber(ad, Queued::proc)};
  const Likeness likeness = likenessOf(ad, ownText(ad, Queued::request));
  const auto objection = objectionTo(ad);
  const std::string own_texts =
      likeness.second + objection.value_or("") +
      joinedTexts(ad,
                  {Queued::release, Queued::exit_remove, Queued::transforms, Queued::vacate_time},
                  ownText);
  addToCluster(ad, own_texts, !is_waiting);
  if (status == QueueState::removed || status == QueueState::completed) return;

  LikeJobs& group = groups_[likeness];
  if (group.ad.empty()) group.ad = ad;
  group.clusters.insert(id.cluster);
  if (is_waiting) {
    const std::string state = joinedTexts(
        ad, {Queued::request_value, Queued::own_request_value, Queued::size, Queued::from},
        presentText);
    WaitingJobs& alike = group.waiting[own_texts + state + (isFitted(ad) ? "fitted" : "")];
    if (alike.ad.empty()) alike = {ad, objection};
    alike.ids.push_back(id);
    return;
  }
  ++group.started;
  const bool was_fitted = ad.number(Queued::size).has_value();
  if (status == QueueState::held && (!was_fitted || ad.number(Queued::job_starts) > 1.0) &&
      isHoldForMemory(ad.number(Queued::hold_code), ad.number(Queued::hold_subcode)))
    group.held_at_own_request.push_back(id);
  // Until it has ended, nothing says how much it needs.
  if (was_fitted && tookWayBack(ad, 0)) group.needs.addTrial(true);
}

void QueueSurvey::addFinished(const FitAd& ad, const JobAd& run) {
  const auto group = groups_.find(
      likenessOf(ad, ad.written(hasTracesOfFit(ad) ? Queued::own_request : Queued::request)));
  if (group == groups_.end()) return;
  ListedRecord record = recordOfAd(run, {});
  if (record.ad()->state != QueueState::completed && !(record.memory.oom_kills > 0U)) return;
  if (record.exit_code)
    record.exit_code = *record.exit_code == wholeNumber(ad, Queued::success_code) ? 0 : 1;
  const auto need = needOf(record);
  if (!record.isMeasuredByCondor()) group->second.ran_with_runslot = true;
  Needs& needs = group->second.needs;
  if (need) needs.add(*need);
  if (const auto size = ad.number(Queued::size))
    needs.addTrial(tookWayBack(ad, 1) && !(need && need->mib > *size));
}

void QueueSurvey::readQueue(Schedds& schedds, const std::string& schedd,
                            const std::string& constraint) {
  Strings words = namesBefore(Queued::transform);
  words.insert(words.begin(), {"-constraint", constraint, "-af:lrng"});
  // Adding 0 keeps an owner's text, which could look like more lines, out of the values.
  for (const auto& [value, of] : {std::pair{Queued::request_value, Queued::request},
                                  {Queued::own_request_value, Queued::own_request}})
    words.insert(words.end(), {"-format", fmt::format("\n{} = %V", nameOf(value)),
                               fmt::format("{} + 0", nameOf(of))});
  FitAd ad;
  schedds.askQueue(schedd, words, [&](std::string_view line) {
    ad.takeLine(line);
    if (line.starts_with(nameOf(Queued::own_request_value))) addQueued(std::exchange(ad, {}));
  });
  schedds.askConfig(schedd, {"-dump", "-expand", "SYSTEM_PERIODIC_"}, [&](std::string_view line) {
    if (!objection_) objection_ = objectionOfSchedd(line);
  });
}

void QueueSurvey::readHistory(Schedds& schedds, const std::string& schedd,
                              const std::string& constraint) {
  if (groups_.empty()) return;
  // A DAG has a lower number than its nodes.
  const std::string recent =
      fmt::format("ClusterId >= {} && ({})", groups_.begin()->first.first, constraint);
  const std::string attributes = fmt::format("{},{}", fmt::join(namesBefore(Queued::status), ","),
                                             fmt::join(namesOf(JobAttribute{}), ","));
  FitAd ad;
  JobAd run;
  schedds.askHistory(schedd, {"-constraint", recent, "-long", "-attributes", attributes},
                     [&](std::string_view line) {
                       ad.takeLine(line);
                       run.takeLine(line);
                       if (line.empty() && !ad.empty())
                         addFinished(std::exchange(ad, {}), std::exchange(run, {}));
                     });
}

}  // namespace runslot
