#pragma once

#include "core/model/score.h"

namespace runslot {

// A benchmark prints its scores as ClassAd attributes, which is how they reach the machine ad.
struct ScoreLines {
  std::map<std::string, Json> values;
  Strings complaints;
};

// Takes one line of a benchmark's output. Lines without "=" are ignored.
void readScoreLine(std::string_view line, ScoreLines& into);

}  // namespace runslot
