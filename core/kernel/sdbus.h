#pragma once

#include "core/kernel/units.h"

// Links libsystemd, and so is for `runslot` alone.
namespace runslot {

// Makes the calls in order, and waits for their jobs. A unit that is gone is no error.
void performUnitCalls(const std::vector<UnitCall>& calls);

}  // namespace runslot
