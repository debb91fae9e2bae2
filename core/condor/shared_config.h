#pragma once

#include "core/store/config_source.h"

// The startd's cron job runs as HTCondor's user, who cannot read a config that root wrote under a
// strict umask. Root then leaves it a copy of the few settings that the machine ad shows.
namespace runslot {

// Brings that copy up to date, if the cron job needs one. Never throws.
void shareConfig(const ConfigSource& source);

// The real config if we may read it, or else root's copy, or else the defaults.
[[nodiscard]] ConfigSource readableConfig(const ConfigSource& source);

}  // namespace runslot
