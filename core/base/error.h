#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/base/text.h"

namespace runslot {

struct Error : std::runtime_error {
  Error(const std::string& problem, const std::string& remedy)
      : std::runtime_error(problem + "; " + remedy), problem_size_(problem.size()) {}

  [[nodiscard]] std::string problem() const { return std::string(what()).substr(0, problem_size_); }
  [[nodiscard]] std::string remedy() const {
    return std::string(what()).erase(0, problem_size_ + 2);
  }

 private:
  std::size_t problem_size_;
};

// A job that is turned away on a healthy node. `reason` is one word, for the metrics.
struct Refusal : Error {
  Refusal(std::string_view why, const std::string& problem, const std::string& remedy)
      : Error(problem, remedy), reason(why) {}
  std::string_view reason;
};

// We gave up waiting for a helper or a lock.
struct Timeout : Error {
  using Error::Error;
};

struct SystemError : Error {
  SystemError(std::string_view verb, const Path& object, int error);
  int code;
};

[[noreturn]] void throwErrno(std::string_view verb, const Path& object);

}  // namespace runslot
