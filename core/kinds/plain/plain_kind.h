#pragma once

#include "core/run/job_kind.h"

namespace runslot {

// A job of HTCondor's that is no OCI container. Its run lasts as long as its starter, which stands
// for its first process: the job's own can come and go, as one that checkpoints itself does.
[[nodiscard]] const JobKind& plainKind();

}  // namespace runslot
