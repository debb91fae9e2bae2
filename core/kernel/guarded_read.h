#pragma once

#include <optional>
#include <string>

namespace runslot {

// Reads the start of a file of /proc whose reader the kernel can put to sleep for ever, as it does
// with the `stat` of a process that is stuck in an exec. Only SIGKILL ends that sleep, so a
// short-lived child makes the read. Gives nullopt if the child is found asleep, and empty text if
// the read fails.
[[nodiscard]] std::optional<std::string> readUnlessBlocked(int fd);

}  // namespace runslot
