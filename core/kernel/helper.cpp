#include "core/kernel/helper.h"

#include <sys/wait.h>

#include <cstring>

#include "core/base/error.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/kernel/systemd.h"

namespace runslot {
namespace {

void moveToHelpersCgroup(pid_t pid) {
  if (::geteuid() != 0 || !systemdRuns()) return;
  attempt("move a helper to its cgroup",
          [&] { viewCgroups().root.child("runslot-helpers").moveHere(pid); });
}

}  // namespace

Process startHelper(const char* name, HelperMove move, const std::function<void()>& work,
                    int keep_fd) {
  if (const pid_t pid = forkDetached(name, std::vector<int>(keep_fd < 0 ? 0 : 1, keep_fd));
      pid > 0) {
    if (move == HelperMove::before_return) moveToHelpersCgroup(pid);
    return Process::of(pid);
  }
  if (move == HelperMove::in_background) moveToHelpersCgroup(0);
  ::_exit(attempt(fmt::format("do the work of {}", name), work) ? 0 : 1);
}

void startUnrelatedHelper(const char* name, const std::vector<int>& keep,
                          const std::function<void()>& work) {
  if (const pid_t between = forkDetached(name, keep); between > 0) {
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(between, &status, 0));
    if (status != 0) throw SystemError("start", name, EAGAIN);
    return;
  }
  // /proc shows the memory in which the environment first stood, whatever is set later.
  for (char** each = environ; *each != nullptr; ++each) std::memset(*each, 0, std::strlen(*each));
  ::clearenv();
  if (const pid_t helper = ::fork(); helper != 0) ::_exit(helper < 0 ? 1 : 0);
  moveToHelpersCgroup(0);
  ::_exit(attempt(fmt::format("do the work of {}", name), work) ? 0 : 1);
}

}  // namespace runslot
