#pragma once

#include <memory>

#include "core/condor/schedds.h"
#include "core/ledger/history.h"

namespace runslot {

// The runs that have ended on this node, in a pool, or in copies of ledgers.
class Runs {
 public:
  using Visit = History::Visit;
  using VisitSummary = std::function<void(const Summary&)>;

  virtual ~Runs() = default;

  virtual void forEach(const Query& query, const Visit& visit) = 0;
  virtual void summarize(const Query& query, GroupBy group, const VisitSummary& visit) = 0;
  // Such as "the node a.example.org" or "12 ledgers".
  [[nodiscard]] virtual std::string description() const = 0;
  // What could not be read, each with its remedy. Ask for it last.
  [[nodiscard]] virtual Strings gaps() const { return {}; }
  // The parts of the source that have dropped runs from this time on.
  [[nodiscard]] virtual Strings lostSince(const std::string& /*time*/) { return {}; }
  // Both together.
  [[nodiscard]] Strings gapsSince(const std::optional<std::string>& time);
};

[[nodiscard]] std::unique_ptr<Runs> runsOfNode(History ledger, std::string host);
[[nodiscard]] std::unique_ptr<Runs> runsOfPool(Schedds schedds);
[[nodiscard]] std::unique_ptr<Runs> runsOfCopies(const Strings& files);

}  // namespace runslot
