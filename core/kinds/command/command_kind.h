#pragma once

#include "core/run/job_kind.h"

namespace runslot {

// A job of `runslot run`.
[[nodiscard]] const JobKind& commandKind();

}  // namespace runslot
