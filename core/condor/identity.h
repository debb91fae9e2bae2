#pragma once

#include <optional>
#include <string>

#include "core/model/request.h"

namespace runslot {

// The starter lists the slot's GPUs in this variable of the job's.
inline constexpr const char* kAssignedGpusVariable = "_CONDOR_AssignedGPUs";

// What HTCondor sets in a container's spec, and a job's owner cannot change.
struct CondorMarks {
  std::string slot;  // _CONDOR_SLOT, which is empty where slots have a prefix of their own
  Path scratch;      // _CONDOR_SCRATCH_DIR
  std::string hostname;
};

// "14.0" from the starter's recovery file, if that names this slot.
[[nodiscard]] std::optional<std::string> jobIdInRecovery(std::string_view recovery,
                                                         std::string_view slot);

// The hostname is "owner-cluster.proc-machine", unless the job shares the host's network.
[[nodiscard]] std::optional<std::string> ownerInHostname(std::string_view hostname,
                                                         std::string_view job_id);

// From lines of "JobId RemoteOwner".
[[nodiscard]] std::optional<std::string> ownerInWho(std::string_view text, std::string_view job_id);

// Reads nothing in the job's sandbox, and never fails: what it cannot learn stays absent.
[[nodiscard]] Job identifyCondorJob(const CondorMarks& marks);

// The group in an AccountingGroup such as "physics.higgs.alice", without the user at its end. The
// user is the first of `users` that fits, or else the last word.
[[nodiscard]] std::optional<std::string> groupIn(std::string_view accounting_group,
                                                 const Strings& users);

// What the startd says of a slot. The startd copied the job's ad before the job started, so the job
// cannot have changed it.
struct SlotAd {
  Job job;
  std::optional<double> cpus;
};

// The startd's address in the CONDOR_INHERIT that it gives a starter.
[[nodiscard]] std::string startdAddressIn(std::string_view inherit);

// The command that asks the startd at this address. Throws if this host has no such tool.
[[nodiscard]] Strings slotQuery(const std::string& address, const std::string& slot);
// Parses the output of slotQuery(). Every field is absent unless the slot has a job.
[[nodiscard]] SlotAd parseSlotAd(std::string_view answer, const std::string& slot);

// The slot that the startd names in a starter's arguments, such as "slot1_2" or "gpu1_2".
[[nodiscard]] std::optional<std::string> slotInArguments(const Strings& arguments);
// The word after a flag. Empty if there is none.
[[nodiscard]] std::string valueAfter(const Strings& arguments, std::string_view flag);

// The job's condor_starter, whose pid is in the name of the sandbox. Never alive if there is none.
[[nodiscard]] Process starterOf(const CondorMarks& marks);

// The startd's check that Docker works. If it fails or waits, the node gets no Docker jobs.
[[nodiscard]] bool isCondorSelfTest(const Strings& args);

}  // namespace runslot
