#pragma once

#include <sys/socket.h>

#include "core/condor/handover.h"
#include "core/condor/identity.h"
#include "core/condor/ranks.h"
#include "core/condor/sandbox.h"
#include "core/kinds/plain/starter.h"
#include "core/policy/config.h"

namespace runslot {

// What a plain job keeps in its run.
struct PlainDetails {
  Handover handover;
  // The signals with which its starter would end it; bit 0 is signal 1.
  std::uint64_t kill_signals = 0;
  bool hidden_from_startd = false;  // the startd cannot see its scratch folder
  std::optional<Rank> rank;         // in a parallel job

  [[nodiscard]] Sandbox sandbox() const { return {handover.scratch, handover.uid, handover.gid}; }
};
RUNSLOT_JSON_DECLARE(PlainDetails);

// The cgroup that the starter has made in the envelope for this process, if the process is in it.
[[nodiscard]] std::optional<std::string> leafOf(const Starter& starter, const Process& process);

// Whether its job is a Docker container, which gets its grant from the runtime's wrapper.
[[nodiscard]] bool runsDockerJob(const Starter& starter);

// Whether only the startd can say what the job gets. That is so if its cgroup has no weight, if it
// claims more CPUs than a weight can express, or if it asks for the whole node, which backfill may
// not.
[[nodiscard]] bool needsStartdsWord(const Starter& starter, const ucred& first,
                                    const std::string& leaf);

// The CPUs of the job that the starter has put in this leaf.
[[nodiscard]] double requestOfLeaf(const Starter& starter, const std::string& leaf,
                                   const SlotAd& slot);

// The run for the job whose first process this is, with what the startd has said of it so far.
// Throws a Refusal for an ask that is not allowed.
[[nodiscard]] Run planPlainJob(const Config& config, const Starter& starter, const ucred& first,
                               const std::string& leaf, const SlotAd& slot);

// Corrects the grant of a job whose slot has turned out to have more CPUs than its weight said.
void resizeToSlot(const StateDir& dir, const Run& run, const SlotAd& slot);

// Puts a process that the starter has started under all of the run's grant.
void bringUnderGrant(const Run& run, pid_t process);

}  // namespace runslot
