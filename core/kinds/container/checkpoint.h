#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// CRIU would put a restored container back in the cgroups that it was checkpointed from, and give
// them their old CPUs. This writes a configuration that leaves the container where the runtime puts
// it, on top of the one that the spec or the site has, and gives its path.
[[nodiscard]] Path writeCriuConfig(const StateDir& dir, const Json& spec);

}  // namespace runslot
