#pragma once

#include "core/node/node_change.h"

namespace runslot {

// How hard to check that the supervisor of each grant is still alive.
enum class Scrutiny {
  pid_exists,     // one system call for each job
  is_supervisor,  // also detects a zombie or a reused pid
  owners_only,    // is_supervisor for jobs that own CPUs, and pid_exists for the others
};

// Records the runs that ended unnoticed, and drops their grants. True if there is work for a sweep.
[[nodiscard]] bool dropDeadGrants(NodeChange& node, Scrutiny scrutiny);

}  // namespace runslot
