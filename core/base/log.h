#pragma once

#include <exception>
#include <string_view>

#include "core/base/text.h"

namespace runslot {

// One line each in the system log. A missing or congested log loses the line and never blocks.
void logDecision(std::string_view message);
void logRepair(std::string_view message);
void logFault(std::string_view message);

// For steps whose failure must not fail a job: it is logged, and its message is returned.
template <typename Step>
std::optional<std::string> failureOf(std::string_view what, Step step) {
  try {
    step();
    return std::nullopt;
  } catch (const std::exception& error) {
    logFault(fmt::format("could not {}: {}", what, error.what()));
    return error.what();
  }
}

// As attempt(), but gives only whether the step worked.
template <typename Step>
bool attempt(std::string_view what, Step step) {
  return !failureOf(what, std::move(step));
}

}  // namespace runslot
