#pragma once

#include <string>

#include "core/base/json.h"

namespace runslot {

// What makes HTCondor's Docker jobs ask for us, where we are not the default runtime.
inline constexpr const char* kOwnRuntimeFlag = "--runtime=runslot";

// The startd's configuration: the two cron jobs, the gate, and the hook that requeues a job.
// `config` is empty for the default one. `own_runtime` is for a node where we are not Docker's
// default runtime.
[[nodiscard]] std::string condorConfig(const Path& runslot, const Path& config, bool own_runtime);

// A cron job's output that gives these attributes to every slot.
[[nodiscard]] std::string machineAd(const Json& attributes);

// Whether a published score of this name would replace an attribute that matchmaking relies on.
[[nodiscard]] bool isStartdAttribute(std::string_view name);

// Whether the job in this ad would reach Docker.
[[nodiscard]] bool wantsDocker(std::string_view job_ad);

// A prepare hook's output that sends its job back to the queue, and not on hold.
[[nodiscard]] std::string requeueAd(std::string_view why);

// Makes the startd tell the collector of a change, which it would put off for minutes. False if it
// cannot be reached.
[[nodiscard]] bool announceMachineAd();

}  // namespace runslot
