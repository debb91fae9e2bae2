#include "core/kinds/command/child.h"

#include <grp.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "core/base/files.h"
#include "core/base/library.h"
#include "core/base/log.h"
#include "core/base/sockets.h"
#include "core/base/subprocess.h"
#include "core/kernel/process_tree.h"
#include "core/kernel/seccomp.h"
#include "core/kinds/command/leftovers.h"

namespace runslot {
namespace {

constinit SharedLibrary libcap("libcap.so.2");
RUNSLOT_IMPORT(libcap, cap_free);
RUNSLOT_IMPORT(libcap, cap_from_text);
RUNSLOT_IMPORT(libcap, cap_set_proc);

void becomeUser(const User& user, bool with_perfmon) {
  ::prctl(PR_SET_KEEPCAPS, with_perfmon ? 1 : 0);
  if (::setgroups(user.groups.size(), user.groups.data()) != 0 ||
      ::setresgid(user.gid, user.gid, user.gid) != 0 ||
      ::setresuid(user.uid, user.uid, user.uid) != 0)
    throwErrno("become the user", user.name);
  if (with_perfmon && user.uid != 0) {
    // Only an ambient capability outlasts an exec by a user who is not root.
    cap_t kept = cap_from_text("cap_perfmon=pi");
    if (cap_set_proc(kept) != 0 ||
        ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_PERFMON, 0, 0) != 0)
      throwErrno("keep", "CAP_PERFMON");
    cap_free(kept);
  }
  ::setenv("HOME", user.home.c_str(), 1);
  for (const char* name : {"USER", "LOGNAME"}) ::setenv(name, user.name.c_str(), 1);
}

[[noreturn]] void fail(int code, const std::string& message) {
  attempt("report an error",
          [&] { writeAll(2, fmt::format("runslot: {}\n", printable(message)), "standard error"); });
  ::_exit(code);
}

// This process stays as the reaper, and its child goes on to be the command.
void forkBelowReaper(Cgroup cgroup) {
  // Blocked until the reaper can pass them on.
  sigset_t all;
  sigset_t mask;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, &mask);
  const sighandler_t on_sigchld = std::signal(SIGCHLD, SIG_DFL);
  const pid_t first = ::fork();
  if (first < 0) fail(kFailed, SystemError("start", "the command", errno).what());
  if (first > 0) {
    ::prctl(PR_SET_NAME, "runslot-reaper");
    cgroup.tree->reaper = Process::self();
    reapTree(cgroup, first);
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGCHLD, on_sigchld);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
}

// The child's side. It sends what went wrong, or nothing, and then waits for a byte.
[[noreturn]] void prepareAndWait(const Run& run, const Command& command, const UniqueFd& socket) {
  const Envelope& envelope = run.envelope;
  const auto failure = failureOf("prepare a command", [&] {
    // Set the affinity before joining, so that a later move of the job's threads is not
    // overwritten.
    if (run.enforced() && envelope.heldByAffinity()) setOwnAffinity(run.grant.cpus);
    if (envelope.cgroup.tree) adoptOrphans();
    envelope.cgroup.moveHere(0);
    if (run.enforced() && !envelope.heldByAffinity()) clearAffinity(0);
    if (run.enforced() && run.perf != PerfMode::node)
      loadPerfFilter(run.perf == PerfMode::self, envelope.controllers.has_value());
  });
  if (failure) ::send(socket.get(), failure->data(), failure->size(), MSG_NOSIGNAL);
  ::shutdown(socket.get(), SHUT_WR);
  if (char go = 0; failure || TEMP_FAILURE_RETRY(::read(socket.get(), &go, 1)) != 1)
    ::_exit(kFailed);
  if (envelope.cgroup.tree) forkBelowReaper(envelope.cgroup);
  becomeCommand(command, run.enforced() && run.perf == PerfMode::node);
}

}  // namespace

void becomeCommand(const Command& command, bool with_perfmon) {
  try {
    if (command.user) becomeUser(*command.user, with_perfmon);
  } catch (const Error& error) {
    fail(kFailed, error.what());
  }
  ::execvp(command.argv.front().c_str(), cStrings(command.argv).data());
  const int error = errno;
  fail(error == ENOENT ? kNotFound : kCannotRun,
       fmt::format("cannot run {}: {}", inQuotes(command.argv.front()),
                   error == ENOENT ? "no such command; check its name, and PATH"
                                   : fmt::format("{}; check that its user may execute it",
                                                 std::generic_category().message(error))));
}

HeldChild::HeldChild(const Run& run, const Command& command, sighandler_t on_sigchld) {
  std::array ends = socketPair();
  socket_ = std::move(ends[0]);
  {
    const UniqueFd theirs = std::move(ends[1]);
    if ((pid_ = ::fork()) < 0) throwErrno("start", command.argv.front());
    if (pid_ == 0) {
      socket_ = {};
      std::signal(SIGCHLD, on_sigchld);
      for (std::string_view value : run.variables) {
        const std::string name(takeUntil(value, '='));
        ::setenv(name.c_str(), std::string(value).c_str(), 0);
      }
      prepareAndWait(run, command, theirs);
    }
  }
  const std::string failure = readAll(socket_.get(), "the command's set-up");
  if (failure.empty()) return;
  ::waitpid(pid_, nullptr, 0);
  throw Error("cannot start the command", failure);
}

void HeldChild::release() const { ::send(socket_.get(), "", 1, MSG_NOSIGNAL); }

}  // namespace runslot
