#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "core/base/json.h"

namespace runslot {

enum class Colour { automatic, always, never };
constexpr auto namesOf(Colour /*tag*/) { return nameList("auto", "always", "never"); }

// What standard output can show.
struct Screen {
  std::size_t columns = 80;
  bool colour = false;

  [[nodiscard]] static Screen of(Colour choice);
  // `style` is an ANSI code, such as "1" or "32".
  [[nodiscard]] std::string painted(std::string_view text, std::string_view style) const;
};

void print(std::string_view text);
void printLine(std::string_view text);
// One line, in ASCII, so that no job's text can steer a terminal.
void printJson(const Json& value);
// Throws if standard output did not take it all.
void flushOutput();

// A line on standard error.
void tell(std::string_view message);

}  // namespace runslot
