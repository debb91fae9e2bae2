#pragma once

#include <cmath>
#include <functional>
#include <map>

#include "core/base/json.h"

// Reads the values in a config file. An error names the file, the line and the remedy.
namespace runslot {

struct ConfigFile {
  Path name;  // for messages
  std::string text;

  // A file with nothing in it but comments is an empty object.
  [[nodiscard]] Json document() const;
  // "FILE, line 3", for a setting such as "rules[0].mode".
  [[nodiscard]] std::string placeOf(std::string_view setting) const;
};

// One value in the file, with the name that an admin would know it by.
struct Setting {
  const Json& json;
  std::string name;
  const ConfigFile& file;

  [[noreturn]] void reject(const std::string& remedy) const {
    throw Error(
        fmt::format("{}: {} cannot be {}", file.placeOf(name), name.empty() ? "the config" : name,
                    printable(dump(json).substr(0, 80))),
        remedy);
  }

  [[nodiscard]] bool flag() const {
    if (!json.is_boolean()) reject("write true or false, without quotes");
    return json;
  }

  [[nodiscard]] double number(double least, double most) const {
    if (!json.is_number() || json < least || json > most) {
      reject(fmt::format("write a number from {:g} to {:g}, without quotes", least, most));
    }
    return json;
  }

  [[nodiscard]] Nanos seconds(double least, double most) const {
    return fromSeconds(number(least, most));
  }

  [[nodiscard]] std::uint32_t whole(std::uint32_t least, std::uint32_t most) const {
    if (!json.is_number() || json < least || json > most ||
        std::floor(json.get<double>()) != json) {
      reject(fmt::format("write a whole number from {} to {}, without quotes", least, most));
    }
    return json;
  }

  [[nodiscard]] std::string text() const {
    if (!json.is_string()) reject("write text in double quotes");
    std::string value = json;
    if (value.empty() || value.find('\0') != std::string::npos)
      reject("give a value, or remove the key");
    return value;
  }

  [[nodiscard]] Path path() const {
    Path value = (Path(text()) / "").lexically_normal().parent_path();
    if (!value.is_absolute() || !value.has_filename()) reject("write an absolute path");
    return value;
  }

  template <typename Names>
  [[nodiscard]] std::string oneOf(const Names& names) const {
    for (const std::string_view each : names) {
      if (json.is_string() && sameWord(json.get<std::string>(), each)) return std::string(each);
    }
    reject(fmt::format("use one of {}", fmt::join(names, ", ")));
  }

  template <NamedEnum E>
  [[nodiscard]] E choice() const {
    return *fromName<E>(oneOf(namesOf(E{})));
  }

  template <typename Read>
  [[nodiscard]] auto list(Read read) const {
    if (!json.is_array()) reject("write a list in square brackets");
    std::vector<decltype(read(*this))> items;
    for (const Json& item : json)
      items.push_back(read(Setting{item, fmt::format("{}[{}]", name, items.size()), file}));
    return items;
  }

  template <typename Read>
  [[nodiscard]] auto oneOrMore(Read read) const {
    if (json.is_array() && json.empty()) reject("give a value, or remove the key");
    return json.is_array() ? list(read) : std::vector{read(*this)};
  }
};

// By the names of an object's keys.
using Readers = std::map<std::string, std::function<void(const Setting&)>>;

// Throws for a key that has no reader.
void readObject(const Setting& object, const Readers& keys);

}  // namespace runslot
