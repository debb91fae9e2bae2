#include "core/kernel/threads.h"

#include "core/base/files.h"

namespace runslot {
namespace {

constexpr std::size_t kMostCgroups = 128;
constexpr std::size_t kMostThreads = 1024;

std::vector<pid_t> threadsOf(const Cgroup& cgroup) {
  std::vector<pid_t> threads;
  for (const Path& folder : cgroupTree(cgroup.folder("cpu"), kMostCgroups)) {
    const std::string list =
        readIfPresent(folder / (cgroup.v2 ? "cgroup.threads" : "tasks")).value_or("");
    for (const auto line : split(list, '\n'))
      threads.push_back(parseNumber<pid_t>(line).value_or(0));
  }
  // The first threads of a pilot are those of its own machinery.
  if (threads.size() > kMostThreads) threads.erase(threads.begin(), threads.end() - kMostThreads);
  return threads;
}

std::string fileOfThread(pid_t thread, const char* name) {
  return readIfPresent(fmt::format("/proc/{0}/task/{0}/{1}", thread, name)).value_or("");
}

}  // namespace

int countRunnable(const Cgroup& cgroup) {
  int count = 0;
  // Not from `stat`, whose reader waits for a thread that is stuck in an exec.
  for (const pid_t thread : threadsOf(cgroup))
    count += fileOfThread(thread, "status").find("\nState:\tR") == std::string::npos ? 0 : 1;
  return count;
}

std::map<pid_t, Nanos> readThreadDelays(const Cgroup& cgroup) {
  std::map<pid_t, Nanos> delays;
  for (const pid_t thread : threadsOf(cgroup)) {
    const std::string text = fileOfThread(thread, "schedstat");
    if (const auto words = split(text, ' '); words.size() > 1)
      delays[thread] = Nanos(parseNumber<std::int64_t>(words[1]).value_or(0));
  }
  return delays;
}

}  // namespace runslot
