#pragma once

#include <functional>
#include <stdexcept>

#include "core/node/plan.h"
#include "core/store/state_dir.h"

namespace runslot {

// A failure that the next job would meet as well.
struct NodeFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The way in for every kind of job. Repairs any damage in the way, waits if the job has to, admits
// the job, and calls `pass_on` to put the grant to use. If anything throws, nothing stays
// allocated. A failure that is the node's fault also marks the node as faulty, and is thrown as a
// NodeFault.
Run admit(const Config& config, Run planned, const std::function<void(const Run&)>& pass_on);

// As admit(), but gives nullopt if the node is closed, or the job would get no CPUs of its own.
[[nodiscard]] std::optional<Run> admitIfRoom(const Config& config, Run planned,
                                             const std::function<void(const Run&)>& pass_on);

// Closes the scheduler's gate to a kind of job for a while, after a failure that the next job would
// meet too. Never throws.
void markFaulty(const StateDir& dir, Kind kind, std::string_view why);

// Logs and counts a job that we turned away. Never throws.
void noteRefusal(const Config& config, std::string_view id, const std::exception& error);

}  // namespace runslot
