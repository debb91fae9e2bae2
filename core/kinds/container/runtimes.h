#pragma once

#include "core/policy/config.h"

namespace runslot {

// The real runtime. Throws if there is none, or if it is this wrapper.
[[nodiscard]] Path findRuntime(const Config& config);

// Whether it is known to be crun, or runc, by its name.
[[nodiscard]] bool isCrun(const Path& runtime);
[[nodiscard]] bool isRunc(const Path& runtime);

}  // namespace runslot
