#include "core/kernel/process_tree.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "core/base/files.h"

namespace runslot {

RUNSLOT_JSON_DEFINE(TreeTotals, user, system, read_bytes, write_bytes);
RUNSLOT_JSON_DEFINE(TreeEnd, executed, wait_status, totals);
RUNSLOT_JSON_DEFINE(ProcessTree, file, reaper);

void adoptOrphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throwErrno("adopt", "a job's orphans");
}

void ProcessTree::saveEnd(bool executed, int wait_status) const {
  rusage usage{};
  ::getrusage(RUSAGE_CHILDREN, &usage);
  const auto time = [](const timeval& value) { return value.tv_sec * 1s + value.tv_usec * 1us; };
  const auto bytes = [](long blocks) { return static_cast<std::uint64_t>(blocks) * 512; };
  const TreeTotals totals{time(usage.ru_utime), time(usage.ru_stime), bytes(usage.ru_inblock),
                          bytes(usage.ru_oublock)};
  // A run that has been removed has no file, and must not get a new one.
  if (present(file)) replaceFile(file, dump(TreeEnd{executed, wait_status, totals}));
}

std::vector<pid_t> ProcessTree::pids() const {
  if (!reaper.alive()) return {};
  std::vector<pid_t> found = childrenOf(reaper.pid);
  for (std::size_t next = 0; next < found.size(); ++next) {
    const std::vector<pid_t> children = childrenOf(found[next]);
    found.insert(found.end(), children.begin(), children.end());
  }
  return found;
}

bool ProcessTree::populated() const { return reaper.alive() && !childrenOf(reaper.pid).empty(); }

// A child that is reaped meanwhile is missed this once, and never counted twice.
std::optional<TreeTotals> ProcessTree::readTotals() const {
  const auto own = reaper.stat();
  if (const auto last = end()) return last->totals;
  // A reaper that was killed has not counted the processes that it left behind.
  if (!own || WIFSIGNALED(own->wait_status)) return std::nullopt;
  Nanos all = own->children_cpu;
  Nanos system = own->children_system_cpu;
  for (const pid_t pid : pids()) {
    const ProcessStat stat = readProcessStat(pid).value_or(ProcessStat{});
    all += stat.cpu + stat.children_cpu;
    system += stat.system_cpu + stat.children_system_cpu;
  }
  return TreeTotals{all - system, system};
}

std::vector<pid_t> childrenOf(pid_t process) {
  std::vector<pid_t> children;
  for (const pid_t thread : threadsOfProcess(process)) {
    const std::string list =
        readIfPresent(fmt::format("/proc/{}/task/{}/children", process, thread)).value_or("");
    for (const auto word : split(list, ' ')) {
      if (const auto child = parseNumber<pid_t>(word)) children.push_back(*child);
    }
  }
  return children;
}

std::vector<pid_t> threadsOfProcess(pid_t process) {
  std::vector<pid_t> threads;
  for (const std::string& name : listFolder(fmt::format("/proc/{}/task", process)))
    threads.push_back(parseNumber<pid_t>(name).value_or(process));
  return threads;
}

}  // namespace runslot
