#pragma once

#include <cstdint>
#include <string>

#include "core/store/state_dir.h"

namespace runslot {

// A job's exit waits for the handover, and its callers wait for the exit only so long: Docker 12 s
// after a kill, and containerd 5 s for the forced delete that follows a shim's death. These leave
// 2 s of each for the rest of the delete.
inline constexpr Nanos kLongestHandover = 10s;
inline constexpr Nanos kLongestForcedHandover = 3s;

// What it takes to get a job's figures into its history.
struct Handover {
  Path scratch;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  Nanos admitted_since_epoch{};
  Nanos patience{};
};
RUNSLOT_JSON_DECLARE(Handover);

// The startd's cron job prints each file in the state's folder for HTCondor. Each is named after
// its run, so that none can replace or remove what the slot's next job has there.

// A number that no job can guess.
[[nodiscard]] std::string newReceipt();

// The starter first sends figures to the job's ad 8 s after it has started the job
// (STARTER_INITIAL_UPDATE_INTERVAL), and sends none of ours as it holds a job for memory. So the
// exit of a job that the kernel has killed for memory is held back for this much longer.
[[nodiscard]] Nanos untilFirstUpdate(const Record& record, const Handover& handover);

// Leaves a running job's figures for the startd, which passes them on with its next update. The
// first ones also go straight to the starter, in time for its first update.
void publishUsage(const StateDir& dir, const Record& record, const Handover& handover);

// Makes the startd's policy hold this job, and no later one in its slot.
void publishHold(const StateDir& dir, std::string_view run, const Job& job,
                 const std::string& reason, int subcode);

// Takes back whatever of these the run has published.
void withdrawFromStartd(const StateDir& dir, std::string_view run);

// Hands over the figures of a container that has ended, through the startd, and notes the outcome
// in its record. The handover's patience counts from `began`. True if they have arrived.
bool deliverUsage(const StateDir& dir, const Run& run, const Handover& handover, Nanos began);

// Runs condor_update_machine_ad, which makes the startd read its cron jobs' output now. False if
// the startd cannot be reached.
bool updateMachineAd(Nanos patience);

}  // namespace runslot
