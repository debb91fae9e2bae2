#pragma once

#include "core/condor/starter_settings.h"
#include "core/store/state_dir.h"

namespace runslot {

// A starter that we have wrapped. It has a socket, and beside that a note with all of this.
struct Starter {
  Process process;
  std::string key;    // of the run that its job will be
  Envelope envelope;  // without its leaf, which the starter has yet to make
  Path state_dir;
  std::string startd;  // the address of its startd
  std::optional<std::string> slot;
  std::string local_name;  // selects settings of HTCondor's
  Strings environment;     // those of its variables that configure HTCondor

  [[nodiscard]] std::string setting(const std::string& name) const;
  [[nodiscard]] Path socket() const;
};

// Leaves its note, and gives its socket.
[[nodiscard]] UniqueFd registerStarter(const Starter& starter);
[[nodiscard]] std::optional<Starter> loadStarter(pid_t pid);

// For a starter that has ended. The starter makes the envelope for a job without a run too, and
// that job must not outlive it either.
void forgetStarter(const Starter& starter);
// The same for each one whose supervisor was killed.
void sweepStarters();

// After a `condor_reconfig`.
void forgetSettings();

}  // namespace runslot
