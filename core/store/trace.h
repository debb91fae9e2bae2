#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// A file in state_dir/traces with a line of JSON for each sample. There are none until an admin
// makes that folder. Nothing here throws.
class Trace {
 public:
  Trace() = default;
  [[nodiscard]] static Trace begin(const StateDir& dir, std::string_view name);
  // Continues a trace, if it has been begun.
  [[nodiscard]] static Trace resume(const StateDir& dir, std::string_view name);

  // Whether it is being written.
  explicit operator bool() const { return static_cast<bool>(fd_); }

  // The trace stops for good when its file system is nearly full.
  void write(const Json& line);

 private:
  Trace(Path file, int flags);

  Path file_;
  UniqueFd fd_;
};

}  // namespace runslot
