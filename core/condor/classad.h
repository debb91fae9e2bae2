#pragma once

#include <optional>
#include <string>
#include <string_view>

// Reads ads in the old ClassAd syntax, with one attribute on each line. HTCondor writes its files
// and its tools' -long output that way.
namespace runslot {

struct AdLine {
  std::string_view name;  // HTCondor ignores its letter case
  std::string_view value;
};

// Of "Name = value".
[[nodiscard]] AdLine parseAdLine(std::string_view line);

// The text of a string literal. Nothing for any other value, and for an expression.
[[nodiscard]] std::optional<std::string> parseAdString(std::string_view value);

// An attribute's text if it is a string, or else its value as it is written. Empty if it is
// missing.
[[nodiscard]] std::string adValue(std::string_view ad, std::string_view name);

}  // namespace runslot
