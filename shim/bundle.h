#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// Replaces a bundle's config.json. Several containers may be created from one bundle at once, so
// this first waits until the previous container's runtime has read its spec.
void replaceSpec(const Path& file, const Json& spec, const StateDir& dir);

}  // namespace runslot
