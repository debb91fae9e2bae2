#pragma once

#include "core/node/plan.h"
#include "core/store/state_dir.h"

namespace runslot {

enum class Admission {
  admitted,
  admitted_needs_sweep,  // admitted, and found damage that a crash has left
  must_wait,             // the node is closed or full, and this job waits before its admission
};

// What becomes of a job that finds the node closed, or too few CPUs free.
enum class IfNoRoom { follow_policy, wait };

// Gives a planned run its CPUs and its envelope. If it throws, nothing stays allocated.
[[nodiscard]] Admission allocate(const Config& config, Run& run, IfNoRoom if_no_room);

// Takes back an admission whose job will never exist. Never throws.
void withdraw(const StateDir& dir, const Run& run);

}  // namespace runslot
