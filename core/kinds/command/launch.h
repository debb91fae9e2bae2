#pragma once

#include <functional>

#include "core/kinds/command/child.h"
#include "core/policy/config.h"

namespace runslot {

// What `runslot run` asks for.
struct CommandRequest {
  Command command;
  double cpus = 0;                // 0 is no request
  std::int64_t memory_bytes = 0;  // 0 is no limit
  Asks asks;
  Strings gpus;
  std::string owner;
  std::optional<std::string> name;  // absent means the program's name
  bool in_private_pool = false;
  bool waits = false;  // for CPUs of its own
};

[[nodiscard]] Subject subjectOf(const CommandRequest& request);

struct CommandResult {
  int wait_status = 0;  // of its first process
  std::optional<Record> record;
};

// Runs the command as a job, with our descriptors and signals, until its last process has ended. If
// the job has to wait, `on_wait` gets the reason. After a wait for CPUs, `load_again` gives the
// current config.
[[nodiscard]] CommandResult runAsJob(const Config& config, const CommandRequest& request,
                                     const std::function<Config()>& load_again,
                                     const std::function<void(const std::string&)>& on_wait);

}  // namespace runslot
