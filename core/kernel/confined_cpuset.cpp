#include "core/kernel/confined_cpuset.h"

#include <sys/stat.h>

#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/kernel/controllers.h"
#include "core/kernel/host.h"
#include "core/kernel/systemd.h"

namespace runslot {
namespace {

// Jobs wait for the node's lock meanwhile.
constexpr Nanos kLongestUnitChange = 5s;

// Where systemd keeps what it is told until the next boot.
Path allowedCpusDropIn(const std::string& unit) {
  return fmt::format("/run/systemd/system.control/{}.d/50-AllowedCPUs.conf", unit);
}

// At a reload, an admin's own setting could override allowedCpusDropIn(), but not this file.
Path lastDropIn(const std::string& unit) {
  return allowedCpusDropIn(unit).replace_filename("zz-runslot.conf");
}

CpuSet cpusetIn(const Path& folder) {
  return CpuSet::parse(readIfPresent(folder / "cpuset.cpus").value_or(""));
}

CpuSet allowedCpusOf(const std::string& unit) {
  std::string list = outputOf({findProgram("systemctl").value_or("systemctl"), "show", "--value",
                               "--property=AllowedCPUs", "--", unit},
                              kLongestUnitChange);
  std::replace(list.begin(), list.end(), ' ', ',');
  return CpuSet::parse(list);
}

void setCpus(const ConfinedCpuset& cpuset, const CpuSet& cpus) {
  const auto& [v2, folder, unit] = cpuset;
  if (!unit.empty()) {
    return callSystemd(
        {{.unit = unit, .allowed_cpus = cpus.toBytes(), .clears_allowed_cpus = cpus.empty()}},
        kLongestUnitChange);
  }
  if (!present(folder)) return;
  if (!v2) return moveV1Cpuset(folder, folder, cpus);
  enableController(folder, "cpuset");
  writeControl(Path(folder) / "cpuset.cpus", cpus.toString());
}

}  // namespace

RUNSLOT_JSON_DEFINE(ConfinedCpuset::Settings, cpus, drop_in);
RUNSLOT_JSON_DEFINE(ConfinedCpuset, v2, folder, unit);

std::string unitAt(std::string_view path) {
  // "a-b.slice" lies in "a.slice", and any other unit in some slice.
  std::string stem;
  for (std::string_view level; !(level = takeUntil(path, '/')).empty();) {
    const bool is_slice = level.ends_with(".slice") && level.starts_with(stem) &&
                          level.find('-', stem.size()) == std::string_view::npos;
    const bool is_leaf =
        !stem.empty() && (level.ends_with(".service") || level.ends_with(".scope"));
    if (path.empty() && (is_slice || is_leaf)) return std::string(level);
    if (!is_slice) break;
    stem = fmt::format("{}-", level.substr(0, level.rfind('.')));
  }
  return "";
}

ConfinedCpuset ConfinedCpuset::at(const Cgroup& root, const std::string& path) {
  return {root.v2, root.child(path).folder("cpuset"), root.v2 && systemdRuns() ? unitAt(path) : ""};
}

std::uint64_t ConfinedCpuset::incarnation() const {
  struct stat status {};
  return ::stat(folder.c_str(), &status) == 0 ? status.st_ino : 0;
}

ConfinedCpuset::Settings ConfinedCpuset::read() const {
  if (!unit.empty()) return {allowedCpusOf(unit), readIfPresent(allowedCpusDropIn(unit))};
  return {cpusetIn(folder)};
}

void ConfinedCpuset::narrow(const CpuSet& cpus, const Settings& before) const {
  setCpus(*this, cpus);
  if (unit.empty() || before.cpus.empty()) return;
  const char* section = unit.ends_with(".slice")   ? "Slice"
                        : unit.ends_with(".scope") ? "Scope"
                                                   : "Service";
  makeFolder(lastDropIn(unit).parent_path(), 0755);
  replaceFile(lastDropIn(unit), fmt::format("[{}]\nAllowedCPUs=\nAllowedCPUs={}\n", section, cpus),
              {0644});
}

void ConfinedCpuset::putBack(const Settings& before) const {
  // The kernel refuses to empty the cpuset of a cgroup that has processes, so the cgroup first gets
  // all CPUs.
  setCpus(*this, before.cpus.empty() ? presentCpus() : before.cpus);
  if (unit.empty()) {
    if (before.cpus.empty() &&
        readIfPresent(Path(folder) / "cgroup.events").value_or("").starts_with("populated 0"))
      writeControl(Path(folder) / "cpuset.cpus", "\n");
    return;
  }
  if (before.cpus.empty()) setCpus(*this, {});
  removeFile(lastDropIn(unit));
  const Path drop_in = allowedCpusDropIn(unit);
  if (before.drop_in) return replaceFile(drop_in, *before.drop_in, {0644});
  removeFile(drop_in);
  ::rmdir(drop_in.parent_path().c_str());
}

}  // namespace runslot
