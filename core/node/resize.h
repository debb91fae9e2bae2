#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// What a running job is to have from now on.
struct Resize {
  CpuRequest cpus;
  Resources resources;
  bool to_backfill = false;
};

// A resize has three steps: tryResize() checks it, the caller makes its own changes, and the resize
// is applied. The first and the last throw if the new request is refused, and the old grant stays.

// Gives the quota that stays in force until the resize is applied.
[[nodiscard]] Quota tryResize(const StateDir& dir, const Run& run, const Resize& wanted);

void resize(const StateDir& dir, const Run& run, const Resize& wanted);

// crun sets a quota on both of its levels, which would split the count of throttled time. Writing
// it again leaves it on one.
[[nodiscard]] bool hasQuotaTwice(const Run& run);

// Copies to the envelope those of the leaf's settings that act only among siblings.
void mirrorLeaf(const Run& run);

}  // namespace runslot
