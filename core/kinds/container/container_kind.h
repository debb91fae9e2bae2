#pragma once

#include "core/condor/handover.h"
#include "core/run/job_kind.h"

namespace runslot {

// How a container has reached us.
enum class Route {
  create,  // the wrapper sees a `start` call
  direct,  // the wrapper's `run` and `restore`
  hooks,   // no wrapper
};
constexpr auto namesOf(Route /*tag*/) { return nameList("create", "direct", "hooks"); }

// What a container keeps in Run::details.
struct ContainerDetails {
  Route route = Route::create;
  Path note;
  Path runtime_root;
  std::optional<bool> restored;      // from a checkpoint
  std::optional<Handover> handover;  // set if its figures are to go to HTCondor
  Strings held_start;                // the `start` call to make when the gate opens
  Strings held_env;
};
RUNSLOT_JSON_DECLARE(ContainerDetails);

[[nodiscard]] const JobKind& containerKind();

// False on a node that is set up for plain jobs, and has no container engine. It needs no runtime.
[[nodiscard]] bool runsContainers();

}  // namespace runslot
