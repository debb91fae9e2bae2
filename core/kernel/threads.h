#pragma once

#include "core/kernel/cgroups.h"

// Reads a job's threads. A job chooses how many threads and cgroups it has, so the number read is
// bounded.
namespace runslot {

// How many are running or waiting for a CPU just now.
[[nodiscard]] int countRunnable(const Cgroup& cgroup);

// For how long each has waited for a CPU. The kernel keeps this even where it has no pressure
// files.
[[nodiscard]] std::map<pid_t, Nanos> readThreadDelays(const Cgroup& cgroup);

// Does with the threads' affinity what a cpuset would do. A thread that has bound itself to some of
// these CPUs keeps that binding.
void moveThreads(const Cgroup& cgroup, const CpuSet& cpus);

struct ThreadReading {
  pid_t id = 0;
  Nanos ran{};  // both since it began
  Nanos waited{};
  // These two are empty until lookAt() is called. `states` has a letter for each look, as `ps`
  // shows it. F is a sleep for a FUSE server, and X has ended.
  std::string states;
  CpuSet allowed;
};
RUNSLOT_JSON_DECLARE(ThreadReading);
using ThreadReadings = std::vector<ThreadReading>;  // in the order of their ids

// Reads only the threads' times.
[[nodiscard]] ThreadReadings readThreads(const Cgroup& cgroup);
// Adds the thread's state, and at the first look its affinity.
void lookAt(ThreadReading& thread);

}  // namespace runslot
