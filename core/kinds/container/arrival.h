#pragma once

#include "core/kinds/container/cgroups_path.h"
#include "core/kinds/container/container.h"
#include "core/kinds/container/container_kind.h"
#include "core/kinds/container/rewrite.h"

namespace runslot {

// How a container reaches us, beside what its spec says.
struct Arrival {
  std::string id;
  Driver driver = Driver::cgroupfs;
  bool crun = false;
  Process creator;
  ContainerDetails details;
  std::optional<Cgroup> adopted;  // the container's cgroup, for a hook that cannot change the spec
};

// The container of a spec, with all that its engine and its scheduler can add. `id` may be empty.
[[nodiscard]] Container meetContainer(const Config& config, const Json& spec, std::string_view id);

// The container's run before it has CPUs. Throws if the container or its asks must be refused.
[[nodiscard]] Run planContainer(const Config& config, const Container& container, Arrival arrival);

[[nodiscard]] SpecContext specContextFor(const Config& config, const Run& run);

}  // namespace runslot
