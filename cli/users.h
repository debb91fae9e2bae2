#pragma once

#include <sys/types.h>

#include <string>

namespace runslot {

// The number, if the user has no name.
[[nodiscard]] std::string userName(uid_t uid);

// Who has called us, through sudo too.
[[nodiscard]] std::string callerName();

}  // namespace runslot
