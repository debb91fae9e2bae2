#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/names.h"

// Reads ads in the old ClassAd syntax, with one attribute on each line. HTCondor writes its files
// and its tools' -long output that way.
namespace runslot {

// Whether a count or a duration in an ad could be true.
[[nodiscard]] inline bool isPlausible(double figure) { return figure >= 0 && figure < 1e15; }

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

// The names of the attributes that an expression reads, as parts of its text. Those of functions,
// ClassAd's own words, and "MY" and "TARGET" are left out.
[[nodiscard]] std::vector<std::string_view> attributesReadBy(std::string_view expression);

// Some attributes of an ad, as `condor_q -long` prints them.
template <NamedEnum Attribute>
class Ad {
 public:
  void takeLine(std::string_view line) {
    static constexpr auto names = namesOf(Attribute{});
    const AdLine attribute = parseAdLine(line);
    const auto* const found = std::find_if(names.begin(), names.end(), [&](std::string_view known) {
      return known.size() == attribute.name.size() && sameWord(known, attribute.name);
    });
    if (found == names.end()) return;
    values_.at(static_cast<std::size_t>(found - names.begin())) = attribute.value;
    empty_ = false;
  }

  [[nodiscard]] bool empty() const { return empty_; }
  // Whether it has any value, of whatever type.
  [[nodiscard]] bool isDefined(Attribute name) const { return !written(name).empty(); }
  // A literal or an expression. Empty if it is missing or undefined.
  [[nodiscard]] std::string_view written(Attribute name) const {
    const std::string_view value = values_.at(static_cast<std::size_t>(name));
    return sameWord(value, "undefined") ? std::string_view() : value;
  }

  // One that is missing, is an expression or has another type reads as nothing.
  [[nodiscard]] std::optional<double> number(Attribute name) const {
    const auto figure = parseNumber<double>(written(name));
    return figure && isPlausible(*figure) ? figure : std::nullopt;
  }
  [[nodiscard]] std::optional<std::string> text(Attribute name) const {
    return parseAdString(written(name));
  }
  [[nodiscard]] bool isTrue(Attribute name) const { return sameWord(written(name), "true"); }

 private:
  std::array<std::string, namesOf(Attribute{}).size()> values_;
  bool empty_ = true;
};

}  // namespace runslot
