#include "core/policy/setting.h"

#include <numeric>

namespace runslot {
namespace {

std::size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from.substr(0, 64)) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t change = diagonal + (c == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({change, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

[[noreturn]] void rejectKey(const Setting& setting, const std::string& key, const Readers& keys) {
  Strings names;
  for (const auto& known : keys) names.push_back(known.first);
  const std::string& nearest = *std::min_element(
      names.begin(), names.end(),
      [&](auto& one, auto& other) { return editDistance(key, one) < editDistance(key, other); });
  throw Error(
      fmt::format("{}: unknown key {}", setting.file.placeOf(setting.name), inQuotes(setting.name)),
      editDistance(key, nearest) <= std::max<std::size_t>(2, key.size() / 3)
          ? fmt::format("did you mean \"{}\"?", nearest)
          : fmt::format("the keys here are {}", fmt::join(names, ", ")));
}

}  // namespace

Json ConfigFile::document() const {
  if (Json::parse(fmt::format("{}\nnull", text), nullptr, false, true).is_null())
    return Json::object();
  return parseJson(text, name, Dialect::by_hand);
}

std::string ConfigFile::placeOf(std::string_view setting) const {
  return fmt::format("{}, line {}", name, lineOfValue(text, setting));
}

void readObject(const Setting& object, const Readers& keys) {
  if (!object.json.is_object()) object.reject("write an object in curly brackets");
  for (const auto& item : object.json.items()) {
    const Setting setting{
        item.value(),
        fmt::format("{}{}{}", object.name, object.name.empty() ? "" : ".", item.key()),
        object.file};
    const auto known = keys.find(item.key());
    if (known == keys.end()) rejectKey(setting, item.key(), keys);
    known->second(setting);
  }
}

}  // namespace runslot
