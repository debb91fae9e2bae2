#pragma once

#include "core/kernel/envelope.h"

namespace runslot {

// Some settings act only against a cgroup's siblings, or only as far as its parent has them too:
// memory protection, I/O weights, cpu.idle. The runtime puts them on the leaf, which is alone in
// the envelope, so this copies them up to the envelope. A backfill job's envelope keeps cpu.idle.
void mirrorLeafSettings(const Envelope& envelope, bool stays_idle);

// Copies the CPU weight likewise, for a job whose weight we do not set. The leaf has the value as
// the runtime converted it.
void mirrorLeafWeight(const Envelope& envelope);

}  // namespace runslot
