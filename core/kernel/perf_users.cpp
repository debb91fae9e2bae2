#include "core/kernel/perf_users.h"

#include <dirent.h>
#include <sys/stat.h>

#include <memory>

#include "core/base/files.h"
#include "core/kernel/counters.h"

namespace runslot {
namespace {

int eventsHeldBy(pid_t pid) {
  constexpr std::string_view event = "anon_inode:[perf_event]";
  const std::unique_ptr<DIR, int (*)(DIR*)> fds(::opendir(fmt::format("/proc/{}/fd", pid).c_str()),
                                                ::closedir);
  int events = 0;
  while (const dirent* entry = fds ? ::readdir(fds.get()) : nullptr) {
    std::array<char, event.size() + 1> target{};
    if (entry->d_name[0] == '.') continue;
    const ssize_t size =
        ::readlinkat(::dirfd(fds.get()), entry->d_name, target.data(), target.size());
    if (size > 0 && std::string_view(target.data(), static_cast<std::size_t>(size)) == event)
      ++events;
  }
  return events;
}

}  // namespace

std::vector<PerfUser> perfUsers() {
  std::vector<PerfUser> users;
  forEachProcess([&](ProcessStat process) {
    // On some kernels an exec holds up the reader of a process's descriptors too.
    const int events = process.in_exec ? 0 : eventsHeldBy(process.pid);
    struct stat owner {};
    if (events > 0 && ::stat(fmt::format("/proc/{}", process.pid).c_str(), &owner) == 0)
      users.push_back({process.pid, std::move(process.command), owner.st_uid, events});
  });
  return users;
}

Pmu describePmu() {
  Pmu pmu{.paranoid = perfParanoidLevel()};
  const Path sources = "/sys/bus/event_source/devices";
  for (const std::string& name : listFolder(sources)) {
    if (name == "cpu" || present(sources / name / "cpus")) pmu.units.push_back(name);
  }
  if (const auto watchdog = readIfPresent("/proc/sys/kernel/nmi_watchdog"))
    pmu.nmi_watchdog = trim(*watchdog) != "0";
  const int error = probeEvent("instructions");
  if (!pmu.paranoid) {
    pmu.missing = "the kernel was built without perf events";
  } else if (error == EACCES || error == EPERM) {
    pmu.missing = "this user may not open perf events";
  } else if (error != 0) {
    pmu.missing = "the kernel offers no PMU, as in most virtual machines";
  }
  return pmu;
}

}  // namespace runslot
