#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace runslot {

using Path = std::filesystem::path;
using Strings = std::vector<std::string>;

template <typename T>
concept Printable = requires(const T& value) {
  value.toString();
};

// The whole text must be the number.
template <typename T>
[[nodiscard]] std::optional<T> parseNumber(std::string_view text, auto... base) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base...);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}
template <>
[[nodiscard]] std::optional<double> parseNumber<double>(std::string_view text);

// The number after the first word of a line, as in the kernel's "anon 4096" or "RssFile:  12 kB".
[[nodiscard]] std::optional<std::uint64_t> countAfter(const std::optional<std::string>& text,
                                                      std::string_view word);

// Bytes, from "4096", "512m", "2 GB" or "1.5GiB". Each unit is a power of 1024.
[[nodiscard]] std::optional<std::int64_t> parseSize(std::string_view text);

[[nodiscard]] std::string_view trim(std::string_view text);

// Whether they differ in no more than the case of ASCII letters.
[[nodiscard]] bool sameWord(std::string_view one, std::string_view other);

// Removes and returns everything before the first separator, or all of `rest`.
std::string_view takeUntil(std::string_view& rest, char separator);

// Empty pieces are dropped.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);

// In the pattern, `*` stands for any text, and all else for itself.
[[nodiscard]] bool matchesPattern(std::string_view pattern, std::string_view text);

// "1 CPU", "2 CPUs".
[[nodiscard]] std::string counted(double count, std::string_view noun);

// The first eight names with commas between them, and then, for example, "and 3 more".
[[nodiscard]] std::string someOf(const Strings& names);

// Control characters and invalid UTF-8 become \xNN, so that a job's text cannot steer a terminal or
// start a new log line.
[[nodiscard]] std::string printable(std::string_view text);

// Someone else's text inside a message: quoted, printable and short.
[[nodiscard]] std::string inQuotes(std::string_view text);

// A hash against accidents, not attacks. Stored files depend on its value.
[[nodiscard]] std::string digest(std::string_view text);

}  // namespace runslot

// fmt prints a path as it is, and anything with a toString() by that.
template <>
struct fmt::formatter<runslot::Path> : fmt::formatter<std::string_view> {
  auto format(const runslot::Path& path, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(path.native(), context);
  }
};

template <runslot::Printable T>
struct fmt::formatter<T> : fmt::formatter<std::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(value.toString(), context);
  }
};
