#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "core/base/fd.h"
#include "core/base/json.h"

namespace runslot {

// What /proc/PID/stat says.
struct ProcessStat {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string command;
  bool ended = false;
  bool at_work = false;       // it runs, or waits for a CPU or a disk
  bool stopped = false;       // by a signal or a debugger
  bool in_exec = false;       // stuck in an exec, so its times and its start are unknown
  bool has_executed = false;  // since it was forked
  Nanos cpu{};
  Nanos children_cpu{};  // of the children that it has waited for
  std::uint64_t start_ticks = 0;
  Nanos system_cpu{};  // the kernel's parts of those two
  Nanos children_system_cpu{};
  int wait_status = 0;  // of a zombie; 0 for a reader that may not trace it
};

[[nodiscard]] std::optional<ProcessStat> parseProcessStat(std::string_view text);
// Never blocks for long, even if the process is stuck in an exec.
[[nodiscard]] std::optional<ProcessStat> readProcessStat(pid_t pid);
// Visits each process soon after reading it.
void forEachProcess(const std::function<void(ProcessStat)>& visit);
[[nodiscard]] std::vector<ProcessStat> allProcesses();

// A process. Its start time tells it apart from a later process with the same pid.
struct Process {
  pid_t pid = 0;
  std::uint64_t start_ticks = 0;

  // Never alive if there is no such process.
  [[nodiscard]] static Process of(pid_t pid);
  [[nodiscard]] static Process self() { return of(::getpid()); }

  [[nodiscard]] std::optional<ProcessStat> stat() const;
  [[nodiscard]] bool alive() const;
  // Readable once the process has ended; invalid if it is already gone.
  [[nodiscard]] UniqueFd watch() const;
  bool waitForExit(Nanos limit) const;  // NOLINT(modernize-use-nodiscard)
  void signal(int number) const;
  bool operator==(const Process&) const = default;
};
RUNSLOT_JSON_DECLARE(Process);

// Whether the kernel shows us this process's exit status while it is a zombie.
[[nodiscard]] bool mayInspect(pid_t pid);

// The wait status of someone else's child, once it is reaped. Needs Linux 6.15.
[[nodiscard]] std::optional<int> reapedStatus(const UniqueFd& pidfd);

// False in a user namespace, where uid 0 owns no cgroups.
[[nodiscard]] bool isRealRoot();

// Lets a process (0: this one) and its future children use any CPU that their cpuset allows.
void clearAffinity(pid_t pid);
// Sets one thread's affinity. Changes nothing if the thread's cpuset has none of these CPUs.
void setAffinity(pid_t thread, const CpuSet& cpus);
void setOwnAffinity(const CpuSet& cpus);
[[nodiscard]] CpuSet affinityOf(pid_t pid);

// The signals that have been sent to a process and not taken yet. Bit 0 is signal 1.
[[nodiscard]] std::uint64_t pendingSignals(pid_t pid);

// Whether it runs under a seccomp filter.
[[nodiscard]] bool isFiltered(pid_t pid);

// Its command line, less any empty words.
[[nodiscard]] Strings argumentsOf(pid_t process);

// The environment that a process began with.
class FirstEnvironment {
 public:
  explicit FirstEnvironment(pid_t process);
  [[nodiscard]] std::optional<std::string> operator[](std::string_view name) const;

 private:
  std::string text_;
};

}  // namespace runslot
