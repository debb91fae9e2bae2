#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/kernel/cgroups.h"
#include "core/kernel/process.h"
#include "core/model/policy.h"

namespace runslot {

enum class Quieting { drain, freeze };
constexpr auto namesOf(Quieting /*tag*/) { return nameList("drain", "freeze"); }

// Somebody's turn to have the node alone.
struct Window {
  std::string id;
  std::string token;  // a job that carries it joins
  Quieting quieting = Quieting::drain;
  bool admit = false;
  std::string user;
  Strings command;
  std::optional<std::string> run;  // the job that holds it, if one does
  LedgerPlace ledger;

  std::string boot;
  Process holder;
  Process guard;  // reopens the node if the holder dies

  Moment queued;
  Nanos deadline{};              // uptime
  std::optional<Moment> opened;  // when the node was quiet
  std::vector<Cgroup> foreign;   // those that it froze

  // A holder that is stopped or stuck loses the node a little after its time is up.
  [[nodiscard]] Nanos lastMoment() const { return deadline + 4s; }
};
RUNSLOT_JSON_DECLARE(Window);

// The first window has the node, or is emptying it. The node is closed while the queue is not
// empty.
using WindowQueue = std::vector<Window>;

// What decides whether a job may start now.
struct Gate {
  WindowQueue windows;
  std::string missing_scores;  // the required ones that are not published yet, as a list in words
};

}  // namespace runslot
