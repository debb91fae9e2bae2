#include "core/kernel/guarded_read.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/files.h"
#include "core/base/subprocess.h"

namespace runslot {
namespace {

struct SharedRead {
  int fd;
  long size = -1;
  std::array<char, 2048> text;
};

// The child has its parent's memory and descriptors, so it makes only plain system calls, and must
// not outlive the parent.
__attribute__((no_sanitize("address"))) int readInChild(void* shared) {
  auto* read = static_cast<SharedRead*>(shared);
  ::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  read->size = ::syscall(SYS_read, read->fd, &read->text, sizeof read->text);
  return 0;
}

// A child that only waits for a CPU is not blocked, however long that takes.
bool isBlocked(pid_t child) {
  const std::string status = readIfPresent(fmt::format("/proc/{}/status", child)).value_or("");
  return status.find("\nState:\tD") != std::string::npos;
}

}  // namespace

std::optional<std::string> readUnlessBlocked(int fd) {
  SharedRead read{fd};
  alignas(16) std::array<char, 16384> stack;
  sigset_t all;
  sigset_t mask;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &mask);
  int pidfd = -1;
  // The child's exit sends no SIGCHLD, so no other part of the program notices it.
  const pid_t child = ::clone(readInChild, stack.data() + stack.size(),
                              CLONE_VM | CLONE_FILES | CLONE_FS | CLONE_PIDFD, &read, &pidfd);
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  // At the process limit no child can be made. Read directly then, since a job's end must still be
  // seen.
  if (child < 0) read.size = ::read(fd, read.text.data(), read.text.size());
  const UniqueFd exit(pidfd);
  bool blocked = false;
  while (exit && !blocked && !waitReadable(exit.get(), 20ms)) blocked = isBlocked(child);
  if (blocked) ::kill(child, SIGKILL);
  if (child > 0) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, __WALL));
  if (blocked && read.size < 0) return std::nullopt;
  return std::string(read.text.data(), static_cast<std::size_t>(std::max(read.size, 0L)));
}

}  // namespace runslot
