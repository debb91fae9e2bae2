#pragma once

#include <map>
#include <string>

#include "core/base/json.h"

namespace runslot {

// A benchmark's result: a number, a boolean or a string.
struct Score {
  Json value;
  std::string published;
  bool noisy = false;  // its window was not quiet
};
RUNSLOT_JSON_DECLARE(Score);
using Scores = std::map<std::string, Score>;

// Whether ClassAds allow this as the name of an attribute.
[[nodiscard]] bool isScoreName(std::string_view name);

}  // namespace runslot
