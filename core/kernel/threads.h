#pragma once

#include "core/kernel/cgroups.h"

// A job's threads. A job chooses how many threads and cgroups it has, so only so many are read.
namespace runslot {

// How many are running or waiting for a CPU just now.
[[nodiscard]] int countRunnable(const Cgroup& cgroup);

// For how long each has waited for a CPU. The kernel keeps this even where it has no pressure
// files.
[[nodiscard]] std::map<pid_t, Nanos> readThreadDelays(const Cgroup& cgroup);

// Does by their affinity what a cpuset would do. A thread that has bound itself to some of these
// CPUs stays so.
void moveThreads(const Cgroup& cgroup, const CpuSet& cpus);

struct ThreadReading {
  pid_t id = 0;
  Nanos ran{};  // both since it began
  Nanos waited{};
  // These are read only for a thread that has done something since the reading before.
  bool runnable = false;
  // The share of its sleep that is uninterruptible, as for a disk, if it was seen asleep.
  std::optional<double> blocked;
  CpuSet allowed;
};
using ThreadReadings = std::vector<ThreadReading>;  // in the order of their ids

[[nodiscard]] ThreadReadings readThreads(const Cgroup& cgroup, const ThreadReadings& before);
// Gives the threads with these ids a better `blocked`, from several looks. It takes about 25 ms.
void watchSleep(ThreadReadings& threads, const std::vector<pid_t>& ids);
[[nodiscard]] const ThreadReading* findThread(const ThreadReadings& threads, pid_t id);

}  // namespace runslot
