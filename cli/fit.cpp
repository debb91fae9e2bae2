#include "cli/commands.h"
#include "cli/users.h"
#include "core/condor/ads.h"

namespace runslot {
namespace {

// Each schedd counts its clusters from 1, so like condor_q this asks only one.
std::string scheddToFit(const Schedds& schedds, const SourceOptions& source) {
  if (schedds.names().size() == 1) return schedds.names()[0];
  if (!source.schedd && !schedds.local().empty()) return schedds.local();
  std::ignore = tellGaps(schedds.gaps());
  throw Error("this host has no schedd of its own",
              schedds.names().empty() ? "run it on a submit host"
                                      : "name one with --schedd: " + someOf(schedds.names()));
}

// The jobs that the command is about.
struct Chosen {
  std::string constraint;
  std::optional<std::int64_t> cluster;

  [[nodiscard]] bool has(const LikeJobs& group) const {
    return !cluster || group.clusters.contains(*cluster) ||
           wholeNumber(group.ad, FitAttribute::dag) == cluster;
  }
};

// These two are HTCondor's QUEUE_SUPER_USERS by default.
bool mayEditAll() { return ::geteuid() == 0 || callerName() == "condor"; }

Chosen allThatCallerMayEdit() {
  return {mayEditAll() ? "true" : fmt::format("Owner == {}", adLiteral(callerName()))};
}

// A node of a DAG brings the nodes that are like it.
Chosen clusterWithItsDag(Schedds& schedds, const std::string& schedd, std::int64_t cluster) {
  Chosen chosen{fmt::format("ClusterId == {0} || DAGManJobId =?= {0}", cluster), cluster};
  schedds.askQueue(schedd, {fmt::to_string(cluster), "-limit", "1", "-af", "DAGManJobId"},
                   [&](std::string_view line) {
                     if (const auto dag = parseNumber<unsigned>(line))
                       chosen.constraint += fmt::format(" || DAGManJobId =?= {}", *dag);
                   });
  return chosen;
}

std::vector<Proposal> readProposals(Schedds& schedds, const std::string& schedd,
                                    const Chosen& chosen, FitAction action) {
  QueueSurvey queue;
  queue.readQueue(schedds, schedd, chosen.constraint);
  Machines machines;
  if (action != FitAction::undo) {
    queue.readHistory(schedds, schedd, chosen.constraint);
    machines = schedds.machines();
  }
  if (!schedds.gaps().empty()) throw Error("nothing was changed", schedds.gaps()[0]);
  if (action != FitAction::undo && machines.empty() && !queue.groups().empty())
    throw Error("the collector knows no slots to fit the jobs to", "see `condor_status`");

  std::vector<Proposal> proposals;
  for (const auto& [likeness, group] : queue.groups()) {
    if (!chosen.has(group)) continue;
    std::ranges::move(action == FitAction::undo ? proposeUndoing(queue, group)
                                                : proposeFits(queue, group, machines),
                      std::back_inserter(proposals));
  }
  return proposals;
}

// If the schedd refuses an attribute, as for PROTECTED_JOB_ATTRS, condor_qedit commits those before
// it, whatever it says (DisconnectQ in src/condor_tools/qedit.cpp, 23.9 to 25.13). So a user's edit
// is tried first.
std::optional<std::string> editWholly(Schedds& schedds, const std::string& schedd,
                                      const QueueEdit& edit) {
  if (!mayEditAll()) {
    QueueEdit trial = edit;
    trial.insert(trial.begin(), "-dry-run");
    if (auto complaint = schedds.edit(schedd, trial)) return complaint;
  }
  return schedds.edit(schedd, edit);
}

// One cluster's failure does not stop the others.
bool carryOut(Schedds& schedds, const std::string& schedd, const Proposal& proposal) {
  return std::ranges::all_of(proposal.edits, [&](const QueueEdit& edit) {
    const auto complaint = editWholly(schedds, schedd, edit);
    if (complaint) {
      tell(
          fmt::format("cannot edit cluster {} of {}: {}; check that you may edit its jobs, and "
                      "that some are still waiting",
                      proposal.cluster, printable(proposal.owner), *complaint));
    }
    return !complaint;
  });
}

}  // namespace

int fit(const Common& common, SourceOptions source, const std::optional<std::string>& cluster,
        FitAction action) {
  const auto named = parseClusterName(cluster.value_or(""));
  if (cluster && !named) {
    throw Error(fmt::format("{} is no cluster", inQuotes(*cluster)),
                "give its number, such as 14 for the job 14.0, or --all");
  }
  if (named && named->schedd) source.schedd = named->schedd;
  Schedds schedds = scheddsOf(source);
  const std::string schedd = scheddToFit(schedds, source);
  const Chosen chosen =
      named ? clusterWithItsDag(schedds, schedd, named->number) : allThatCallerMayEdit();
  const std::vector<Proposal> proposals = readProposals(schedds, schedd, chosen, action);
  if (named && proposals.empty()) {
    throw Error(
        fmt::format("the schedd {} has no job of cluster {} in its queue", schedd, named->number),
        fmt::format("`runslot show --pool {}` has a request for next time", named->number));
  }

  int code = 0;
  std::int64_t edits = 0;
  for (const Proposal& proposal : proposals) {
    const bool is_done = action != FitAction::propose && carryOut(schedds, schedd, proposal);
    if (action != FitAction::propose && !is_done) code = 1;
    edits += std::ssize(proposal.edits);
    if (common.json) {
      printJson(proposalAsJson(proposal, is_done));
    } else if (named || action == FitAction::propose || !proposal.edits.empty()) {
      print(proposalAsText(proposal, action, is_done));  // a timer's journal gets only the changes
    }
  }
  // Once a factory gives no more small requests, its ads can be put back without a race.
  if (action == FitAction::undo && std::ranges::any_of(proposals, &Proposal::needs_second_pass)) {
    for (const Proposal& proposal : readProposals(schedds, schedd, chosen, action)) {
      if (!carryOut(schedds, schedd, proposal)) code = 1;
    }
  }
  if (action == FitAction::propose && edits > 0 && !common.json)
    print("Nothing has changed. Add --apply to edit the waiting jobs; --undo takes that back.\n");
  if (proposals.empty() && action == FitAction::propose) tell("the queue has no jobs of yours");
  return code;
}

}  // namespace runslot
