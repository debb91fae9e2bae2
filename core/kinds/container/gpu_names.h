#pragma once

#include "core/base/json.h"

namespace runslot {

// What a spec calls its GPUs. The first of these that has any counts: its devices, its CDI
// annotations, those that HTCondor has `assigned`, and those that are `visible` to NVIDIA's
// runtime. The last may come from the image. Never throws for what the spec holds.
[[nodiscard]] Strings gpuNamesInSpec(const Json& spec, std::string_view assigned,
                                     std::string_view visible);

}  // namespace runslot
