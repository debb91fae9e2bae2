#pragma once

#include <optional>
#include <string_view>

#include "core/base/clock.h"

namespace runslot {

// "90" (seconds), "1.5h", "1h30m", "2 days".
[[nodiscard]] std::optional<Nanos> parseDuration(std::string_view text);

// A time as people type it, in the local zone unless it names another. Both times count from the
// epoch. Throws, naming `flag`, if the text is no time or could be two.
[[nodiscard]] Nanos parseTime(std::string_view text, Nanos present, std::string_view flag);

}  // namespace runslot
