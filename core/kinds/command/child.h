#pragma once

#include <sys/types.h>

#include <csignal>
#include <vector>

#include "core/base/fd.h"
#include "core/model/run.h"

namespace runslot {

struct User {
  std::string name;
  std::string home;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

struct Command {
  Strings argv;
  std::optional<User> user;  // absent keeps the caller's
};

// Becomes the command, as its user. If that fails, it says why and exits as env(1) would.
[[noreturn]] void becomeCommand(const Command& command, bool with_perfmon = false);

// The first process of a command: in its envelope, under its perf mode, and not yet executed.
class HeldChild {
 public:
  HeldChild(const Run& run, const Command& command, sighandler_t on_sigchld);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Lets the child execute the command. A child that is never released exits when we do.
  void release() const;

 private:
  pid_t pid_ = 0;
  UniqueFd socket_;
};

}  // namespace runslot
