#pragma once

#include <string>

#include "core/base/json.h"

namespace runslot {

// Edits a spec and logs each change, so that it can be shown and undone. Paths are like
// "linux/seccomp/syscalls/3/names".
class SpecEditor {
 public:
  explicit SpecEditor(Json spec) : spec_(std::move(spec)) {}

  void set(const std::string& path, Json value);
  void erase(const std::string& path);
  void append(const std::string& list, Json value);
  void removeAt(const std::string& list, std::size_t index);

  [[nodiscard]] const Json& spec() const { return spec_; }
  [[nodiscard]] Json take() && { return std::move(spec_); }
  // Objects with "path", and with "before" and "after", or "added", or "removed" and "index".
  [[nodiscard]] const Json& log() const { return log_; }

  // Makes sure that there is a list at the path.
  Json& list(const std::string& path);

 private:
  Json spec_;
  Json log_ = Json::array();
};

// Takes the logged changes back. What somebody has changed again since stays as they left it.
[[nodiscard]] Json undoEdits(Json spec, const Json& log);

}  // namespace runslot
