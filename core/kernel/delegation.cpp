#include "core/kernel/delegation.h"

#include <sys/xattr.h>

#include "core/base/files.h"
#include "core/kernel/quota.h"

namespace runslot {
namespace {

constexpr const char* kCallersCgroup = "runslot-callers";

bool isOursToManage(const Path& folder) {
  for (const char* file : {".", "cgroup.procs", "cgroup.subtree_control"}) {
    if (::access((folder / file).c_str(), W_OK) != 0) return false;
  }
  if (readIfPresent(folder / "cgroup.type") != "domain\n") return false;
  // Root can write to any cgroup. So for root, only a container's top cgroup, or a cgroup that
  // systemd has marked, counts as delegated.
  return ::geteuid() != 0 || folder == "/sys/fs/cgroup" ||
         ::getxattr(folder.c_str(), "trusted.delegate", nullptr, 0) > 0;
}

Strings controllersIn(const Cgroup& cgroup, const char* file) {
  const std::string text = cgroup.read(kUnified, file).value_or("");
  Strings ours;
  for (const auto name : split(trim(text), ' ')) {
    if (name == "cpu" || name == "cpuset" || name == "memory" || name == "io")
      ours.emplace_back(name);
  }
  return ours;
}

}  // namespace

Cgroup homeOf(const CgroupView& view) {
  const Path own = view.own.folder("cpu");
  // From 24.8, HTCondor runs a job in NAME.slice/NAME.scope, and gives it only the slice.
  const bool in_condors_scope = own.extension() == ".scope" &&
                                own.stem() == own.parent_path().stem() && !isOursToManage(own) &&
                                isOursToManage(own.parent_path());
  return in_condors_scope || own.filename() == kCallersCgroup ? view.own.parent() : view.own;
}

std::optional<Strings> takeDelegation(const Cgroup& home) {
  if (!home.v2 || !isOursToManage(home.folder(kUnified))) return std::nullopt;
  Strings offered = controllersIn(home, "cgroup.controllers");
  if (controllersIn(home, "cgroup.subtree_control") == offered) return offered;
  const Cgroup callers = home.child(kCallersCgroup);
  makeFolder(callers.folder(kUnified), 0755);
  // A process can fork or end meanwhile.
  for (int tries = 0; tries < 20; ++tries) {
    try {
      const std::string pids = home.read(kUnified, "cgroup.procs").value_or("");
      for (const auto pid : split(pids, '\n')) callers.write(kUnified, "cgroup.procs", pid);
      if (!pids.empty()) continue;
      home.write(kUnified, "cgroup.subtree_control", fmt::format("+{}", fmt::join(offered, " +")));
      return offered;
    } catch (const SystemError& error) {
      if (error.code != ESRCH && error.code != EBUSY) break;
    }
  }
  return Strings{};  // a job's own cgroup still gives its CPU time
}

std::optional<double> quotaAround(const Cgroup& cgroup) {
  std::optional<double> lowest;
  for (Cgroup at = cgroup; at.exists(); at = at.parent()) {
    if (const auto quota = readQuota(at); quota && quota->usec > 0)
      lowest = std::min(lowest.value_or(quota->cpus()), quota->cpus());
  }
  return lowest;
}

}  // namespace runslot
