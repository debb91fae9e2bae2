#pragma once

#include <memory>

#include "core/condor/schedds.h"
#include "core/ledger/history.h"

namespace runslot {

// The exit code of a report that lacks a part of what was asked for.
inline constexpr int kPartial = 3;

// Where a report takes its runs from, if not from this node.
struct SourceOptions {
  bool pool = false;
  std::optional<std::string> schedd;
  std::string timeout = "2m";
  Strings ledgers;

  [[nodiscard]] bool isNode() const { return !pool && ledgers.empty(); }
};

// The runs that have ended on this node, in a pool, or in copies of ledgers.
class Runs {
 public:
  using Visit = std::function<void(const Json&)>;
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

[[nodiscard]] std::unique_ptr<Runs> runsOfNode(History ledger);
[[nodiscard]] std::unique_ptr<Runs> runsOfPool(Schedds schedds);
[[nodiscard]] std::unique_ptr<Runs> runsOfCopies(const Strings& files);

[[nodiscard]] Schedds scheddsOf(const SourceOptions& options);

// Names each gap on standard error, and gives the program's exit code.
[[nodiscard]] int tellGaps(const Strings& gaps);

// Turns the times of a query, as they were typed, into RFC 3339.
void resolveTimes(Query& query);

}  // namespace runslot
