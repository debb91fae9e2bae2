#pragma once

// How runslot-job talks to the supervisor of its starter. It sends nothing that could change a
// grant: the supervisor learns who it is from the kernel.
//
//   1. It connects to kStarterSockets/PID, where PID is the starter's.
//   2. The supervisor answers kGo, followed by the site's own USER_JOB_WRAPPER if there is one,
//      and by NAME=VALUE for each variable that the job is to have. A NUL comes before each.
//      To a PreCmd or PostCmd it answers kNotTheJob, and the wrapper only executes its arguments.
//   3. If it then cannot execute the job, it sends errno as an int, and waits.
//
// Whenever the supervisor hangs up instead, the job must not run.
namespace runslot {

inline constexpr const char* kStarterSockets = "/run/runslot.keepers";
inline constexpr char kGo = '+';
inline constexpr char kNotTheJob = '-';

// What the starter's wrapper adds to the starter's environment: settings of HTCondor's, each under
// every name that could take precedence.
inline constexpr const char* kOverridesVariable = "RUNSLOT_CONDOR_OVERRIDES";

}  // namespace runslot
