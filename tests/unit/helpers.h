#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ostream>

#include "core/base/cpuset.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/json.h"

namespace runslot {

using testing::HasSubstr;

inline void PrintTo(const CpuSet& cpus, std::ostream* out) {  // NOLINT(*-identifier-naming)
  *out << cpus.toString();
}

inline CpuSet cpus(std::string_view list) { return CpuSet::parse(list); }

// The message of the error that `step` throws; empty if it throws none.
template <typename Step>
std::string errorOf(Step step) {
  try {
    step();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline Json capturedSpec(std::string_view name) {
  const Path file = cat(RUNSLOT_TEST_DATA, "/captures/", name, ".json");
  return parseJson(readFile(file), file);
}

}  // namespace runslot

#define EXPECT_ERROR(expression, words) \
  EXPECT_THAT(errorOf([&] { static_cast<void>(expression); }), HasSubstr(words))
