#pragma once

#include <cstdint>
#include <string>

#include "core/base/fd.h"
#include "core/base/json.h"

namespace runslot {

enum class Abi { native, x86, x32 };
constexpr auto namesOf(Abi /*tag*/) { return nameList("native", "x86", "x32"); }

// The ABIs through which this build can make a call.
[[nodiscard]] std::vector<Abi> callableAbis();

// The arguments of perf_event_open that say what is watched, as they stand in the registers.
struct PerfCall {
  std::uint64_t pid = 0;
  std::uint64_t cpu = UINT64_MAX;
  std::uint64_t group = UINT64_MAX;
  std::uint64_t flags = 0;
  Abi abi = Abi::native;
};

// A call watches more than the caller's own tasks if its pid is negative, or is a cgroup. The
// kernel reads the pid as 32 bits, so comparing all 64 with -1 would let 0xffffffff through.
inline constexpr int kPidArgument = 1;
inline constexpr std::uint64_t kNegativePid = 0x8000'0000;
inline constexpr int kFlagsArgument = 4;
inline constexpr std::uint64_t kPidIsCgroup = 4;

// Denies perf_event_open to this process and all that it starts, in every ABI. It needs root, and
// leaves setuid programs working.
void loadPerfFilter(bool allow_own_tasks, bool unprivileged = false);

// As loadPerfFilter(), but each perf_event_open waits for whoever holds the returned listener, and
// fails once nobody does. No process under this filter can have a seccomp listener of its own.
[[nodiscard]] UniqueFd loadAskingPerfFilter();

enum class PerfScope { nothing, own_tasks, anything };

// Lets the next call on a readable listener go on if it is within the scope, and denies it if not.
void answerPerfCall(const UniqueFd& listener, PerfScope scope);

// An OCI seccomp profile, compiled by libseccomp the way that runc does it.
class SeccompFilter {
 public:
  // Null is no profile.
  explicit SeccompFilter(const Json& profile);

  // Makes the call in a child under the filter. It names no event, so nothing is ever opened.
  [[nodiscard]] bool letsThrough(const PerfCall& call) const;

 private:
  std::string program_;
};

}  // namespace runslot
