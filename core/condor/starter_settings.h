#pragma once

#include "core/base/text.h"

namespace runslot {

// HTCondor's settings, as a starter with this -local-name and environment has them from the site.
// Asking takes as long as all our other work for a job's start, so the answers are kept in `cache`
// for an hour, or until one of HTCondor's files changes.
struct StarterSettings {
  std::string local_name;
  Strings environment;
  Path cache;

  // Empty if it is not defined. Throws if HTCondor cannot say.
  [[nodiscard]] std::string valueOf(const std::string& name) const;
};

}  // namespace runslot
