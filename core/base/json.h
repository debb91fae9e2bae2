#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "core/base/clock.h"
#include "core/base/cpuset.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/names.h"

namespace runslot {

using Json = nlohmann::json;

inline constexpr int kDeepestJson = 64;
inline constexpr std::size_t kMostJsonValues = 500'000;

enum class Dialect {
  strict,
  by_hand,  // comments are allowed, and a repeated key is an error
};

// `name` is for messages, which give the line.
[[nodiscard]] Json parseJson(std::string_view text, const Path& name,
                             Dialect dialect = Dialect::strict);

// The line on which a hand-written text has the value of this name, such as "rules[0].mode".
[[nodiscard]] std::size_t lineOfValue(std::string_view text, std::string_view name);

// Invalid UTF-8 becomes U+FFFD instead of an exception.
[[nodiscard]] std::string dump(const Json& value, int indent = -1);

// Removes the members that are null, from the objects within it too.
void dropNulls(Json& object);

// The value at a path such as "linux/resources/cpu", or null.
[[nodiscard]] const Json& lookup(const Json& root, std::string_view path);

// The same for a path such as "cpu.seconds", as the record's fields and the config's keys have.
[[nodiscard]] const Json& valueAt(const Json& root, std::string_view path);
// Gives nullptr for a missing value, which tells it apart from a null.
[[nodiscard]] const Json* findAt(const Json& root, std::string_view path, char separator = '.');
// Makes the value, and the objects around it, if need be.
[[nodiscard]] Json& placeAt(Json& root, std::string_view path);

template <typename T>
[[nodiscard]] std::optional<T> lookupAs(const Json& root, std::string_view path) {
  const Json& value = lookup(root, path);
  return value.is_null() ? std::nullopt : std::optional<T>(value.get<T>());
}

// Parses an object that we wrote. Gives nullopt if it is damaged.
template <typename T = Json>
[[nodiscard]] std::optional<T> parseStored(std::string_view text) {
  try {
    // The parser is slow to build an error message, and most files that we try are missing.
    const Json json = text.empty() ? Json() : Json::parse(text, nullptr, false);
    return json.is_object() ? std::make_optional(json.get<T>()) : std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

// The same from a file, which may be missing.
template <typename T = Json>
[[nodiscard]] std::optional<T> readStored(const Path& file) {
  return parseStored<T>(readIfPresent(file).value_or(""));
}

}  // namespace runslot

namespace nlohmann {

template <typename T>
struct adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json();
  }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional<T>(in.get<T>());
  }
};

template <runslot::NamedEnum E>
struct adl_serializer<E> {
  static void to_json(json& out, E value) { out = std::string(runslot::nameOf(value)); }
  // An unknown name, as in the ad of a job that ran on a newer node, reads as the default.
  static void from_json(const json& in, E& value) {
    value = runslot::fromName<E>(in.get<std::string>()).value_or(E{});
  }
};

template <>
struct adl_serializer<runslot::Nanos> {
  static void to_json(json& out, runslot::Nanos value) { out = value.count(); }
  static void from_json(const json& in, runslot::Nanos& value) {
    value = runslot::Nanos(in.get<std::int64_t>());
  }
};

template <>
struct adl_serializer<runslot::CpuSet> {
  static void to_json(json& out, const runslot::CpuSet& value) { out = value.toString(); }
  static void from_json(const json& in, runslot::CpuSet& value) {
    value = runslot::CpuSet::tryParse(in.get<std::string>()).value_or(runslot::CpuSet{});
  }
};

}  // namespace nlohmann

// Stores a struct under its members' names, less those that are null. Missing members keep their
// defaults and unknown ones are ignored.
#define RUNSLOT_JSON_DECLARE(Type)           \
  void to_json(Json& out, const Type& from); \
  void from_json(const Json& in, Type& to)  // NOLINT(bugprone-macro-parentheses)
#define RUNSLOT_JSON_PUT(member) \
  if (Json value(from.member); !value.is_null()) out[#member] = std::move(value);
#define RUNSLOT_JSON_GET(member) \
  if (const auto found = in.find(#member); found != in.end()) found->get_to(to.member);
#define RUNSLOT_JSON_DEFINE(Type, ...)                                                \
  void to_json(Json& out, const Type& from) {                                         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(RUNSLOT_JSON_PUT, __VA_ARGS__))          \
  }                                                                                   \
  void from_json(const Json& in, Type& to) { /* NOLINT(bugprone-macro-parentheses) */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(RUNSLOT_JSON_GET, __VA_ARGS__))          \
  }                                                                                   \
  static_assert(true)

// The same, but keeps the nulls. For JSON that users read.
#define RUNSLOT_JSON_PUT_ALWAYS(member) out[#member] = from.member;
#define RUNSLOT_JSON_DEFINE_WITH_NULLS(Type, ...)                                     \
  void to_json(Json& out, const Type& from) {                                         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(RUNSLOT_JSON_PUT_ALWAYS, __VA_ARGS__))   \
  }                                                                                   \
  void from_json(const Json& in, Type& to) { /* NOLINT(bugprone-macro-parentheses) */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(RUNSLOT_JSON_GET, __VA_ARGS__))          \
  }                                                                                   \
  static_assert(true)

namespace runslot {
RUNSLOT_JSON_DECLARE(Moment);
}
