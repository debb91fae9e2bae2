#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>

#include "core/base/clock.h"
#include "core/base/fd.h"
#include "core/base/text.h"

namespace runslot {

inline constexpr std::string_view kSystemPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The exit codes of a program that runs a command, as `timeout` has them.
inline constexpr int kTimedOut = 124;
inline constexpr int kFailed = 125;
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

[[nodiscard]] std::optional<std::string> environment(const char* name);

// "NAME=value" for those of the names that are set, for a helper's environment.
[[nodiscard]] Strings inherited(std::initializer_list<const char*> names);

// Searches PATH, then the system's folders: Podman's `delete` gets no PATH.
[[nodiscard]] std::optional<Path> findProgram(std::string_view name);

// Another of our programs, beside this one.
[[nodiscard]] Path sibling(std::string_view name);

// The same, but throws unless it can be executed.
[[nodiscard]] Path requireSibling(std::string_view name);

// For exec calls; points into `strings`.
[[nodiscard]] std::vector<char*> cStrings(const Strings& strings);

// Invalid if the process is gone.
[[nodiscard]] UniqueFd openPidfd(pid_t pid);
[[nodiscard]] bool waitReadable(int fd, Nanos limit);

// 128 plus the signal for a process that was killed, as shells and Docker report it.
[[nodiscard]] int exitCodeOf(int wait_status);

// Ends this process with the exit code or signal in `wait_status`.
[[noreturn]] void exitAs(int wait_status);

struct Captured {
  int code = 0;
  std::string out;
  std::string err;
};

// A helper that runs beside us. It inherits no descriptor and, but for `env`, no environment.
class BackgroundCall {
 public:
  // Throws if it cannot start.
  BackgroundCall(const Strings& argv, std::string_view input, Strings env);
  BackgroundCall(const BackgroundCall&) = delete;
  BackgroundCall& operator=(const BackgroundCall&) = delete;
  // Kills it, if it still runs.
  ~BackgroundCall();

  // Readable once it has ended.
  [[nodiscard]] int fd() const { return exit_.get(); }
  // Waits for its end.
  [[nodiscard]] Captured result();

 private:
  UniqueFd out_;
  UniqueFd err_;
  UniqueFd exit_;
  pid_t pid_ = 0;
};

// Runs such a helper to its end. Throws if it has to be killed after `limit`.
[[nodiscard]] Captured capture(const Strings& argv, Nanos limit, std::string_view input = {},
                               Strings env = {});

// Runs a helper, and gives its standard output. If the helper fails, throws with the helper's own
// message.
std::string outputOf(const Strings& argv, Nanos limit, std::string_view input = {});

// Runs a tool with our own environment, and passes on each line of its output as it comes. Throws
// if it cannot start, or says nothing for `patience`. `out` stays empty.
[[nodiscard]] Captured captureLines(const Strings& argv, Nanos patience,
                                    const std::function<void(std::string_view)>& take);

// A child that stands in for this process: it inherits everything, and gets our signals. Once it
// has ended, it stays a zombie for as long as this object lives, and our signals are dropped.
class SignalForwarder {
 public:
  explicit SignalForwarder(const Strings& argv, int stdin_fd = -1, int stdout_fd = -1);
  explicit SignalForwarder(pid_t child);
  SignalForwarder(const SignalForwarder&) = delete;
  SignalForwarder& operator=(const SignalForwarder&) = delete;
  ~SignalForwarder();

  // The wait status, or nothing if it still runs after `limit`.
  std::optional<int> waitFor(Nanos limit);
  int wait();
  // Waits for one signal and passes it on. False if none comes within `limit`.
  bool passOnSignal(Nanos limit);

  // Whether we have been told to end, as by SIGTERM or Ctrl-C.
  [[nodiscard]] bool wasToldToEnd() const { return told_to_end_; }
  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
  bool told_to_end_ = false;
  sigset_t mask_{};
};

// If our caller has closed descriptor 0, 1 or 2, a file of ours could get that number, and our
// messages would land in it. This fills the gaps with descriptors that close on exec.
void reserveStandardDescriptors();

// Forks a process that outlives this one, in its own session, with no descriptor of ours but those
// in `keep`. Returns 0 in the child.
pid_t forkDetached(const char* name, std::vector<int> keep = {});

}  // namespace runslot
