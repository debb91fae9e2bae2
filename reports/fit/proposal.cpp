#include "reports/fit/proposal.h"

namespace runslot {
namespace {

using Edited = FitAttribute;

// The schedd walks its whole queue for each attribute of an edit, and a list for each job.
constexpr std::size_t kMostEditsOfGroup = 8;
constexpr std::size_t kMostIdsInEdit = 1000;
constexpr std::int64_t kProcsOfCluster = 100'000'000;

QueueEdit editOf(Strings jobs, const AdEdit& values) {
  for (const auto& [attribute, value] : values)
    jobs.push_back(fmt::format("{}={}", nameOf(attribute), value));
  return jobs;
}

// The schedd tests the constraint as it edits. So a job is skipped if it has started since we read
// the queue, or its owner has changed its request.
std::vector<QueueEdit> editsOfWaiting(const QueueSurvey& queue, const WaitingJobs& jobs,
                                      const AdEdit& values) {
  std::string unchanged = awaitingFirstRun();
  if (const auto request = jobs.ad.number(Edited::request_value))
    unchanged += fmt::format(" && RequestMemory == {}", *request);
  const auto edit = [&](const std::string& these) {
    return editOf({"-constraint", fmt::format("{} && {}", these, unchanged)}, values);
  };
  std::vector<JobId> ids = jobs.ids;
  std::ranges::sort(ids, {}, &JobId::cluster);
  if (ids.empty()) return {};
  if (ids.front().cluster == ids.back().cluster &&
      std::ssize(ids) == queue.cluster(jobs.ad).waiting && queue.cluster(jobs.ad).to_come == 0)
    return {edit(fmt::format("ClusterId == {}", ids[0].cluster))};

  std::vector<QueueEdit> edits;
  for (std::size_t first = 0; first < ids.size(); first += kMostIdsInEdit) {
    const std::size_t end = std::min(first + kMostIdsInEdit, ids.size());
    std::vector<std::int64_t> numbers;
    for (std::size_t each = first; each < end; ++each)
      numbers.push_back(ids[each].cluster * kProcsOfCluster + ids[each].proc);
    edits.push_back(edit(fmt::format(
        "ClusterId >= {} && ClusterId <= {} && member(ClusterId * {} + ProcId, {{{}}})",
        ids[first].cluster, ids[end - 1].cluster, kProcsOfCluster, fmt::join(numbers, ","))));
  }
  return edits;
}

// Only an edit by the cluster's bare number reaches the jobs that have yet to materialize. It would
// also override what their own lines of the submit file say, but for EditedClusterAttrs.
QueueEdit editOfFactory(const FitAd& ad, AdEdit values) {
  const std::string_view edited = ad.written(Edited::edited_in_cluster);
  values[Edited::edited_in_cluster] = edited.empty() ? "\"\"" : edited;
  return editOf({fmt::to_string(wholeNumber(ad, Edited::cluster))}, values);
}

void giveBack(Proposal& proposal, const QueueSurvey& queue, const WaitingJobs& jobs) {
  const QueuedCluster& cluster = queue.cluster(jobs.ad);
  if (!hasTracesOfFit(jobs.ad)) return;
  if (cluster.is_open && cluster.to_come > 0) {
    proposal.edits = {editOfFactory(jobs.ad, closing(jobs.ad))};
    proposal.needs_second_pass = true;
  } else if (cluster.fitted_from && !cluster.is_open && cluster.is_uniform &&
             cluster.started == 0) {
    proposal.edits = {editOfFactory(jobs.ad, restoring(jobs.ad))};
  } else {
    proposal.edits = editsOfWaiting(queue, jobs, restoring(jobs.ad));
  }
}

// A factory may have no job waiting just now.
std::vector<WaitingJobs> waitingIn(const LikeJobs& group) {
  std::vector<WaitingJobs> all;
  for (const auto& each : group.waiting) all.push_back(each.second);
  if (all.empty()) all.push_back({group.ad, objectionTo(group.ad)});
  return all;
}

Proposal describe(const LikeJobs& group, const WaitingJobs& jobs) {
  const FitAd& ad = jobs.ad;
  const bool is_dag = ad.number(Edited::dag).has_value();
  Proposal proposal{.cluster = wholeNumber(ad, is_dag ? Edited::dag : Edited::cluster),
                    .is_dag = is_dag,
                    .owner = ad.text(Edited::owner).value_or(""),
                    .program = Path(ad.text(Edited::program).value_or("")).filename(),
                    .waiting = std::ssize(jobs.ids),
                    .runs = group.needs.succeeded(),
                    .asked_mib = askedMib(ad)};
  if (proposal.runs > 0) {
    proposal.median_mib = group.needs.quantileMib(0.5);
    proposal.largest_mib = group.needs.quantileMib(1);
  }
  if (isFitted(ad)) proposal.present_mib = ad.number(Edited::size);
  return proposal;
}

Shape shapeOf(const FitAd& ad) {
  return {ad.number(Edited::cpus).value_or(1), askedMib(ad).value_or(0),
          ad.number(Edited::gpus).value_or(0)};
}

std::string whyNoGain(const Shape& asked, const Machines& machines) {
  if (machines.atOnce(asked) == 0) return "no machine of this pool can run their own request";
  if (!memoryLimits(asked, machines))
    return "memory does not limit how many of them this pool can run";
  return "with less memory, too many would have to run again";
}

void proposeFit(Proposal& proposal, const QueueSurvey& queue, const LikeJobs& group,
                const WaitingJobs& jobs, const Machines& machines) {
  const QueuedCluster& cluster = queue.cluster(jobs.ad);
  const bool is_factory = cluster.to_come > 0 && cluster.is_uniform &&
                          parseNumber<double>(ownText(jobs.ad, Edited::request));
  if (is_factory) proposal.to_come = cluster.to_come;
  if (jobs.ids.empty() && !is_factory) return;
  proposal.left_alone = jobs.objection ? jobs.objection : queue.objection();
  if (proposal.left_alone) return giveBack(proposal, queue, jobs);
  if (proposal.runs < kFewestRunsToFit) {
    proposal.left_alone = fmt::format("too few runs have ended well and were measured: {} of {}",
                                      proposal.runs, kFewestRunsToFit);
    return;
  }
  const Shape asked = shapeOf(jobs.ad);
  const double stuck =
      jobs.ad.isDefined(Edited::docker_image) ? stuckSeconds(machines, group.ran_with_runslot) : 0;
  const Sizing best =
      bestSizing(group.needs, asked, proposal.present_mib.value_or(0), machines, stuck);
  if (best.memory_mib >= asked.memory_mib) {
    proposal.left_alone = whyNoGain(asked, machines);
    return giveBack(proposal, queue, jobs);
  }
  proposal.sizing = best;
  const bool has_way_back = proposal.present_mib && (!is_factory || cluster.is_open);
  if (has_way_back && proposal.present_mib == best.memory_mib) return;
  const std::string note =
      fmt::format("runslot fit: {:.0f}M for its first run, by {} like runs, and {:.0f}M after that",
                  best.memory_mib, proposal.runs, asked.memory_mib);
  const Figure from = !is_factory           ? std::nullopt
                      : cluster.fitted_from ? cluster.fitted_from
                                            : jobs.ad.number(Edited::server_time);
  const AdEdit values = has_way_back ? resizing(best.memory_mib, note)
                                     : fitting(jobs.ad, best.memory_mib, note, from);
  proposal.edits = is_factory ? std::vector<QueueEdit>{editOfFactory(jobs.ad, values)}
                              : editsOfWaiting(queue, jobs, values);
}

}  // namespace

std::vector<Proposal> proposeFits(const QueueSurvey& queue, const LikeJobs& group,
                                  const Machines& machines) {
  std::vector<Proposal> proposals;
  const std::vector<WaitingJobs> all = waitingIn(group);
  if (all.size() > kMostEditsOfGroup) {
    Proposal& proposal = proposals.emplace_back(describe(group, all[0]));
    for (std::size_t each = 1; each < all.size(); ++each)
      proposal.waiting += std::ssize(all[each].ids);
    proposal.left_alone = "their requests or policies differ in too many ways";
  } else {
    for (const WaitingJobs& jobs : all)
      proposeFit(proposals.emplace_back(describe(group, jobs)), queue, group, jobs, machines);
  }
  Proposal& first = proposals[0];
  first.started = group.started;
  first.held = group.held_at_own_request;
  const Shape asked = shapeOf(group.ad);
  const double twice = std::min(machines.mostMemoryFor(asked), 2 * asked.memory_mib);
  if (!first.held.empty() && twice > asked.memory_mib) first.offer_mib = twice;
  return proposals;
}

std::vector<Proposal> proposeUndoing(const QueueSurvey& queue, const LikeJobs& group) {
  std::vector<Proposal> proposals;
  for (const WaitingJobs& jobs : waitingIn(group))
    giveBack(proposals.emplace_back(describe(group, jobs)), queue, jobs);
  proposals[0].started = group.started;
  return proposals;
}

}  // namespace runslot
