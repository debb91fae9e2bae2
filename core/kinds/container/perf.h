#pragma once

#include "core/kinds/container/editor.h"
#include "core/model/policy.h"

namespace runslot {

// Makes the seccomp profile treat perf_event_open as the mode says, and every other call as before.
// `abis` are the node's, for a container that has no profile yet.
void applyPerfMode(SpecEditor& editor, PerfMode mode, const Strings& abis, bool is_crun = false);

// CAP_PERFMON, in every set: a job that is not root keeps only what is ambient. `process` is the
// path of the process object, with its slash.
void grantPerfmon(SpecEditor& editor, const std::string& process);

}  // namespace runslot
