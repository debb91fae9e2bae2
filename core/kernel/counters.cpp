#include "core/kernel/counters.h"

#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/log.h"

namespace runslot {
namespace {

struct EventKind {
  std::string_view name;
  std::uint32_t type;
  std::uint64_t config;
};

constexpr std::array<EventKind, 12> kEventKinds{{
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},  // of a cgroup, they are the same
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
}};

perf_event_attr attributesOf(std::string_view name) {
  for (const EventKind& kind : kEventKinds) {
    if (kind.name != name) continue;
    perf_event_attr attributes{};
    attributes.size = sizeof attributes;
    attributes.type = kind.type;
    attributes.config = kind.config;
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    return attributes;
  }
  throw Error(fmt::format("unknown event {}", inQuotes(name)),
              fmt::format("use {}", fmt::join(eventNames(), ", ")));
}

UniqueFd openEvent(perf_event_attr attributes, int target, int cpu, unsigned long flags) {
  return UniqueFd(static_cast<int>(
      ::syscall(SYS_perf_event_open, &attributes, target, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC)));
}

// The highest descriptor that a counter may have, leaving some for the totals and the ledger.
rlim_t raiseDescriptorLimit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  constexpr rlim_t spare = 16;
  return limit.rlim_cur > spare ? limit.rlim_cur - spare : 0;
}

}  // namespace

Strings eventNames() {
  Strings names;
  for (const EventKind& kind : kEventKinds) names.emplace_back(kind.name);
  return names;
}

CgroupCounters::CgroupCounters(const Path& cgroup, const Strings& events, const CpuSet& cpus) {
  if (events.empty()) return;
  const rlim_t highest_fd = raiseDescriptorLimit();
  for (const std::string& name : events) {
    Event& event = events_[name];
    attempt(fmt::format("count {}", name), [&] {
      const UniqueFd folder = openFile(cgroup, O_RDONLY | O_DIRECTORY);
      std::vector<UniqueFd> fds;
      for (const int cpu : cpus.toVector()) {
        UniqueFd fd = openEvent(attributesOf(name), folder.get(), cpu, PERF_FLAG_PID_CGROUP);
        if (!fd) throwErrno("open", "its counter");
        if (static_cast<rlim_t>(fd.get()) >= highest_fd)
          throw SystemError("open", "its counter", EMFILE);
        fds.push_back(std::move(fd));
      }
      event.fds = std::move(fds);
    });
  }
}

std::optional<CgroupCounters::Reading> CgroupCounters::Event::sum() const {
  if (fds.empty()) return std::nullopt;
  Reading total;
  for (const UniqueFd& fd : fds) {
    Reading one;
    if (::read(fd.get(), &one, sizeof one) != sizeof one) return std::nullopt;
    total.count += one.count;
    total.enabled_nsec += one.enabled_nsec;
    total.running_nsec += one.running_nsec;
  }
  return total;
}

void CgroupCounters::restart() {
  for (auto& [name, event] : events_) event.start = event.sum().value_or(Reading{});
}

EventCounts CgroupCounters::read() const {
  EventCounts counts;
  for (const auto& [name, event] : events_) {
    auto& count = counts[name];
    const auto total = event.sum();
    if (!total || total->enabled_nsec <= event.start.enabled_nsec) continue;
    const auto enabled = static_cast<double>(total->enabled_nsec - event.start.enabled_nsec);
    const auto running = static_cast<double>(total->running_nsec - event.start.running_nsec);
    count = EventCount{total->count - event.start.count, std::min(running / enabled, 1.0)};
  }
  return counts;
}

int probeEvent(std::string_view name) {
  perf_event_attr attributes = attributesOf(name);
  attributes.disabled = 1;
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  return openEvent(attributes, 0, -1, 0) ? 0 : errno;
}

bool unprivilegedMayCount() {
  const pid_t child = ::fork();
  if (child < 0) throwErrno("start", "a trial of perf events");
  constexpr uid_t nobody = 65534;
  if (child == 0) ::_exit(::setresuid(nobody, nobody, nobody) == 0 ? probeEvent("task-clock") : 1);
  int status = 1;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return status == 0;
}

std::optional<int> perfParanoidLevel() {
  return parseNumber<int>(trim(readIfPresent("/proc/sys/kernel/perf_event_paranoid").value_or("")));
}

RUNSLOT_JSON_DEFINE(EventCount, count, coverage);

}  // namespace runslot
