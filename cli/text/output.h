#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "core/base/json.h"
#include "reports/text/screen.h"

namespace runslot {

enum class Colour { automatic, always, never };
constexpr auto namesOf(Colour /*tag*/) { return nameList("auto", "always", "never"); }

// What standard output can show.
[[nodiscard]] Screen screenFor(Colour choice);

void print(std::string_view text);
void printLine(std::string_view text);
void printJson(const Json& value);
// Throws if standard output did not take it all.
void flushOutput();

// A line on standard error.
void tell(std::string_view message);

}  // namespace runslot
