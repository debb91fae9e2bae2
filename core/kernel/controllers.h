#pragma once

#include "core/kernel/cgroups.h"

namespace runslot {

// The place that a caller chose for a job cannot hold an envelope. Other places may.
struct ParentError : Error {
  using Error::Error;
};
// cgroup v2 hands no controller down from a cgroup that has processes.
struct ParentHasProcesses : ParentError {
  using ParentError::ParentError;
};

// Throws, naming the controller, unless the kernel can enforce a grant here.
void requireControllers(const CgroupView& view);

// Makes a v2 cgroup, and hands the controller down to it from the first ancestor that has it.
void enableController(const Path& folder, std::string_view name);

// Makes a v1 cpuset with these CPUs, and any ancestor that is missing.
void makeV1Cpuset(const Path& folder, const CpuSet& cpus);

// Moves a v1 cpuset and all below it to these CPUs. A cpuset that the job has narrowed below `leaf`
// keeps as much as the new CPUs allow, and gets the rest back when they allow it again.
void moveV1Cpuset(const Path& top, const Path& leaf, const CpuSet& cpus);

// Removes a cgroup's folder and those below it. Throws if a process is left.
void removeCgroupTree(const Path& top);

}  // namespace runslot
