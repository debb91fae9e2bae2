#pragma once

#include <string>

#include "core/model/record.h"

namespace runslot {

// A record's timeline as bars, with a dotted line at its grant. Empty if it has none.
[[nodiscard]] std::string drawTimeline(const Record& record, std::size_t columns);

}  // namespace runslot
