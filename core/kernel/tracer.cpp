#include "core/kernel/tracer.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/error.h"

namespace runslot {

ChildExitTracer::ChildExitTracer(pid_t parent) : parent_(parent) {
  if (::ptrace(PTRACE_SEIZE, parent, 0, PTRACE_O_TRACEEXIT) != 0) {
    throw Error(
        fmt::format("cannot trace process {}: {}", parent, std::generic_category().message(errno)),
        "see that kernel.yama.ptrace_scope is below 3, and SELinux's deny_ptrace is off");
  }
}

void ChildExitTracer::passOnSignals(const std::function<bool()>& on_child_exit,
                                    const std::function<bool(int)>& may_exit) const {
  // WNOWAIT leaves the signal with the kernel, which then delivers it even if we die.
  const auto nextStop = [&](siginfo_t& stop) {
    stop = {};
    return ::waitid(P_PID, static_cast<id_t>(parent_), &stop,
                    WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0 &&
           stop.si_pid != 0;
  };
  for (siginfo_t stop; nextStop(stop);) {
    const long signal = stop.si_status & 0xff;
    if (stop.si_code != CLD_TRAPPED) {
      ::waitpid(parent_, nullptr, __WALL | WNOHANG);  // it has ended, and its own parent is next
    } else if (stop.si_status >> 8 == PTRACE_EVENT_EXIT) {
      unsigned long status = 0;
      ::ptrace(PTRACE_GETEVENTMSG, parent_, 0, &status);
      if (!may_exit(static_cast<int>(status))) return;
      ::ptrace(PTRACE_CONT, parent_, 0, 0);
    } else if (stop.si_status >> 8 == PTRACE_EVENT_STOP) {
      // Job control: it stays stopped after SIGSTOP, and goes on after SIGCONT.
      ::ptrace(signal == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, parent_, 0, 0);
    } else {
      ::ptrace(PTRACE_CONT, parent_, 0, signal != SIGCHLD || on_child_exit() ? signal : 0);
    }
  }
}

}  // namespace runslot
