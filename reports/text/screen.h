#pragma once

#include <fmt/format.h>

#include <string>

namespace runslot {

// What the reader's terminal can show.
struct Screen {
  std::size_t columns = 80;
  bool colour = false;

  // `style` is an ANSI code, such as "1" or "32".
  [[nodiscard]] std::string painted(std::string_view text, std::string_view style) const {
    return colour && !style.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", style, text)
                                    : std::string(text);
  }
};

}  // namespace runslot
