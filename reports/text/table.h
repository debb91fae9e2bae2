#pragma once

#include <string>
#include <vector>

#include "core/base/json.h"

namespace runslot {

// Columns as wide as their cells. A heading may have several lines. One that starts with ">" aligns
// its column to the right.
class Table {
 public:
  explicit Table(Strings headings);

  void add(const Strings& cells);
  [[nodiscard]] std::size_t rows() const { return rows_.size(); }
  // Leaves out the columns that have nothing but "-" in them.
  [[nodiscard]] std::string toString() const;

 private:
  Strings headings_;
  std::vector<Strings> rows_;
};

// At most `most` characters, of which the last two are ".." if some are left out.
[[nodiscard]] std::string shortened(std::string_view text, std::size_t most);

// One line of RFC 4180. Text that a spreadsheet would take for a formula gets a "'" in front.
[[nodiscard]] std::string csvLine(const std::vector<Json>& cells);

// One line, in ASCII, so that no job's text can steer a terminal.
[[nodiscard]] std::string jsonLine(const Json& value);

}  // namespace runslot
