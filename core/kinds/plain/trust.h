#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/base/cpuset.h"
#include "core/base/text.h"

// What root believes of a plain job, where each fact comes from, and the worst that the job can do:
//
// - Which process is the job: the starter's child that the starter has put in the envelope. A
//   PreCmd or PostCmd that poses as our wrapper only sends its own job back to the queue.
// - Its slot: the starter's arguments. Its affinity: the startd's list, or the site's settings.
// - Its CPUs and memory limit: root's files in its cgroup, and above 100 CPUs the startd. A false
//   .machine.ad only delays its own start or grant.
// - Whether it is backfill: the startd, or its own word. A job that denies its backfill slot owns
//   CPUs until the startd answers, in about a second. A job that claims to be backfill is capped.
// - Its id, owner and group: the startd. The job chooses its group, which is therefore cut to 256
//   bytes and read last.
// - That it could not be executed: its wrapper. This holds only its own job, and counts as never
//   started only within 0.5 s of CPU time and 10 s of its first start.
// - The signals that end it: its .job.ad. It can have itself killed while it is frozen.
// - Its rank and chirp port: its .job.ad and .chirp.config. It can spoil its own sum, or send the
//   reports to another loopback port, from a socket of its own user whose answers nobody reads.
// - Its asks and GPUs: its environment. Policy decides on asks, and GPUs only steer its CPUs.
// - Its exit and its usage: the kernel. It can spoil only the figures in its own ad.
//
// Any user can connect to a supervisor's socket until the job has come. The supervisor reads
// nothing from such peers, and rests for 50 ms after each batch of them.
namespace runslot {

// What is known of a child of the starter that has connected to its socket.
struct CallerFacts {
  bool is_in_envelope = false;  // only the starter can have put it there
  // It has the name that the starter gives the job's wrapper. Any program can take that name, but
  // the real wrapper cannot shed it.
  bool named_as_wrapper = false;
  bool may_still_be_moved = false;  // on cgroup v1 the starter moves the job after its exec
  bool job_is_running = false;
};

enum class WrapperRole {
  script,     // a PreCmd or PostCmd that has executed our wrapper, which then does nothing
  unknown,    // ask again soon
  misplaced,  // a job that the starter has left without a cgroup, or a script that passes for one
  job,
  ssh_session,  // the sshd of condor_ssh_to_job
};

[[nodiscard]] WrapperRole judgeCaller(const CallerFacts& facts);

// The path under which the starter is told of the job's wrapper. No script uses it by accident.
[[nodiscard]] Path wrapperNameOf(const Path& wrapper);

// HTCondor gives a job's cgroup this weight for each CPU of its slot.
inline constexpr int kWeightPerCpu = 100;

// On cgroup v2, a slot of more than 100 CPUs exceeds the highest weight, and its cgroup keeps the
// weight of one CPU. Then only the startd knows the count. `claimed` is from the job's .machine.ad,
// which the job can forge, so it decides only whether the job's start waits for the startd's
// answer.
[[nodiscard]] bool isBeyondWeights(std::optional<double> claimed);
// There is no weight at all where nobody has handed the cpu controller down, as in a container.
[[nodiscard]] double cpusOfSlot(std::optional<int> weight, std::optional<double> told_by_startd);

// The CPUs to which the starter binds its job, if any. The job's owner can change the affinity that
// its process has, so this follows the starter's own rule (OsProc::makeCpuAffinityMask).
[[nodiscard]] std::optional<CpuSet> assignedCpus(
    const Strings& starters_environment, const std::string& slot,
    const std::function<std::string(const std::string&)>& setting);

struct DeliveryFacts {
  bool written = false;      // the figures were in place before the starter heard of the exit
  bool oom_killed = false;   // the starter then reports a hold, and the shadow takes no more
  int starters_status = -1;  // as wait(2) gives it
};
[[nodiscard]] bool wasDelivered(const DeliveryFacts& facts);

}  // namespace runslot
