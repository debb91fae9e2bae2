#include "core/condor/classad.h"

#include "core/base/text.h"

namespace runslot {

AdLine parseAdLine(std::string_view line) {
  const std::string_view name = trim(takeUntil(line, '='));
  return {name, trim(line)};
}

// A backslash is an ordinary character, unless it comes before a quote that is not the last one
// (Lexer::tokenizeStringOld in HTCondor's src/classad/lexer.cpp).
std::optional<std::string> parseAdString(std::string_view value) {
  if (value.size() < 2 || !value.starts_with('"') || !value.ends_with('"')) return std::nullopt;
  std::string text;
  for (const char c : value.substr(1, value.size() - 2)) {
    if (c == '"' && !text.ends_with('\\')) return std::nullopt;  // an expression
    if (c == '"') text.pop_back();
    text += c;
  }
  return text;
}

std::string adValue(std::string_view ad, std::string_view name) {
  std::string_view value;
  for (const auto line : split(ad, '\n')) {
    // A later line replaces an earlier one, as it does for HTCondor.
    if (const AdLine found = parseAdLine(line); sameWord(found.name, name)) value = found.value;
  }
  return parseAdString(value).value_or(std::string(value));
}

}  // namespace runslot
