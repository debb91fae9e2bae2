#pragma once

#include <functional>

#include "core/kernel/process.h"

namespace runslot {

enum class HelperMove {
  before_return,  // for a caller that may be gone, with all its unit, a moment later
  in_background,  // for a caller that is in a hurry, since a move can take 10 ms
};

// Runs `work` in a process of our own that outlives this one, such as a supervisor. Under systemd
// it moves to the cgroup /runslot-helpers, so that nobody kills, freezes or bills it with the
// caller's unit. A failure of `work` is logged.
Process startHelper(const char* name, HelperMove move, const std::function<void()>& work,
                    int keep_fd = -1);

// The same for a caller whose family is tracked, as HTCondor tracks a starter's: the helper is not
// its child, and has none of its environment. Of its descriptors it has those in `keep`.
void startUnrelatedHelper(const char* name, const std::vector<int>& keep,
                          const std::function<void()>& work);

}  // namespace runslot
