#pragma once

#include "core/kernel/host.h"

namespace runslot {

// The user who called us, even through sudo.
[[nodiscard]] std::string callerName();

}  // namespace runslot
