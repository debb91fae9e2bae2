#include "core/base/json.h"

#include <functional>
#include <set>

namespace runslot {
namespace {

// The library parses any depth, but copies and prints by recursion, and a value of two bytes takes
// dozens in memory. So depth and values are counted before the library sees the text.
void requireModestShape(std::string_view text, const Path& name) {
  int depth = 0;
  std::size_t values = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (c == '/' && text.substr(at, 2) == "//") {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (c == '/' && text.substr(at, 2) == "/*") {
      at = std::min(text.find("*/", at + 2), text.size()) + 1;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == '[' || c == '{' || c == ',') {
      if (c != ',' && ++depth > kDeepestJson) {
        throw Error(fmt::format("{} nests deeper than {} levels", name, kDeepestJson),
                    "flatten it");
      }
      if (++values > kMostJsonValues) {
        throw Error(fmt::format("{} holds more than {} values", name, kMostJsonValues),
                    "make it smaller");
      }
    }
  }
}

// The library gives no line numbers. So this finds the first line such that `holds` is true of the
// text up to there.
std::size_t firstLineWhere(std::string_view text,
                           const std::function<bool(std::string_view)>& holds) {
  std::vector<std::size_t> ends;
  for (std::size_t at = 0; (at = text.find('\n', at)) != std::string_view::npos;)
    ends.push_back(++at);
  const auto found = std::partition_point(
      ends.begin(), ends.end(), [&](std::size_t end) { return !holds(text.substr(0, end)); });
  return static_cast<std::size_t>(found - ends.begin()) + 1;
}

// Throws for a syntax error only if `strict`. Notes the first key that is repeated.
Json parseNotingRepeats(std::string_view text, bool strict, std::optional<std::string>& repeated) {
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int, Json::parse_event_t event, Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed).second && !repeated)
      repeated = parsed.get<std::string>();
    return true;
  };
  return Json::parse(text, check, strict, true);
}

// As far as the text is well formed.
bool hasValueNamed(std::string_view text, std::string_view wanted) {
  using Event = Json::parse_event_t;
  struct Level {
    std::string name;
    std::optional<int> next_index;  // in a list
  };
  std::vector<Level> levels;
  std::string name;
  bool found = false;
  const auto follow = [&](int, Event event, Json& parsed) {
    if (event == Event::object_end || event == Event::array_end) {
      levels.pop_back();
      return true;
    }
    if (event == Event::key) {
      name = fmt::format("{}{}{}", levels.back().name, levels.size() > 1 ? "." : "",
                         parsed.get<std::string>());
    } else if (!levels.empty() && levels.back().next_index) {
      name = fmt::format("{}[{}]", levels.back().name, (*levels.back().next_index)++);
    }
    found = found || name == wanted;
    if (event == Event::object_start) levels.push_back({name});
    if (event == Event::array_start) levels.push_back({name, 0});
    return true;
  };
  const Json ignored = Json::parse(text, follow, false, true);
  return found;
}

Json parseByHand(std::string_view text, const Path& name) {
  std::optional<std::string> key;
  Json json = parseNotingRepeats(text, true, key);
  if (!key) return json;
  const std::size_t line = firstLineWhere(text, [](std::string_view start) {
    std::optional<std::string> repeated;
    parseNotingRepeats(start, false, repeated);
    return repeated.has_value();
  });
  throw Error(fmt::format("{}, line {}: {} is set twice", name, line, inQuotes(*key)), "keep one");
}

const Json& orNull(const Json* value) {
  static const Json null;
  return value != nullptr ? *value : null;
}

}  // namespace

Json parseJson(std::string_view text, const Path& name, Dialect dialect) {
  // The library would take a NUL for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    throw Error(fmt::format("{} is not UTF-8 text: it holds NUL bytes", name), "save it as UTF-8");
  }
  requireModestShape(text, name);
  try {
    return dialect == Dialect::strict ? Json::parse(text) : parseByHand(text, name);
  } catch (const Json::exception& error) {
    std::string_view why = error.what();
    takeUntil(why, ' ');  // the library's error number
    throw Error(fmt::format("{} is not valid JSON: {}", name, printable(why.substr(0, 240))),
                "correct it there");
  }
}

std::size_t lineOfValue(std::string_view text, std::string_view name) {
  return firstLineWhere(text, [&](std::string_view start) { return hasValueNamed(start, name); });
}

std::string dump(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void dropNulls(Json& object) {
  for (auto member = object.begin(); member != object.end();) {
    if (member->is_object()) dropNulls(*member);
    member = member->is_null() ? object.erase(member) : std::next(member);
  }
}

const Json* findAt(const Json& root, std::string_view path, char separator) {
  const Json* at = &root;
  while (!path.empty()) {
    const auto found = at->find(std::string(takeUntil(path, separator)));
    if (found == at->end()) return nullptr;
    at = &*found;
  }
  return at;
}

const Json& lookup(const Json& root, std::string_view path) {
  return orNull(findAt(root, path, '/'));
}

const Json& valueAt(const Json& root, std::string_view path) { return orNull(findAt(root, path)); }

Json& placeAt(Json& root, std::string_view path) {
  Json* at = &root;
  while (!path.empty()) at = &(*at)[std::string(takeUntil(path, '.'))];
  return *at;
}

RUNSLOT_JSON_DEFINE(Moment, uptime, since_epoch);

}  // namespace runslot
