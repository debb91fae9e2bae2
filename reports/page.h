#pragma once

#include "reports/overview.h"

namespace runslot {

// What the page says of itself.
struct PageHeading {
  std::string source;
  Query query;
  GroupBy group{};
  Strings gaps;
  Nanos made_since_epoch{};
};

// One HTML document that loads nothing else. Its template is page.html. `fit` is the outcome of a
// FitForecast.
[[nodiscard]] std::string renderPage(const Overview& overview, const PageHeading& heading,
                                     const Json& fit);

}  // namespace runslot
