#include "core/kernel/guarded_read.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "core/base/files.h"
#include "core/base/subprocess.h"

namespace runslot {
namespace {

struct FileRead {
  int fd;
  long size = -1;
  bool blocked = false;
  std::array<char, 2048> text;
};

struct SharedReads {
  std::vector<FileRead> all;
  std::atomic<std::size_t> next = 0;
};

// The child has its parent's memory and descriptors, so it makes only plain system calls.
__attribute__((no_sanitize("address"))) void readTheRest(SharedReads& reads) {
  for (; reads.next < reads.all.size(); ++reads.next) {
    FileRead& read = reads.all[reads.next];
    read.size = ::syscall(SYS_pread64, read.fd, &read.text, sizeof read.text, 0L);
  }
}

__attribute__((no_sanitize("address"))) int readInChild(void* reads) {
  ::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  readTheRest(*static_cast<SharedReads*>(reads));
  return 0;
}

// A child that only waits for a CPU is not blocked, however long that takes.
bool isBlocked(pid_t child) {
  const std::string status = readIfPresent(fmt::format("/proc/{}/status", child)).value_or("");
  return status.find("\nState:\tD") != std::string::npos;
}

// Lets one child read on, up to the end or past the file that blocks it.
void readWithOneChild(SharedReads& reads) {
  alignas(16) std::array<char, 16384> stack;
  sigset_t all;
  sigset_t mask;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &mask);
  int pidfd = -1;
  // The child's exit sends no SIGCHLD, so no other part of the program notices it.
  const pid_t child = ::clone(readInChild, stack.data() + stack.size(),
                              CLONE_VM | CLONE_FILES | CLONE_FS | CLONE_PIDFD, &reads, &pidfd);
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  // At the process limit no child can be made. Read directly then, since a job's end must still be
  // seen.
  if (child < 0) return readTheRest(reads);
  const UniqueFd exit(pidfd);
  std::size_t awaited = 0;
  bool blocked = false;
  while (exit && !blocked) {
    awaited = reads.next;
    if (waitReadable(exit.get(), 20ms)) break;
    blocked = isBlocked(child) && reads.next == awaited;
  }
  if (blocked) ::kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, __WALL));
  if (blocked && reads.next == awaited && awaited < reads.all.size())
    reads.all[reads.next++].blocked = true;
}

}  // namespace

std::vector<std::optional<std::string>> readUnlessBlocked(const std::vector<UniqueFd>& files) {
  SharedReads reads;
  reads.all.reserve(files.size());
  for (const UniqueFd& file : files) reads.all.push_back({file.get()});
  while (reads.next < files.size()) readWithOneChild(reads);
  std::vector<std::optional<std::string>> texts;
  for (const FileRead& read : reads.all) {
    auto& text = texts.emplace_back();
    if (!read.blocked)
      text.emplace(read.text.data(), static_cast<std::size_t>(std::max(read.size, 0L)));
  }
  return texts;
}

}  // namespace runslot
