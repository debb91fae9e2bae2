#pragma once

#include <optional>
#include <string>

#include "cli/commands.h"

namespace runslot {

struct DoctorOptions {
  std::optional<std::string> candidate;  // a config that is not deployed yet
  bool no_trial = false;
};

// 0 if all is well, 1 for warnings, 2 for errors, as monitoring plugins have it.
inline constexpr int kDoctorFailed = 3;
int doctor(const Common& common, const DoctorOptions& options);

}  // namespace runslot
