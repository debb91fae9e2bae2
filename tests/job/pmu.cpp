// PID 1 of the arm64 guest: puts the product's counter code on an emulated PMU, beside a job's own.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <list>

#include "core/base/files.h"
#include "core/kernel/counters.h"

namespace runslot {
namespace {

constexpr std::size_t kPmuCounters = 6;

// Two instructions a round.
void loop([[maybe_unused]] std::uint64_t rounds) {
#ifdef __aarch64__
  asm volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#endif
}

template <typename Work>
void inCgroup(const Path& cgroup, Work work) {
  if (::fork() == 0) {
    writeControl(cgroup / "cgroup.procs", "0");
    work();
    ::_exit(0);
  }
  ::wait(nullptr);
}

// Prints the share of its time in which a job's own counters run, while the node counts `counted`.
void ownCoverage(const char* name, const Path& counted) {
  std::list<CgroupCounters> node;
  while (node.size() < kPmuCounters) node.emplace_back(counted, Strings{"instructions"}, CpuSet{0});
  inCgroup("/cg/job", [&] {
    perf_event_attr own{};
    own.size = sizeof own;
    own.config = PERF_COUNT_HW_INSTRUCTIONS;
    own.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    // As one group, which runs only while all of it has counters.
    const auto fd = static_cast<int>(::syscall(SYS_perf_event_open, &own, 0, -1, -1, 0));
    for (std::size_t more = 1; more < kPmuCounters; ++more)
      ::syscall(SYS_perf_event_open, &own, 0, -1, fd, 0);
    loop(50'000'000);
    std::array<std::uint64_t, 3> read{};
    if (::read(fd, &read, sizeof read) > 0)
      std::printf("%s %f\n", name, static_cast<double>(read[2]) / static_cast<double>(read[1]));
  });
}

void countKnownLoop() {
  const CgroupCounters counters("/cg/job", {"cycles", "instructions"}, {0});
  inCgroup("/cg/job", [] { loop(250'000'000); });
  const EventCount counted = counters.read().at("instructions").value();
  std::printf("instructions %lu\ncoverage %f\n", counted.count, counted.coverage);
}

}  // namespace
}  // namespace runslot

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  runslot::makeFolder("/cg", 0755);
  ::mount("none", "/cg", "cgroup2", 0, nullptr);
  // As on any node. Until one is enabled, cgroups lack even the implicit perf_event controller.
  runslot::writeControl("/cg/cgroup.subtree_control", "+cpu");
  for (const char* name : {"/cg/job", "/cg/other"}) runslot::makeFolder(name, 0755);
  runslot::ownCoverage("own_while_counted", "/cg/job");
  runslot::ownCoverage("own_while_another_is_counted", "/cg/other");
  runslot::countKnownLoop();
  ::reboot(RB_POWER_OFF);
}
