#pragma once

#include "core/base/text.h"

namespace runslot {

// The system call ABIs that this node's kernel can run, as a seccomp profile names them.
[[nodiscard]] Strings nodeAbis();

}  // namespace runslot
