#pragma once

#include "core/condor/classad.h"

namespace runslot {

// The attributes of a job's ad that `fit` reads or writes. docs/fit.md lists ours.
enum class FitAttribute {
  cluster,
  proc,
  owner,
  dag,
  program,
  docker_image,
  container_image,
  cpus,
  gpus,
  request,
  own_request,
  size,
  starts,
  completions,
  holds,
  vacates,
  success_code,
  // A finished job needs only those above.
  status,
  job_starts,
  hold_code,
  hold_subcode,
  universe,
  interactive,
  routed_from,
  arc_queue,
  glidein,
  version,
  server_time,
  all_procs,
  next_proc,
  edited_in_cluster,
  requirements,
  periodic_hold,
  periodic_remove,
  exit_hold,
  release,
  exit_remove,
  transforms,
  vacate_time,
  wanted,
  own_release,
  own_exit_remove,
  own_transforms,
  own_vacate_time,
  from,
  until,
  // These are never read.
  transform,
  note,
  // These two are in no ad. They are the values of `request` and `own_request`.
  request_value,
  own_request_value
};
constexpr auto namesOf(FitAttribute /*tag*/) {
  return nameList(
      "ClusterId", "ProcId", "Owner", "DAGManJobId", "Cmd", "DockerImage", "ContainerImage",
      "RequestCpus", "RequestGPUs", "RequestMemory", "RunslotFitOwnMemory", "RunslotFitMemory",
      "NumShadowStarts", "NumJobCompletions", "NumHoldsByReason", "NumVacatesByReason",
      "JobSuccessExitCode", "JobStatus", "NumJobStarts", "HoldReasonCode", "HoldReasonSubCode",
      "JobUniverse", "InteractiveJob", "RoutedFromJobId", "NordugridQueue", "GlideinName",
      "CondorVersion", "ServerTime", "TotalSubmitProcs", "JobMaterializeNextProcId",
      "EditedClusterAttrs", "Requirements", "PeriodicHold", "PeriodicRemove", "OnExitHold",
      "PeriodicRelease", "OnExitRemove", "TransformOnEvict", "JobMaxVacateTime", "RunslotFit",
      "RunslotFitOwnRelease", "RunslotFitOwnExitRemove", "RunslotFitOwnTransforms",
      "RunslotFitOwnVacateTime", "RunslotFitFrom", "RunslotFitUntil", "TransformBody_RunslotFit",
      "RunslotFitNote", "RequestValue", "OwnRequestValue");
}

using FitAd = Ad<FitAttribute>;

}  // namespace runslot
