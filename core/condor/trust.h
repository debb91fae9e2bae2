#pragma once

#include <optional>
#include <string>

#include "core/base/text.h"

// What we believe of a plain job. Each decision here rests on facts that the job cannot choose.
namespace runslot {

// What is known of a process that has connected to a starter's socket.
struct CallerFacts {
  bool is_starters_child = false;
  bool is_in_envelope = false;  // only the starter can have put it there
  // It has the name that the starter gives the job's wrapper. Any program can take that name, but
  // the real wrapper cannot shed it.
  bool named_as_wrapper = false;
  bool may_still_be_moved = false;  // on cgroup v1 the starter moves the job after its exec
  bool job_is_running = false;
};

enum class Caller {
  stranger,   // gets no answer
  script,     // a PreCmd or PostCmd that has executed our wrapper, which then does nothing
  unknown,    // ask again soon
  misplaced,  // a job that the starter has left without a cgroup, or a script that passes for one
  job,
  visitor,  // the sshd of condor_ssh_to_job
};

[[nodiscard]] Caller judgeCaller(const CallerFacts& facts);

// The path under which the starter is told of the job's wrapper. No script uses it by accident.
[[nodiscard]] Path wrapperNameOf(const Path& wrapper);

// The slot that the startd names in a starter's arguments, such as "slot1_2" or "gpu1_2".
[[nodiscard]] std::optional<std::string> slotInArguments(const Strings& arguments);

// The word after a flag. Empty if there is none.
[[nodiscard]] std::string valueAfter(const Strings& arguments, std::string_view flag);

}  // namespace runslot
