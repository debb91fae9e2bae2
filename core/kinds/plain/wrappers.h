#pragma once

#include "core/base/text.h"

// What HTCondor runs in place of two of its own programs. Each ends by executing the real one.
namespace runslot {

// Gives the starter a supervisor, the perf filter and a place for its job. If the node enforces and
// that fails, it exits instead, which leaves the job in the queue.
[[noreturn]] void becomeStarter(const Strings& arguments);

// Denies perf events to condor_procd, whose instruction counter spoils the jobs' own.
[[noreturn]] void becomeProcd(const Strings& arguments);

}  // namespace runslot
