#pragma once

#include "shim/command_line.h"

namespace runslot {

// Every call but those that create a container.
[[noreturn]] void forwardCall(const CommandLine& line);

}  // namespace runslot
