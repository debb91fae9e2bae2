#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/node/terms.h"

namespace runslot {

// One container's line in the node file: what it wants, and what it has.
struct Claim {
  std::string run;
  pid_t keeper = 0;  // while this process lives, the run needs no closer look

  Placement wanted = Placement::pinned;
  std::int64_t asked_milli = 0;  // thousandths of a CPU, within any quota; 0 is no request
  CpuSet given;                  // the caller's cpuset; empty is none
  CpuSet allowed;                // the parent cgroup's; empty is all
  bool given_is_request = false;
  bool whole_cores = false;
  bool cap = false;
  bool observed = false;
  bool in_window = false;

  std::int64_t granted_milli = 0;
  CpuSet own;
  CpuSet cpus;            // where it runs
  bool overflow = false;  // it wants CPUs of its own and has none
  bool promoted = false;
  Nanos guests_since{};  // uptime; zero while others keep off its CPUs
  Nanos shared{};        // earlier time with guests

  // Set until the kernel has been told, so that a crash in between is repaired.
  bool cpus_pending = false;
  bool limits_pending = false;

  [[nodiscard]] Placement placed() const { return own.empty() ? Placement::shared : wanted; }
  [[nodiscard]] bool capped() const { return granted_milli > 0 && !in_window && (cap || overflow); }
  [[nodiscard]] Nanos sharedUntil(Nanos time) const {
    return shared + (guests_since == Nanos{} ? Nanos{} : std::max(time - guests_since, Nanos{}));
  }
  bool operator==(const Claim&) const = default;
};
RUNSLOT_JSON_DECLARE(Claim);

struct NodeState {
  std::string machine;  // changes with a reboot or a hotplug
  CpuSet reserved;
  CpuSet unowned;             // where monitors may run
  std::vector<Claim> claims;  // oldest first
};

// Lines of words rather than JSON: every call reads this file, at any number of containers.
[[nodiscard]] std::string formatNodeState(const NodeState& state);
// Nothing if the text is damaged.
[[nodiscard]] std::optional<NodeState> parseNodeState(std::string_view text);

// One part of the file, without parsing the rest.
[[nodiscard]] std::optional<Claim> findClaim(std::string_view text, std::string_view run);
[[nodiscard]] std::optional<NodeState> parseNodeHeader(std::string_view text);

}  // namespace runslot
