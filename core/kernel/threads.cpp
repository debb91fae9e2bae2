#include "core/kernel/threads.h"

#include <thread>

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
  // The first threads of a pilot are those of its own machinery.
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
  for (const pid_t thread : threadsOf(cgroup)) {
    if (const auto times = timesOfThread(thread)) delays[thread] = times->waited;
  }
  return delays;
}

void moveThreads(const Cgroup& cgroup, const CpuSet& cpus) {
  std::vector<pid_t> threads = threadsOf(cgroup, SIZE_MAX);
  if (const Process reaper = cgroup.tree ? ProcessTree::load(*cgroup.tree).reaper : Process{};
      reaper.alive())
    threads.insert(threads.begin(), reaper.pid);
  const CpuSet before = threads.empty() ? CpuSet{} : affinityOf(threads.front());
  // A thread that began during the first round may have the old ones.
  for (int round = 0; round < 2; ++round, threads = threadsOf(cgroup, SIZE_MAX)) {
    for (const pid_t thread : threads) {
      if (const CpuSet own = affinityOf(thread); own == before || !own.within(cpus))
        setAffinity(thread, cpus);
    }
  }
}

ThreadReadings readThreads(const Cgroup& cgroup, const ThreadReadings& before) {
  std::vector<pid_t> ids = threadsOf(cgroup);
  std::sort(ids.begin(), ids.end());
  ThreadReadings threads;
  threads.reserve(ids.size());
  for (const pid_t id : ids) {
    auto thread = timesOfThread(id);
    if (!thread) continue;
    const ThreadReading* earlier = findThread(before, id);
    if (earlier == nullptr || earlier->blocked > 0.0 || earlier->ran != thread->ran) {
      const char state = stateOfThread(id);
      thread->runnable = state == 'R';
      if (!thread->runnable) thread->blocked = state == 'D' ? 1 : 0;
      thread->allowed = affinityOf(id);
    }
    threads.push_back(std::move(*thread));
  }
  return threads;
}

void watchSleep(ThreadReadings& threads, const std::vector<pid_t>& ids) {
  std::map<pid_t, std::string> states;
  for (int look = 0; look < 8 && !ids.empty(); ++look) {
    std::this_thread::sleep_for(3ms);
    for (const pid_t id : ids) states[id] += stateOfThread(id);
  }
  for (ThreadReading& thread : threads) {
    const auto seen = states.find(thread.id);
    if (seen == states.end()) continue;
    const auto looks = [&](char state) {
      return static_cast<double>(std::count(seen->second.begin(), seen->second.end(), state));
    };
    if (const double asleep = looks('D') + looks('S'); asleep > 0)
      thread.blocked = looks('D') / asleep;
  }
}

const ThreadReading* findThread(const ThreadReadings& threads, pid_t id) {
  const auto found = std::partition_point(
      threads.begin(), threads.end(), [&](const ThreadReading& thread) { return thread.id < id; });
  return found != threads.end() && found->id == id ? &*found : nullptr;
}

}  // namespace runslot
