#pragma once

#include <sys/socket.h>

#include "core/condor/identity.h"
#include "core/model/run.h"
#include "core/policy/config.h"

namespace runslot {

// A starter that we have wrapped.
struct Starter {
  Process process;
  std::string key;     // of the run that its job will be
  Envelope envelope;   // without its leaf, which the starter has yet to make
  std::string startd;  // the address of its startd
  std::optional<std::string> slot;
  std::string subsystem_name;  // its -local-name, which selects settings of HTCondor's
  Strings settings;            // those of its environment variables that configure HTCondor
};

// The cgroup that the starter has made in the envelope for this process, once the process is in it.
[[nodiscard]] std::optional<std::string> awaitLeaf(const Starter& starter, const Process& process);

// Whether its job is a Docker container, which gets its grant from the runtime's wrapper.
[[nodiscard]] bool runsDockerJob(const Starter& starter);

// The run for the job whose first process this is. Throws a Refusal for an ask that is not allowed.
[[nodiscard]] Run draftPlainJob(const Config& config, const Starter& starter, const ucred& first,
                                const std::string& leaf);

// Puts a process that the starter has started under all of the run's grant.
void bringUnderGrant(const Run& run, pid_t process);

}  // namespace runslot
