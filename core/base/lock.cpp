#include "core/base/lock.h"

#include <sys/file.h>
#include <sys/time.h>

#include <algorithm>
#include <csignal>

#include "core/base/error.h"
#include "core/base/files.h"

namespace runslot {
namespace {

// Interrupts a blocking call once in each period. Sleeping in the kernel's queue, unlike polling,
// hands the lock on at once. Restores the signal's handling afterwards.
class Ticker {
 public:
  explicit Ticker(Nanos period) {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    ::sigaction(SIGALRM, &action, &action_);
    sigset_t alarm;
    ::sigemptyset(&alarm);
    ::sigaddset(&alarm, SIGALRM);
    ::sigprocmask(SIG_UNBLOCK, &alarm, &mask_);
    const timeval each{period / 1s, period % 1s / 1us};
    const itimerval tick{each, each};
    ::setitimer(ITIMER_REAL, &tick, &timer_);
  }
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    ::setitimer(ITIMER_REAL, &timer_, nullptr);
    ::sigprocmask(SIG_SETMASK, &mask_, nullptr);
    ::sigaction(SIGALRM, &action_, nullptr);
  }

 private:
  struct sigaction action_ {};
  sigset_t mask_{};
  itimerval timer_{};
};

template <typename Attempt>
void acquire(const Path& file, Nanos patience, Attempt attempt) {
  if (attempt(false) == 0) return;
  const Nanos deadline = uptime() + patience;
  // Tick rarely, since each tick costs a waiter its place in the queue. But tick, since a waiter
  // ahead may have been frozen.
  const Ticker ticker(std::clamp<Nanos>(patience, 1ms, 1s));
  while (attempt(true) != 0) {
    if (errno != EINTR) throwErrno("lock", file);
    if (uptime() < deadline) continue;
    if (attempt(false) == 0) return;
    throw Timeout(fmt::format("{} has been locked for more than {:g} s", file, toSeconds(patience)),
                  "find the holder with `lslocks`, and resume or kill it");
  }
}

}  // namespace

Lock::Lock(const Path& file, Nanos patience) : fd_(openFile(file, O_RDWR | O_CREAT | O_NOFOLLOW)) {
  acquire(file, patience,
          [&](bool wait) { return ::flock(fd_.get(), wait ? LOCK_EX : LOCK_EX | LOCK_NB); });
}

Lock::Lock(const Path& file, std::string_view name, Nanos patience)
    : fd_(openFile(file, O_RDWR | O_CREAT | O_NOFOLLOW)) {
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = std::stoll(digest(name).substr(0, 15), nullptr, 16);
  range.l_len = 1;
  acquire(file, patience,
          [&](bool wait) { return ::fcntl(fd_.get(), wait ? F_OFD_SETLKW : F_OFD_SETLK, &range); });
}

}  // namespace runslot
