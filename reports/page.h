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

// One HTML document that loads nothing else. Its template is page.html.
[[nodiscard]] std::string renderPage(const Overview& overview, const PageHeading& heading);

}  // namespace runslot
