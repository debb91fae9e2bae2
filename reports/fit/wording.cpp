#include "reports/fit/wording.h"

#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

constexpr std::size_t kMostHeldNamed = 100;

Json mibAsBytes(const Figure& mib) {
  return mib ? Json(static_cast<std::uint64_t>(std::min(*mib, 1e12) * (1 << 20))) : Json();
}

std::string mibAsText(const Figure& mib) { return asBytes(mibAsBytes(mib)); }

Strings heldJobs(const Proposal& proposal) {
  Strings ids;
  for (const auto& [cluster, proc] : proposal.held) {
    if (ids.size() < kMostHeldNamed) ids.push_back(fmt::format("{}.{}", cluster, proc));
  }
  return ids;
}

double expectedRetries(const Proposal& proposal) {
  return std::round(proposal.sizing->retried *
                    static_cast<double>(proposal.waiting + proposal.to_come));
}

std::string headingOf(const Proposal& proposal) {
  const std::string name = proposal.is_dag
                               ? fmt::format("DAG {} of {}, nodes that run {}", proposal.cluster,
                                             proposal.owner, shortened(proposal.program, 40))
                               : fmt::format("Cluster {} of {}", proposal.cluster, proposal.owner);
  return fmt::format(
      "{}: {} waiting{}{}.\n", printable(name),
      counted(static_cast<double>(proposal.waiting), "job"),
      proposal.to_come > 0 ? fmt::format(" and {} to come", asCount(proposal.to_come)) : "",
      proposal.asked_mib ? ", submitted with " + mibAsText(proposal.asked_mib) : "");
}

std::string sizingAsText(const Proposal& proposal, bool is_done) {
  const Sizing& sizing = *proposal.sizing;
  const std::string size = mibAsText(sizing.memory_mib);
  const std::string retried =
      expectedRetries(proposal) == 0
          ? "A job that needs more"
          : fmt::format("About {} ({})", counted(expectedRetries(proposal), "job"),
                        asPercent(sizing.retried));
  const std::string text = fmt::format(
      "  {} that ended needed {} at the median, and {} at most.\n"
      "  With {} for their first run, the pool gets {:.2f}x as much of them done.\n"
      "  {} would run again with {}.\n",
      counted(static_cast<double>(proposal.runs), "run"), mibAsText(proposal.median_mib),
      mibAsText(proposal.largest_mib), size, sizing.gain, retried, mibAsText(proposal.asked_mib));
  if (proposal.edits.empty()) return text + fmt::format("  They have {} already.\n", size);
  return is_done ? text + fmt::format("  They now have {}.\n", size) : text;
}

std::string offerAsText(const Proposal& proposal) {
  const std::string held = fmt::format("  Held for memory at their own request: {}.",
                                       counted(static_cast<double>(proposal.held.size()), "job"));
  if (!proposal.offer_mib) return held + " No machine of this pool has more.\n";
  return fmt::format(
      "{0} To try them with {1}:\n    condor_qedit {2} RequestMemory {3:.0f} && condor_release "
      "{2}\n",
      held, mibAsText(proposal.offer_mib), fmt::join(heldJobs(proposal), " "), *proposal.offer_mib);
}

}  // namespace

Json proposalAsJson(const Proposal& proposal, bool is_done) {
  const auto& sizing = proposal.sizing;
  return {{"cluster", fmt::to_string(proposal.cluster)},
          {"dag", proposal.is_dag},
          {"owner", proposal.owner},
          {"program", proposal.program},
          {"waiting", proposal.waiting},
          {"to_come", proposal.to_come},
          {"started", proposal.started},
          {"runs", proposal.runs},
          {"asked_bytes", mibAsBytes(proposal.asked_mib)},
          {"memory_bytes", sizing ? mibAsBytes(sizing->memory_mib) : Json()},
          {"gain", rounded(sizing ? sizing->gain : 1, 1e3)},
          {"expected_retries", sizing ? expectedRetries(proposal) : 0},
          {"left_alone", proposal.left_alone},
          {"edited", is_done && !proposal.edits.empty()},
          {"held", heldJobs(proposal)},
          {"offer_bytes", mibAsBytes(proposal.offer_mib)}};
}

std::string proposalAsText(const Proposal& proposal, FitAction action, bool is_done) {
  std::string text = headingOf(proposal);
  if (proposal.left_alone) text += fmt::format("  Left alone: {}.\n", *proposal.left_alone);
  if (proposal.sizing) {
    text += sizingAsText(proposal, is_done);
  } else if (!proposal.edits.empty()) {
    text += fmt::format("  They {} their own request back.\n", is_done ? "have" : "would get");
  } else if (action == FitAction::undo) {
    text += "  There is nothing to undo.\n";
  }
  if (proposal.started > 0) {
    text += fmt::format("  Left alone, since they are running or have run: {}.\n",
                        counted(static_cast<double>(proposal.started), "job"));
  }
  return proposal.held.empty() ? text : text + offerAsText(proposal);
}

}  // namespace runslot
