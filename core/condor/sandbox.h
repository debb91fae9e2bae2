#pragma once

#include "core/kernel/process.h"

namespace runslot {

// A job's scratch folder. The files in it are the job's, and so are opened with its rights alone.
struct Sandbox {
  Path scratch;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;

  // Empty if it cannot be read.
  [[nodiscard]] std::string read(const Path& name) const;

  // Where the starter takes chirp requests. Empty if it takes none.
  [[nodiscard]] std::string readChirpConfig() const;

  // To a local port that one of those files names. The socket is the user's, also to a firewall.
  [[nodiscard]] UniqueFd connect(bool is_ipv6, std::uint16_t port) const;

  // The file from which the starter takes the usage that it reports.
  [[nodiscard]] std::string readUpdateAd() const;
  // Adds these lines to it, unless it has figures of ours already.
  void addFirstUsage(const std::string& lines) const;
  // Puts these lines in it, in the place of all but other monitors' usage.
  void writeUsage(const std::string& lines) const;
  // The same for the last figures, which the startd can then no longer replace with earlier ones.
  void writeLastUsage(const std::string& lines) const;
  // For a job that starts again. Takes those figures back, since their energy at each exit would
  // add up to a trace of power, and lets the startd write the file again.
  void reopenUpdateAd() const;
};

// The scratch folder of a starter that has begun its job, by a path that works while the starter
// lives. On LVM, from HTCondor 24.3, it is mounted only in the starter's own mount namespace.
[[nodiscard]] Path scratchOf(const Process& starter);
// Whether that is so. The startd then writes to an empty folder of the same name.
[[nodiscard]] bool hidesScratch(const Process& starter);

}  // namespace runslot
