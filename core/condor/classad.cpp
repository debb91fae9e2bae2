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

std::vector<std::string_view> attributesReadBy(std::string_view expression) {
  constexpr auto own_words =
      nameList("true", "false", "undefined", "error", "is", "isnt", "my", "target");
  const auto isInName = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::vector<std::string_view> names;
  bool in_string = false;
  for (std::size_t at = 0; at < expression.size();) {
    const std::string_view rest = expression.substr(at);
    const std::string_view word(rest.begin(), std::find_if_not(rest.begin(), rest.end(), isInName));
    if (in_string || word.empty()) {
      if (rest[0] == '"') in_string = !in_string;
      at += rest.starts_with("\\\"") ? 2U : 1U;
      continue;
    }
    at += word.size();
    const bool is_own = std::any_of(own_words.begin(), own_words.end(),
                                    [&](std::string_view own) { return sameWord(own, word); });
    if (!is_own && std::isdigit(word[0]) == 0 && !expression.substr(at).starts_with('('))
      names.push_back(word);
  }
  return names;
}

}  // namespace runslot
