#include "reports/text/table.h"

#include <fmt/format.h>

#include <algorithm>

namespace runslot {
namespace {

std::size_t widthOf(std::string_view text) {
  return static_cast<std::size_t>(
      std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; }));
}

std::string csvCell(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_number() || value.is_boolean()) return dump(value);
  std::string text = printable(value.is_string() ? value.get<std::string>() : dump(value));
  if (trim(text).find_first_of("=+-@") == 0) text.insert(0, "'");
  if (text.find_first_of("\",;") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

Table::Table(Strings headings) : headings_(std::move(headings)) {}

void Table::add(const Strings& cells) {
  Strings& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(cell.empty() ? "-" : printable(cell));
}

std::string Table::toString() const {
  std::size_t height = 1;
  for (const std::string& heading : headings_)
    height = std::max(height, split(heading, '\n').size());
  Strings lines(height + rows_.size());
  for (std::size_t column = 0; column < headings_.size(); ++column) {
    if (std::all_of(rows_.begin(), rows_.end(),
                    [&](const Strings& row) { return row.at(column) == "-"; }))
      continue;
    const bool right = headings_[column].starts_with('>');
    const auto heading = split(std::string_view(headings_[column]).substr(right ? 1 : 0), '\n');
    Strings cells(height - heading.size());
    cells.insert(cells.end(), heading.begin(), heading.end());
    for (const Strings& row : rows_) cells.push_back(row[column]);
    std::size_t width = 0;
    for (const std::string& cell : cells) width = std::max(width, widthOf(cell));
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string gap(width - widthOf(cells[line]), ' ');
      lines[line] += (right ? gap + cells[line] : cells[line] + gap) + "  ";
    }
  }
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string shortened(std::string_view text, std::size_t most) {
  return widthOf(text) <= most ? std::string(text) : fmt::format("{:.{}}..", text, most - 2);
}

std::string csvLine(const std::vector<Json>& cells) {
  Strings texts;
  for (const Json& cell : cells) texts.push_back(csvCell(cell));
  return fmt::to_string(fmt::join(texts, ",")) + '\n';
}

std::string jsonLine(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace runslot
