#pragma once

#include "shim/command_line.h"

namespace runslot {

// `create`, `run` and `restore`: admits the container, rewrites its spec and becomes the runtime.
[[noreturn]] void createContainer(const CommandLine& line);

}  // namespace runslot
