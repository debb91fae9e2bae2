#pragma once

#include <cstdint>
#include <string>

#include "core/base/json.h"

namespace runslot {

// What `runslot setup htcondor` writes. Where it exists, jobs' figures go to the startd.
inline constexpr const char* kCondorConfigFile = "/etc/condor/config.d/99-runslot.conf";

// What it takes to get a job's figures into its history.
struct Handover {
  Path scratch;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  Nanos admitted_since_epoch{};
  Nanos patience{};
};
RUNSLOT_JSON_DECLARE(Handover);

// Leaves the record's figures in `folder` for the startd's cron job, and waits until the job's
// starter has them. False if it does not within the handover's patience.
[[nodiscard]] bool handOver(const Handover& handover, const Json& record, const Path& folder);

// Makes the startd look at its cron jobs' output now. False if it cannot be reached.
bool nudgeStartd(Nanos patience);

}  // namespace runslot
