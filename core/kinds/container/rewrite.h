#pragma once

#include "core/kinds/container/editor.h"
#include "core/model/run.h"

namespace runslot {

inline constexpr const char* kCriuConfigAnnotation = "annotations/org.criu.config";

// What the spec must say about us, beside the run itself.
struct SpecContext {
  Path hook;
  Path state_dir;
  Strings abis;
  Path criu_config;                     // set for a `restore`
  std::optional<double> highest_quota;  // in CPUs, if the kernel bounds it at the envelope's place
  bool is_crun = false;
};

// Makes every edit except adding our hooks; the editor's log says what changed. The log travels in
// the prestart hook's environment, so that a reused bundle can be restored. Throws if the log is
// too long for that.
[[nodiscard]] SpecEditor editSpec(Json spec, const Run& run, const SpecContext& context);

// The spec that the runtime gets.
[[nodiscard]] Json rewriteSpec(Json spec, const Run& run, const SpecContext& context);

// The spec as it was before an earlier rewrite, if there was one.
[[nodiscard]] Json originalSpec(Json spec);

// The run that a rewritten spec belongs to.
struct SpecOwner {
  Path state_dir;
  std::string run;
};
[[nodiscard]] std::optional<SpecOwner> ownerOfSpec(const Json& spec);

}  // namespace runslot
