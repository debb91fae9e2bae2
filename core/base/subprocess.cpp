#include "core/base/subprocess.h"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstdlib>

#include "core/base/error.h"
#include "core/base/files.h"

namespace runslot {
namespace {

struct SpawnPlan {
  std::array<int, 3> stdio{-1, -1, -1};
  bool close_others = false;
  char* const* env = ::environ;
  sigset_t mask{};
};

pid_t spawn(const Strings& argv, const SpawnPlan& plan) {
  // With SIGCHLD ignored, as a caller may leave it, there would be no status to wait for.
  std::signal(SIGCHLD, SIG_DFL);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int target = 0; const int fd : plan.stdio) {
    if (fd >= 0) ::posix_spawn_file_actions_adddup2(&actions, fd, target);
    ++target;
  }
  if (plan.close_others) ::posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &plan.mask);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, argv.at(0).c_str(), &actions, &attributes,
                                  cStrings(argv).data(), plan.env);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw SystemError("run", argv[0], error);
  return pid;
}

// Gives its exit code.
int reap(pid_t child) {
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return exitCodeOf(status);
}

std::string contentsOf(const UniqueFd& file) {
  ::lseek(file.get(), 0, SEEK_SET);
  return readAll(file.get(), "a helper's output");
}

sigset_t allSignals() {
  sigset_t all;
  ::sigfillset(&all);
  return all;
}

// The signal that has stopped the child since we last asked, or 0.
int stopSignalOf(pid_t child) {
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(child), &info, WSTOPPED | WNOHANG);
  return info.si_pid == child ? info.si_status : 0;
}

// Stops this process along with the child, or the shell would never get its terminal back. The
// kernel drops the signal where there is no shell to continue us, as it does for the child.
void stopBeside(pid_t child, int signal) {
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::kill(::getpid(), signal);  // merges with one that is pending
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  ::sigprocmask(SIG_BLOCK, &only, nullptr);
  ::kill(child, SIGCONT);
}

bool runnable(const Path& file) {
  std::error_code ignored;
  return ::access(file.c_str(), X_OK) == 0 && is_regular_file(file, ignored);
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

Strings inherited(std::initializer_list<const char*> names) {
  Strings env;
  for (const char* name : names) {
    if (const auto value = environment(name)) env.push_back(fmt::format("{}={}", name, *value));
  }
  return env;
}

std::optional<Path> findProgram(std::string_view name) {
  if (name.find('/') != std::string_view::npos) {
    return runnable(name) ? std::optional(absolute(Path(name))) : std::nullopt;
  }
  const std::string folders = fmt::format("{}:{}", environment("PATH").value_or(""), kSystemPath);
  for (const auto folder : split(folders, ':')) {
    Path file = Path(folder) / name;
    if (file.is_absolute() && runnable(file)) return file;
  }
  return std::nullopt;
}

Path sibling(std::string_view name) {
  static const Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return folder / name;
}

Path requireSibling(std::string_view name) {
  Path program = sibling(name);
  if (runnable(program)) return program;
  throw Error(fmt::format("{} cannot be executed", program), "install runslot again");
}

std::vector<char*> cStrings(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

UniqueFd openPidfd(pid_t pid) {
  UniqueFd fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  // EINVAL and ENOENT: the number now belongs to a thread, or the process is half reaped.
  if (!fd && errno != ESRCH && errno != EINVAL && errno != ENOENT) throwErrno("watch", "a process");
  return fd;
}

bool waitReadable(int fd, Nanos limit) {
  const Nanos deadline = uptime() + limit;
  for (;;) {
    pollfd watch{fd, POLLIN, 0};
    const timespec left = toTimespec(deadline - uptime());
    const int ready = ::ppoll(&watch, 1, &left, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

int exitCodeOf(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

BackgroundCall::BackgroundCall(const Strings& argv, std::string_view input, Strings env)
    : out_(memoryFile("")), err_(memoryFile("")) {
  const UniqueFd in = memoryFile(input);
  env.push_back(fmt::format("PATH={}", kSystemPath));
  const auto pointers = cStrings(env);
  pid_ = spawn(argv, {{in.get(), out_.get(), err_.get()}, true, pointers.data()});
  exit_ = openPidfd(pid_);
}

BackgroundCall::~BackgroundCall() {
  if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) reap(pid_);
}

Captured BackgroundCall::result() {
  return {reap(std::exchange(pid_, 0)), contentsOf(out_), contentsOf(err_)};
}

Captured capture(const Strings& argv, Nanos limit, std::string_view input, Strings env) {
  BackgroundCall call(argv, input, std::move(env));
  if (waitReadable(call.fd(), limit)) return call.result();
  throw Timeout(fmt::format("{} did not answer within {:g} s", argv[0], toSeconds(limit)),
                "check the node's load and the system log");
}

std::string outputOf(const Strings& argv, Nanos limit, std::string_view input) {
  Captured result = capture(argv, limit, input);
  if (result.code == 0) return std::move(result.out);
  throw Error(fmt::format("{} exited with {}", Path(argv[0]).filename(), result.code),
              printable(trim(result.err)));
}

Captured captureLines(const Strings& argv, Nanos patience,
                      const std::function<void(std::string_view)>& take) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throwErrno("run", argv[0]);
  const UniqueFd output(ends[0]);
  const UniqueFd err = memoryFile("");
  const pid_t pid = spawn(argv, {{-1, UniqueFd(ends[1]).get(), err.get()}});
  std::string text;
  for (std::array<char, 65536> block{}; waitReadable(output.get(), patience);) {
    const ssize_t size = ::read(output.get(), block.data(), block.size());
    if (size <= 0) return {reap(pid), "", contentsOf(err)};
    std::string_view rest = text.append(block.data(), static_cast<std::size_t>(size));
    while (rest.find('\n') != std::string_view::npos) take(takeUntil(rest, '\n'));
    text.erase(0, text.size() - rest.size());
    text.resize(std::min(text.size(), block.size()));  // a longer line loses its middle
  }
  ::kill(pid, SIGKILL);
  reap(pid);
  throw Timeout(fmt::format("{} said nothing for {:g} s", argv[0], toSeconds(patience)),
                "try again later");
}

SignalForwarder::SignalForwarder(const Strings& argv, int stdin_fd, int stdout_fd) {
  const sigset_t all = allSignals();
  ::sigprocmask(SIG_BLOCK, &all, &mask_);
  try {
    pid_ = spawn(argv, {.stdio = {stdin_fd, stdout_fd, -1}, .mask = mask_});
  } catch (const Error&) {
    ::sigprocmask(SIG_SETMASK, &mask_, nullptr);
    throw;
  }
}

SignalForwarder::SignalForwarder(pid_t child) : pid_(child) {
  const sigset_t all = allSignals();
  ::sigprocmask(SIG_BLOCK, &all, &mask_);
}

SignalForwarder::~SignalForwarder() {
  ::waitpid(pid_, nullptr, WNOHANG);
  // A signal that is still pending was meant for the child, and would end us in its place.
  const sigset_t all = allSignals();
  for (const timespec no_wait{}; ::sigtimedwait(&all, nullptr, &no_wait) > 0;) continue;
  ::sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

bool SignalForwarder::passOnSignal(Nanos limit) {
  const sigset_t all = allSignals();
  const timespec left = toTimespec(limit);
  siginfo_t info{};
  const int signal = ::sigtimedwait(&all, &info, &left);
  if (signal < 0) return errno != EAGAIN;
  // A terminal signals the whole group, so the child has those already, unless it has left the
  // group. Only a hang-up goes to the session's leader alone.
  const bool child_has_it = info.si_code == SI_KERNEL && ::getpgid(pid_) == ::getpgrp() &&
                            !(signal == SIGHUP && ::getsid(0) == ::getpid());
  if (signal != SIGCHLD && !child_has_it) ::kill(pid_, signal);
  if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
    // A child that has not stopped yet could read what is typed for the shell.
    waitUntil(500ms, [&] { return stopSignalOf(pid_) != 0; });
    stopBeside(pid_, signal);
  }
  struct sigaction action {};
  ::sigaction(signal, nullptr, &action);
  if ((signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT) &&
      action.sa_handler != SIG_IGN)
    told_to_end_ = true;
  return true;
}

std::optional<int> SignalForwarder::waitFor(Nanos limit) {
  const Nanos deadline = uptime() + limit;
  do {
    siginfo_t info{};
    ::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == pid_)
      return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
    // An editor reads Ctrl-Z as a key and signals its process group, but an editor that runs as
    // another user cannot signal us.
    if (stopSignalOf(pid_) == SIGTSTP && ::tcgetpgrp(0) == ::getpgrp()) stopBeside(pid_, SIGTSTP);
  } while (passOnSignal(deadline - uptime()));
  return std::nullopt;
}

int SignalForwarder::wait() {
  for (;;) {
    if (const auto status = waitFor(1h)) return *status;
  }
}

void exitAs(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    ::prctl(PR_SET_DUMPABLE, 0);  // a core of ours would replace the child's
    std::signal(WTERMSIG(wait_status), SIG_DFL);
    std::raise(WTERMSIG(wait_status));
  }
  ::_exit(exitCodeOf(wait_status));
}

void reserveStandardDescriptors() {
  for (const int fd : {0, 1, 2}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

pid_t forkDetached(const char* name, std::vector<int> keep) {
  const pid_t pid = ::fork();
  if (pid < 0) throwErrno("start", name);
  if (pid > 0) return pid;
  // A caller that reads our output to its end would wait for this process too.
  const int null = ::open("/dev/null", O_RDWR);
  for (const int fd : {0, 1, 2}) ::dup2(null, fd);
  std::sort(keep.begin(), keep.end());
  int next = 3;
  for (const int kept : keep) {
    for (; next < kept; ++next) ::close(next);
    next = kept + 1;
  }
  ::closefrom(next);
  ::setsid();
  if (::chdir("/") != 0) ::_exit(1);
  ::prctl(PR_SET_NAME, name);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  return 0;
}

}  // namespace runslot
