#pragma once

#include "core/condor/starter_settings.h"
#include "core/store/state_dir.h"

namespace runslot {

// A starter that we have wrapped. Beside its socket lies a note: a file with this struct in it.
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

// Writes the starter's note, and gives its socket.
[[nodiscard]] UniqueFd registerStarter(const Starter& starter);
[[nodiscard]] std::optional<Starter> loadStarter(pid_t pid);

// Cleans up after a starter that has ended. Even a job without a run has an envelope, and must not
// outlive its starter.
void forgetStarter(const Starter& starter);
// Calls forgetStarter() for each ended starter whose supervisor was killed.
void sweepStarters();

// Drops the cached settings of HTCondor, after a `condor_reconfig`.
void forgetSettings();

}  // namespace runslot
