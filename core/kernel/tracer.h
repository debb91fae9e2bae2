#pragma once

#include <sys/types.h>

#include <functional>

namespace runslot {

// Lets us act on the end of another process's child before that process hears of it. This uses
// ptrace, but sees only signals: the process runs at full speed, and its children are not traced.
// If we die, it goes on as if we had never been there.
class ChildExitTracer {
 public:
  // Throws if the kernel does not let us trace it.
  explicit ChildExitTracer(pid_t parent);

  // To be called whenever we get SIGCHLD, which is how a tracer hears of each stop. `on_child_exit`
  // runs before each SIGCHLD of the parent's own, which is dropped if it returns false: the caller
  // then has to send another. As the parent ends, it stays stopped until a call in which
  // `may_exit`, given its wait status, returns true.
  void passOnSignals(const std::function<bool()>& on_child_exit,
                     const std::function<bool(int)>& may_exit) const;

 private:
  pid_t parent_;
};

}  // namespace runslot
