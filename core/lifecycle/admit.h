#pragma once

#include <exception>
#include <functional>

#include "core/lifecycle/draft.h"

namespace runslot {

struct Admitted {
  Run run;
  bool in_a_burst = false;  // the container before it is still being created
};

// Gives a drafted run its CPUs and its envelope, then calls `conclude`, which passes the grant on.
// If anything throws, nothing stays allocated.
Admitted admit(const Config& config, Run run, const std::function<void(const Run&)>& conclude);

// Logs and counts a `create` that we failed. Never throws.
void noteRefusal(const Config& config, std::string_view id, const std::exception& error);

}  // namespace runslot
