// runslot-job, HTCondor's USER_JOB_WRAPPER. It runs as the job's user, waits for the job's grant
// and its turn, and becomes the job. It is static, so that the job's LD_PRELOAD does not run first.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "core/kinds/plain/job_socket.h"

namespace runslot {
namespace {

constexpr const char* kErrorFileVariable = "_CONDOR_WRAPPER_ERROR_FILE";

const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

long starterPid() {
  if (::getppid() != 0) return ::getppid();
  // In a PID namespace of its own, the job can learn its starter's pid only from the sandbox's
  // name.
  const std::string_view scratch = variable("_CONDOR_SCRATCH_DIR");
  const auto at = scratch.rfind("/dir_");
  return at == std::string_view::npos ? 0 : std::strtol(&scratch[at + 5], nullptr, 10);
}

int connectToSupervisor() {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%s/%ld", kStarterSockets, starterPid());
  const int supervisor = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  return ::connect(supervisor, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0
             ? supervisor
             : -1;
}

// A starter that finds the error file sends the job back to the queue. An ssh session must not do
// that to the job that it visits.
[[noreturn]] void giveUp(const char* why) {
  const auto visited = static_cast<pid_t>(std::strtol(variable("_CONDOR_JOB_PIDS"), nullptr, 10));
  if (visited <= 0 || ::kill(visited, 0) != 0) {
    const int file = ::open(variable(kErrorFileVariable), O_WRONLY | O_CREAT | O_TRUNC, 0644);
    ::dprintf(file, "runslot: %s\n", why);
    // The starter looks for it as HTCondor's own user.
    if (::fchmod(file, 0644) == 0) ::chmod(variable("_CONDOR_SCRATCH_DIR"), 0711);
  }
  ::dprintf(2, "runslot-job: %s\n", why);
  ::_exit(1);
}

// With JOB_INHERITS_STARTER_ENVIRONMENT, a pilot's own HTCondor would obey these.
void forgetOverrides() {
  char* names = ::strdup(variable(kOverridesVariable));
  for (char* rest = names; rest != nullptr;) ::unsetenv(::strsep(&rest, " "));
  std::free(names);
  ::unsetenv(kOverridesVariable);
}

void forgetErrorFile() {
  for (const char* name : {kErrorFileVariable, "APPTAINERENV__CONDOR_WRAPPER_ERROR_FILE",
                           "SINGULARITYENV__CONDOR_WRAPPER_ERROR_FILE"})
    ::unsetenv(name);
}

// Apptainer gives a job only the variables that have its prefix.
void addVariables(char* entries) {
  std::array<char, 256> name{};
  for (char* value = entries; *value != 0; value += std::strlen(value) + 1) {
    const char* bare = ::strsep(&value, "=");
    if (value == nullptr) return;
    if (std::getenv(bare) != nullptr) continue;
    for (const char* prefix : {"APPTAINERENV_", "SINGULARITYENV_"}) {
      std::snprintf(name.data(), name.size(), "%s_CONDOR_SCRATCH_DIR", prefix);
      if (std::getenv(name.data()) == nullptr) continue;
      std::snprintf(name.data(), name.size(), "%s%s", prefix, bare);
      ::setenv(name.data(), value, 0);
    }
    ::setenv(bare, value, 0);
  }
}

[[noreturn]] void becomeJob(char** argv) {
  // The first process of a PID namespace ignores SIGTERM unless it has a handler. An exec removes
  // the handler again.
  if (::getpid() == 1) std::signal(SIGTERM, [](int) { ::_exit(128 + SIGTERM); });
  const int supervisor = connectToSupervisor();
  std::array<char, 2 * std::size_t{PATH_MAX}> answer{};
  ::recv(supervisor, answer.data(), answer.size() - 2, 0);
  if (answer[0] == kNotTheJob) {
    ::execv(argv[1], argv + 1);
    std::perror(argv[1]);
    ::_exit(127);
  }
  if (answer[0] != kGo)
    giveUp("the job has no grant, since its supervisor, runslot-monitor, does not answer");

  forgetOverrides();
  addVariables(answer.data() + std::strlen(answer.data()) + 1);
  std::array<char, PATH_MAX> error_file{};
  std::snprintf(error_file.data(), error_file.size(), "%s", variable(kErrorFileVariable));
  if (answer[1] != 0) {
    argv[0] = &answer[1];
  } else {
    forgetErrorFile();
    ++argv;
  }
  ::execv(argv[0], argv);

  const int error = errno;
  ::send(supervisor, &error, sizeof error, MSG_NOSIGNAL);
  ::recv(supervisor, answer.data(), 1, 0);
  ::setenv(kErrorFileVariable, error_file.data(), 1);
  giveUp(std::strerror(error));
}

}  // namespace
}  // namespace runslot

int main(int argc, char** argv) {
  if (argc > 1 && std::getenv("_CONDOR_SCRATCH_DIR") != nullptr) runslot::becomeJob(argv);
  if (argc == 2 && std::strcmp(argv[1], "--version") == 0)
    return std::puts("runslot-job " RUNSLOT_VERSION) < 0 ? 1 : 0;
  std::fputs("runslot-job is for HTCondor's starter to call. See runslot-hook(8).\n", stderr);
  return 2;
}
