#include "core/kernel/threads.h"

#include "core/base/files.h"
#include "core/kernel/process_tree.h"

namespace runslot {
namespace {

constexpr std::size_t kMostCgroups = 128;
constexpr std::size_t kMostThreads = 1024;

std::vector<pid_t> threadsOf(const Cgroup& cgroup, std::size_t most = kMostThreads) {
  std::vector<pid_t> threads;
  for (const pid_t pid : cgroup.tree ? cgroup.pids() : std::vector<pid_t>{}) {
    const std::vector<pid_t> own = threadsOfProcess(pid);
    threads.insert(threads.end(), own.begin(), own.end());
  }
  for (const Path& folder : cgroupTree(cgroup.folder("cpu"), kMostCgroups)) {
    const std::string list =
        readIfPresent(folder / (cgroup.v2 ? "cgroup.threads" : "tasks")).value_or("");
    for (const auto line : split(list, '\n'))
      threads.push_back(parseNumber<pid_t>(line).value_or(0));
  }
  // Keep the last threads, since a pilot's first threads are its own and not its payloads'.
  if (threads.size() > most)
    threads.erase(threads.begin(), threads.end() - static_cast<std::ptrdiff_t>(most));
  return threads;
}

std::string fileOfThread(pid_t thread, const char* name) {
  return readIfPresent(fmt::format("/proc/{0}/task/{0}/{1}", thread, name)).value_or("");
}

// Not from `stat`, whose reader waits for a thread that is stuck in an exec.
char stateOfThread(pid_t thread) {
  constexpr std::string_view label = "\nState:\t";
  const std::string status = fileOfThread(thread, "status");
  const std::size_t at = status.find(label);
  return at == std::string::npos ? 'X' : status[at + label.size()];
}

std::optional<ThreadReading> timesOfThread(pid_t thread) {
  const std::string text = fileOfThread(thread, "schedstat");
  const auto words = split(text, ' ');
  if (words.size() < 2) return std::nullopt;
  const auto time = [&](std::size_t word) {
    return Nanos(parseNumber<std::int64_t>(words[word]).value_or(0));
  };
  return ThreadReading{thread, time(0), time(1)};
}

}  // namespace

int countRunnable(const Cgroup& cgroup) {
  int count = 0;
  for (const pid_t thread : threadsOf(cgroup)) count += stateOfThread(thread) == 'R' ? 1 : 0;
  return count;
}

std::map<pid_t, Nanos> readThreadDelays(const Cgroup& cgroup) {
  std::map<pid_t, Nanos> delays;
  for (const ThreadReading& thread : readThreads(cgroup)) delays[thread.id] = thread.waited;
  return delays;
}

void moveThreads(const Cgroup& cgroup, const CpuSet& cpus) {
  std::vector<pid_t> threads = threadsOf(cgroup, SIZE_MAX);
  if (cgroup.tree && cgroup.tree->reaper.alive())
    threads.insert(threads.begin(), cgroup.tree->reaper.pid);
  const CpuSet before = threads.empty() ? CpuSet{} : affinityOf(threads.front());
  // A thread that began during the first round may have the old affinity.
  for (int round = 0; round < 2; ++round, threads = threadsOf(cgroup, SIZE_MAX)) {
    for (const pid_t thread : threads) {
      if (const CpuSet own = affinityOf(thread); own == before || !own.within(cpus))
        setAffinity(thread, cpus);
    }
  }
}

ThreadReadings readThreads(const Cgroup& cgroup) {
  std::vector<pid_t> ids = threadsOf(cgroup);
  std::sort(ids.begin(), ids.end());
  ThreadReadings threads;
  threads.reserve(ids.size());
  for (const pid_t id : ids) {
    if (auto thread = timesOfThread(id)) threads.push_back(std::move(*thread));
  }
  return threads;
}

void lookAt(ThreadReading& thread) {
  const char state = stateOfThread(thread.id);
  // Unlike a disk, FUSE lets a thread sleep interruptibly (request_wait_answer in fs/fuse/dev.c).
  const bool waits_for_fuse =
      state == 'S' && fileOfThread(thread.id, "wchan").starts_with("request_wait_answer");
  thread.states += waits_for_fuse ? 'F' : state;
  if (thread.states.size() == 1) thread.allowed = affinityOf(thread.id);
}

RUNSLOT_JSON_DEFINE(ThreadReading, id, ran, waited, states, allowed);

}  // namespace runslot
