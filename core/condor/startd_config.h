#pragma once

#include <optional>
#include <string>

#include "core/base/error.h"

namespace runslot {

// What `runslot setup htcondor` writes. Where it exists, jobs' figures go to the startd.
inline constexpr const char* kCondorConfigFile = "/etc/condor/config.d/99-runslot.conf";

// Makes HTCondor's Docker jobs ask for runslot, where runslot is not the default runtime.
inline constexpr const char* kOwnRuntimeFlag = "--runtime=runslot";

// How to stop the procd from counting its jobs' instructions.
inline constexpr const char* kProcdRemedy =
    "run `runslot setup htcondor --all-jobs` or set USE_PROCD = false, and restart HTCondor";

// The choices that go into that file.
struct StartdSetup {
  Path runslot;
  Path config;               // empty for the default one
  bool own_runtime = false;  // we are not Docker's default runtime
  int slot_types = 10;       // the site's MAX_SLOT_TYPES

  // For plain jobs, with the site's own values of the settings that we replace.
  bool all_jobs = false;
  Path starter;
  Path procd;
  std::string base_cgroup;
};

// The two cron jobs, the gate, and for all jobs the wrappers.
[[nodiscard]] std::string startdConfig(const StartdSetup& setup);

// The choices in a file that any release's `setup` wrote. Nothing for someone else's file.
[[nodiscard]] std::optional<StartdSetup> setupIn(std::string_view text);

// The choices that are in force on this node.
[[nodiscard]] std::optional<StartdSetup> installedSetup();
[[nodiscard]] bool takesPlainJobs();

// A setting of the site's under which plain jobs cannot get a grant.
[[nodiscard]] std::optional<Error> obstacleToPlainJobs();

// A macro as a daemon on this node would see it. Empty if it is not defined.
[[nodiscard]] std::string condorSetting(const std::string& name,
                                        const std::string& daemon = "STARTD");

// Runs one of HTCondor's tools with the caller's CONDOR_CONFIG. Nothing if it is missing or fails.
[[nodiscard]] std::optional<std::string> condorTool(Strings argv);

}  // namespace runslot
