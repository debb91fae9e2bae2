#pragma once

#include "core/node/run.h"
#include "core/spec/editor.h"

namespace runslot {

// What the spec must say about us, beside the run itself.
struct Wiring {
  Path hook;
  Path state_dir;
  Strings abis;
};

// Everything but our hooks; the editor's log says what changed.
[[nodiscard]] SpecEditor editSpec(Json spec, const Run& run, const Wiring& wiring);

// The spec that the runtime gets.
[[nodiscard]] Json rewriteSpec(Json spec, const Run& run, const Wiring& wiring);

// The spec as it was before an earlier rewrite, if there was one.
[[nodiscard]] Json originalSpec(Json spec);
[[nodiscard]] bool isRewritten(const Json& spec);

}  // namespace runslot
