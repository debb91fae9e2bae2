#pragma once

#include <string>

#include "core/repair/health.h"

namespace runslot {

// The node's attributes in the machine ad.
[[nodiscard]] Json nodeAttributes(const Health& health);

// A cron job's output that gives these attributes to every slot. If it is `urgent`, the startd is
// asked to send all its ads to the collector now.
[[nodiscard]] std::string machineAd(const Json& attributes, bool urgent);

// Whether a published score of this name would replace an attribute that matchmaking relies on.
[[nodiscard]] bool isStartdAttribute(std::string_view name);

// Makes the startd tell the collector of a change, which it would put off for minutes. False if it
// cannot be reached.
[[nodiscard]] bool announceMachineAd();

}  // namespace runslot
