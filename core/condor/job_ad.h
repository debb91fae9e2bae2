#pragma once

#include <array>
#include <map>

#include "core/condor/classad.h"
#include "core/model/listed_record.h"

namespace runslot {

// HTCondor's own figures are samples, and lack the last seconds. They cannot judge a shorter run.
inline constexpr double kShortestJudgedRun = 60;

// The attributes of a job's ad that tell what it got and used.
enum class JobAttribute {
  cluster,
  proc,
  global_id,
  owner,
  accounting_group,
  status,
  last_status,
  docker,
  docker_image,
  container_image,
  starts,
  started,
  status_since,
  host,
  last_host,
  exit_code,
  exit_signal,
  exited_by_signal,
  hold_code,
  last_hold_code,
  hold_subcode,
  last_hold_subcode,
  hold_reason,
  last_hold_reason,
  holds,
  last_wall,
  wall,
  suspended,
  user_cpu,
  system_cpu,
  resident_kib,
  cpus,
  requested_cpus,
  memory_mib,
  requested_memory_mib,
  group_user,
  universe,
  hosts,
  first_started,
  epoch_written,
  all_user_cpu,
  all_system_cpu,
  image_kib,
  apel_spec_scale,
  apel_node_scale,
  apel_default_scale,
  our_record,
  our_time,
  our_final,
  our_cpu,
  our_user_cpu,
  our_system_cpu,
  our_average,
  our_peak,
  our_suspended,
  our_memory_peak,
  ranks_user_cpu,
  ranks_system_cpu
};
constexpr auto namesOf(JobAttribute /*tag*/) {
  return nameList(
      "ClusterId", "ProcId", "GlobalJobId", "Owner", "AccountingGroup", "JobStatus",
      "LastJobStatus", "WantDocker", "DockerImage", "ContainerImage", "NumShadowStarts",
      "JobCurrentStartDate", "EnteredCurrentStatus", "RemoteHost", "LastRemoteHost", "ExitCode",
      "ExitSignal", "ExitBySignal", "HoldReasonCode", "LastHoldReasonCode", "HoldReasonSubCode",
      "LastHoldReasonSubCode", "HoldReason", "LastHoldReason", "NumHolds",
      "LastRemoteWallClockTime", "RemoteWallClockTime", "CumulativeSuspensionTime", "RemoteUserCpu",
      "RemoteSysCpu", "ResidentSetSize_RAW", "CpusProvisioned", "RequestCpus", "MemoryProvisioned",
      "RequestMemory", "AcctGroupUser", "JobUniverse", "MaxHosts", "JobStartDate", "EpochWriteDate",
      "CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu", "ImageSize_RAW", "RunslotApelSpecScale",
      "RunslotApelNodeScale", "RunslotApelDefaultScale", "RunslotRecordUsage", "RunslotTimeUsage",
      "RunslotFinalUsage", "RunslotCpuSecondsUsage", "RunslotUserCpuSecondsUsage",
      "RunslotSysCpuSecondsUsage", "RunslotAverageCpusUsage", "RunslotPeakCpusUsage",
      "RunslotSuspendedSecondsUsage", "RunslotMemoryPeakBytesUsage",
      "RunslotRanksUserCpuSecondsUsage", "RunslotRanksSysCpuSecondsUsage");
}

// Attributes that HTCondor is to work out, each by a ClassAd expression, whatever the ad has.
using Computed = std::map<JobAttribute, std::string>;

using JobAd = Ad<JobAttribute>;

[[nodiscard]] std::optional<QueueState> queueStateNumbered(const Record::Figure& job_status);

[[nodiscard]] bool isHoldForMemory(const Record::Figure& code, const Record::Figure& subcode);

// Whether it is of the parallel universe. The sums over its ranks are expressions.
[[nodiscard]] bool isParallel(const JobAd& ad);

// The record of the job's latest run, with the fields that docs/record.md gives for --pool.
[[nodiscard]] ListedRecord recordOfAd(const JobAd& ad, Nanos now_since_epoch);

// A record for each of its runs, the latest first. `epochs` has what the epoch history keeps of the
// earlier ones, in any order. Those that it lacks are one record, from HTCondor's sums over all
// runs.
[[nodiscard]] std::vector<ListedRecord> runsOfJob(const JobAd& ad, const std::vector<JobAd>& epochs,
                                                  Nanos now_since_epoch);

}  // namespace runslot
