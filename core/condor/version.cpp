#include "core/condor/version.h"

#include "core/base/log.h"
#include "core/base/subprocess.h"

namespace runslot {

std::optional<CondorVersion> parseCondorVersion(std::string_view text) {
  if (takeUntil(text, ' ') != "$CondorVersion:") return std::nullopt;
  const auto major = parseNumber<int>(takeUntil(text, '.'));
  const auto minor = parseNumber<int>(takeUntil(text, '.'));
  const auto patch = parseNumber<int>(takeUntil(text, ' '));
  if (!major || !minor || !patch) return std::nullopt;
  return CondorVersion{*major, *minor, *patch};
}

std::optional<CondorVersion> installedCondorVersion() {
  std::optional<CondorVersion> version;
  if (const auto tool = findProgram("condor_version"))
    attempt("ask HTCondor's version", [&] { version = parseCondorVersion(outputOf({*tool}, 1s)); });
  return version;
}

bool obeysCronUpdates(const CondorVersion& version) {
  // The first release of each series that has the fix.
  for (const CondorVersion& first : {CondorVersion{24, 0, 18}, {24, 12, 18}, {25, 0, 8}}) {
    if (version.major == first.major && version.minor == first.minor) return version >= first;
  }
  return version >= CondorVersion{25, 7, 0};
}

bool prepareHookCostsCgroup(const CondorVersion& version) {
  return version < CondorVersion{24, 8, 1};
}

}  // namespace runslot
