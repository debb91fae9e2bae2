#pragma once

#include "core/kernel/envelope.h"

namespace runslot {

// Some settings act only against a cgroup's siblings, or only as far as its parent has them too:
// memory protection, I/O weights, cpu.idle. The runtime puts them on the leaf, which is alone in
// the envelope, so they are copied up to it. The envelope of backfill stays idle.
void mirrorLeafSettings(const Envelope& envelope, bool stays_idle);

// The same for the CPU weight of a job that gets none from us. The leaf has it in the runtime's
// own conversion.
void mirrorLeafWeight(const Envelope& envelope);

}  // namespace runslot
