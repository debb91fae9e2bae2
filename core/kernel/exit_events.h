#pragma once

#include <map>
#include <vector>

#include "core/base/fd.h"

// The kernel's process connector, which tells the wait status of someone else's child. Each socket
// that listens adds to the cost of every fork on the node.
namespace runslot {

// False from Linux 6.15, where a pidfd tells the same. Only root on the host itself can listen.
[[nodiscard]] bool needsExitEvents();

// The socket reports no process until filterExits() names some.
[[nodiscard]] UniqueFd listenForExits();

// From now on the socket hears of these processes, and of no others.
void filterExits(const UniqueFd& socket, const std::vector<pid_t>& pids);

// The wait statuses that have come, by pid. Never waits.
[[nodiscard]] std::map<pid_t, int> takeExits(const UniqueFd& socket);

}  // namespace runslot
