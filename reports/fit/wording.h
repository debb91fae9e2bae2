#pragma once

#include "reports/fit/proposal.h"

namespace runslot {

enum class FitAction { propose, apply, undo };

// docs/fit.md lists its fields. `is_done` says that its edits have been made.
[[nodiscard]] Json proposalAsJson(const Proposal& proposal, bool is_done);
// The same for people, as a paragraph.
[[nodiscard]] std::string proposalAsText(const Proposal& proposal, FitAction action, bool is_done);

}  // namespace runslot
