#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/fd.h"

namespace runslot {

// Reads the start of files of /proc whose reader the kernel can put to sleep for ever, as it does
// with the `stat` of a process that is stuck in an exec. Only SIGKILL ends that sleep, so a
// short-lived child makes the reads. Gives nullopt for a file on which the child is found asleep,
// and empty text for one whose read fails.
[[nodiscard]] std::vector<std::optional<std::string>> readUnlessBlocked(
    const std::vector<UniqueFd>& files);

}  // namespace runslot
