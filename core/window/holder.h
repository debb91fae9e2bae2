#pragma once

#include <functional>
#include <string>

#include "core/store/state_dir.h"

namespace runslot {

// This process's turn to have the node alone. The node is closed from construction to close(). A
// detached guard reopens it if this process dies, and this process replaces a guard that dies.
class WindowHolder {
 public:
  // Fills in the window's id, token, holder and times.
  WindowHolder(StateDir dir, Window window, const WindowSettings& settings);
  WindowHolder(const WindowHolder&) = delete;
  WindowHolder& operator=(const WindowHolder&) = delete;
  ~WindowHolder();

  // Takes the next steps towards a quiet node, and lists what is still awaited. Once the list is
  // empty, the window is open.
  [[nodiscard]] Strings advance();

  // Call this a few times a second. False once the window's time is up, or the window is gone.
  [[nodiscard]] bool keep();

  void close(const Json& findings);

  [[nodiscard]] const Window& window() const { return window_; }

 private:
  void startGuard();
  void store();
  [[nodiscard]] Strings jobsLeft();
  [[nodiscard]] Strings freezeRest(const std::vector<Run>& runs);

  StateDir dir_;
  Window window_;
  Strings foreign_names_;
  std::vector<Cgroup> foreign_;
  bool counted_ = false;       // the runs have been read once
  std::vector<Run> draining_;  // those that had not ended when we last looked
  Nanos next_count_{};
  bool closed_ = false;
};

}  // namespace runslot
