#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "core/base/text.h"

namespace runslot {

// A call of runc or crun, understood as far as policy needs.
struct CommandLine {
  struct Flag {
    std::string name;  // without dashes
    std::optional<std::string> value;
    std::size_t at = 0;  // in `args`
    std::size_t words = 1;
  };

  Strings args;  // for the real runtime: all but our own flag
  std::optional<std::string> config;
  std::vector<Flag> globals;
  std::string command;
  std::size_t command_at = 0;
  std::vector<Flag> flags;
  Strings operands;  // the id first

  [[nodiscard]] static CommandLine parse(const Strings& argv);

  // The last value given under any of the names.
  [[nodiscard]] std::optional<std::string> global(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> value(
      std::initializer_list<std::string_view> names) const;
  [[nodiscard]] bool globalIsOn(std::string_view name) const;
  [[nodiscard]] bool isOn(std::initializer_list<std::string_view> names) const;

  [[nodiscard]] std::string id() const { return operands.empty() ? "" : operands.front(); }
  [[nodiscard]] Path root() const;
  [[nodiscard]] bool systemdDriver() const;
  [[nodiscard]] bool wantsHelp() const;

  // The arguments without the command's flags of these names, and with `added` after the command.
  [[nodiscard]] Strings replacing(std::initializer_list<std::string_view> names,
                                  const Strings& added) const;
};

}  // namespace runslot
