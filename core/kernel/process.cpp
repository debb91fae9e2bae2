#include "core/kernel/process.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <memory>
#include <span>

#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/kernel/guarded_read.h"

namespace runslot {
namespace {

// Empty if the process is gone.
std::string readStatus(pid_t pid) {
  return readIfPresent(fmt::format("/proc/{}/status", pid)).value_or("");
}

// One of its lines, without the name.
std::string_view lineOf(std::string_view status, std::string_view name) {
  while (!status.empty()) {
    std::string_view line = takeUntil(status, '\n');
    if (takeUntil(line, ':') == name) return trim(line);
  }
  return "";
}

std::string statusOf(pid_t pid, std::string_view name) {
  return std::string(lineOf(readStatus(pid), name));
}

// A zombie or a kernel thread cannot be in an exec, and our own programs do not get stuck in one. A
// job cannot pose as our program: it is another user's, or in a PID namespace of its own.
bool cannotBlockStat(std::string_view status) {
  if (lineOf(status, "VmSize").empty() && lineOf(status, "Threads") == "1") return true;
  return lineOf(status, "Name").starts_with("runslot") &&
         lineOf(status, "NSpid") == lineOf(status, "Pid") &&
         lineOf(status, "Uid").starts_with(fmt::format("{}\t", ::getuid()));
}

std::string statFileOf(pid_t pid) { return fmt::format("/proc/{}/stat", pid); }

ProcessStat statOfStuckProcess(pid_t pid) {
  const std::string status = readStatus(pid);
  return {.pid = pid,
          .parent = parseNumber<pid_t>(lineOf(status, "PPid")).value_or(0),
          .command = std::string(lineOf(status, "Name")),
          .in_exec = true,
          .has_executed = true};
}

std::vector<pid_t> allPids() {
  std::vector<pid_t> pids;
  for (const std::string& name : listFolder("/proc", Entries::folders)) {
    if (const auto pid = parseNumber<pid_t>(name)) pids.push_back(*pid);
  }
  std::sort(pids.begin(), pids.end());
  return pids;
}

// Leaves out the processes that are gone.
std::vector<ProcessStat> readStatsThatMayBlock(std::span<const pid_t> pids) {
  std::vector<pid_t> opened;
  std::vector<UniqueFd> files;
  for (const pid_t pid : pids) {
    const std::string file = statFileOf(pid);
    UniqueFd fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
    if (!fd && errno != ENOENT && errno != ESRCH) throwErrno("open", file);
    if (!fd) continue;
    opened.push_back(pid);
    files.push_back(std::move(fd));
  }
  const auto texts = readUnlessBlocked(files);
  std::vector<ProcessStat> stats;
  for (std::size_t each = 0; each < opened.size(); ++each) {
    const auto& text = texts[each];
    if (auto stat = text ? parseProcessStat(*text) : statOfStuckProcess(opened[each]))
      stats.push_back(std::move(*stat));
  }
  return stats;
}

}  // namespace

std::optional<ProcessStat> parseProcessStat(std::string_view text) {
  // The command is the process's own choice, and may hold spaces and brackets.
  const auto open = text.find('(');
  const auto close = text.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos || close < open) return {};
  const auto fields = split(trim(text.substr(close + 1)), ' ');
  if (fields.size() < 50) return std::nullopt;
  const auto field = [&](std::size_t number) {  // as proc_pid_stat(5) numbers them
    return parseNumber<std::uint32_t>(fields[number - 3]).value_or(0);
  };
  const Nanos tick = Nanos(1s) / ::sysconf(_SC_CLK_TCK);
  constexpr unsigned forked_without_exec = 0x40;
  return ProcessStat{
      .pid = parseNumber<pid_t>(trim(text.substr(0, open))).value_or(0),
      .parent = static_cast<pid_t>(field(4)),
      .command = std::string(text.substr(open + 1, close - open - 1)),
      // A leader that left before its threads shows as a zombie too.
      .ended = (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1,
      .at_work = fields[0] == "R" || fields[0] == "D",
      .stopped = fields[0] == "T" || fields[0] == "t",
      .has_executed = (field(9) & forked_without_exec) == 0,
      .cpu = tick * field(14) + tick * field(15),
      .children_cpu = tick * field(16) + tick * field(17),
      .start_ticks = parseNumber<std::uint64_t>(fields[22 - 3]).value_or(0),
      .system_cpu = tick * field(15),
      .children_system_cpu = tick * field(17),
      .wait_status = static_cast<int>(field(52)),
  };
}

std::optional<ProcessStat> readProcessStat(pid_t pid) {
  if (pid == ::getpid() || cannotBlockStat(readStatus(pid)))
    return parseProcessStat(readIfPresent(statFileOf(pid)).value_or(""));
  std::vector<ProcessStat> found = readStatsThatMayBlock({&pid, 1});
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

void forEachProcess(const std::function<void(ProcessStat)>& visit) {
  constexpr std::size_t at_once = 16;  // each takes a descriptor, and they share one child
  const std::vector<pid_t> pids = allPids();
  for (std::size_t first = 0; first < pids.size(); first += at_once) {
    const std::span some(&pids[first], std::min(at_once, pids.size() - first));
    for (ProcessStat& process : readStatsThatMayBlock(some)) visit(std::move(process));
  }
}

std::vector<ProcessStat> allProcesses() {
  std::vector<ProcessStat> processes;
  forEachProcess([&](ProcessStat process) { processes.push_back(std::move(process)); });
  return processes;
}

Process Process::of(pid_t pid) {
  const auto stat = readProcessStat(pid);
  return stat ? Process{pid, stat->start_ticks} : Process{};
}

std::optional<ProcessStat> Process::stat() const {
  auto found = pid > 0 ? readProcessStat(pid) : std::nullopt;
  return found && (found->in_exec || found->start_ticks == start_ticks) ? found : std::nullopt;
}

bool Process::alive() const {
  const auto found = stat();
  return found && !found->ended;
}

UniqueFd Process::watch() const {
  UniqueFd fd = pid > 0 ? openPidfd(pid) : UniqueFd();
  return fd && stat() ? std::move(fd) : UniqueFd();
}

bool Process::waitForExit(Nanos limit) const {
  const UniqueFd fd = watch();
  return !fd || waitReadable(fd.get(), limit);
}

void Process::signal(int number) const {
  if (const UniqueFd fd = watch()) ::syscall(SYS_pidfd_send_signal, fd.get(), number, nullptr, 0);
}

RUNSLOT_JSON_DEFINE(Process, pid, start_ticks);

bool mayInspect(pid_t pid) {
  std::error_code denied;  // this link is guarded by the same check
  return !std::filesystem::read_symlink(fmt::format("/proc/{}/ns/pid", pid), denied).empty();
}

std::optional<int> reapedStatus(const UniqueFd& pidfd) {
  // struct pidfd_info, which the headers of the systems that we build on do not have yet.
  struct Info {
    std::uint64_t mask;
    std::uint64_t cgroup_id;
    std::array<std::uint32_t, 11> ids;
    std::int32_t exit_code;
  };
  constexpr std::uint64_t want_exit = 1U << 3;
  Info info{want_exit, 0, {}, 0};
  if (::ioctl(pidfd.get(), _IOWR(0xFF, 11, Info), &info) != 0 || (info.mask & want_exit) == 0) {
    return std::nullopt;
  }
  return info.exit_code;
}

bool isRealRoot() {
  if (::geteuid() != 0) return false;
  const auto map = readIfPresent("/proc/self/uid_map");
  return !map || trim(*map).ends_with(" 4294967295");
}

void clearAffinity(pid_t pid) {
  std::array<unsigned char, CpuSet::kLimit / 8> all{};
  all.fill(0xff);
  ::syscall(SYS_sched_setaffinity, pid, all.size(), all.data());
}

void setAffinity(pid_t thread, const CpuSet& cpus) {
  std::array<cpu_set_t, CpuSet::kLimit / CPU_SETSIZE> mask{};
  for (const int cpu : cpus.toVector())
    CPU_SET_S(static_cast<std::size_t>(cpu), sizeof mask, mask.data());
  ::sched_setaffinity(thread, sizeof mask, mask.data());
}

void setOwnAffinity(const CpuSet& cpus) {
  if (cpus.empty()) {
    clearAffinity(0);
  } else {
    setAffinity(0, cpus);
  }
}

CpuSet affinityOf(pid_t pid) { return CpuSet::parse(statusOf(pid, "Cpus_allowed_list")); }

std::uint64_t pendingSignals(pid_t pid) {
  return parseNumber<std::uint64_t>(statusOf(pid, "ShdPnd"), 16).value_or(0);
}

bool isFiltered(pid_t pid) { return statusOf(pid, "Seccomp") == "2"; }

Strings argumentsOf(pid_t process) {
  const std::string all = readIfPresent(fmt::format("/proc/{}/cmdline", process)).value_or("");
  const auto words = split(all, '\0');
  return {words.begin(), words.end()};
}

FirstEnvironment::FirstEnvironment(pid_t process)
    : text_(readIfPresent(fmt::format("/proc/{}/environ", process)).value_or("")) {}

std::optional<std::string> FirstEnvironment::operator[](std::string_view name) const {
  for (auto entry : split(text_, '\0')) {
    if (takeUntil(entry, '=') == name) return std::string(entry);
  }
  return std::nullopt;
}

}  // namespace runslot
