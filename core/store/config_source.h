#pragma once

#include <optional>
#include <string>

#include "core/policy/config_files.h"

namespace runslot {

// Where the config is. Only the default file may be missing.
struct ConfigSource {
  Path file = kDefaultConfigFile;
  bool named = false;
  bool candidate = false;  // not deployed yet, and so may belong to anyone

  bool private_pool = false;  // its folder has the state and the ledger too

  // The config of a private pool in this folder, which is made if need be. Throws unless it is the
  // caller's alone, and on this host.
  [[nodiscard]] static ConfigSource ofPrivatePool(const Path& folder);
  // The flag's value, else RUNSLOT_CONFIG, else the default.
  [[nodiscard]] static ConfigSource choose(const std::optional<std::string>& flag);

  // For DIR/NAME.json, DIR/NAME.d. Empty for a file of another name, which has no drop-ins.
  [[nodiscard]] Path dropInFolder() const;
  // In the order in which they are read.
  [[nodiscard]] std::vector<Path> dropIns() const;
  // Throws if a file cannot be read, or could have been written by others.
  [[nodiscard]] ConfigFiles files() const;
  // The last change of any file, or of the list of files.
  [[nodiscard]] std::filesystem::file_time_type lastChange() const;

  [[nodiscard]] Config load() const;
  // The same, but a broken config is an error only if it would enforce this job.
  [[nodiscard]] Config loadFor(const Subject& subject) const;
  // Never fails: for calls that a broken config must not block.
  [[nodiscard]] Config salvage() const;
};

}  // namespace runslot
