#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/cpuset.h"
#include "core/base/fd.h"
#include "core/base/json.h"

namespace runslot {

// The names of the events that can be counted, as perf(1) spells them.
[[nodiscard]] Strings eventNames();

struct EventCount {
  std::uint64_t count = 0;  // as counted, never scaled up
  double coverage = 0;      // the share of the job's CPU time in which the event had a counter
};
RUNSLOT_JSON_DECLARE(EventCount);
using EventCounts = std::map<std::string, std::optional<EventCount>>;

// Counts events for all tasks below a cgroup. It takes a descriptor for each event and CPU, and an
// event that cannot have them all is not counted.
class CgroupCounters {
 public:
  CgroupCounters(const Path& cgroup, const Strings& events, const CpuSet& cpus);

  // Forgets what has been counted so far.
  void restart();
  // Works after the cgroup is gone, too.
  [[nodiscard]] EventCounts read() const;

 private:
  struct Reading {
    std::uint64_t count = 0;
    std::uint64_t enabled_nsec = 0;
    std::uint64_t running_nsec = 0;
  };
  struct Event {
    std::vector<UniqueFd> fds;
    Reading start;
    [[nodiscard]] std::optional<Reading> sum() const;
  };
  std::map<std::string, Event> events_;
};

// 0 if this process may count the event for its own user mode, else the errno.
[[nodiscard]] int probeEvent(std::string_view name);

// Tries to count as the user nobody, since only some kernels refuse above paranoid level 2.
[[nodiscard]] bool unprivilegedMayCount();

// Nothing if the kernel has no perf events at all.
[[nodiscard]] std::optional<int> perfParanoidLevel();

}  // namespace runslot
