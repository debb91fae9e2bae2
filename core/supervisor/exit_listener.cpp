#include "core/supervisor/exit_listener.h"

#include <sys/syscall.h>

#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/kernel/exit_events.h"

namespace runslot {

// A file in state_dir/exits, whose name is the run's key, a dot and the pid.
struct AwaitedExit {
  Process holder;
  int fd = -1;  // the socket's, in the holder
  std::optional<int> status;
};
RUNSLOT_JSON_DEFINE(AwaitedExit, holder, fd, status);

namespace {

pid_t pidInName(std::string_view name) {
  return parseNumber<pid_t>(name.substr(name.find('.') + 1)).value_or(0);
}

UniqueFd sharedSocket(const Path& folder, const Strings& names) {
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    const auto other = readStored<AwaitedExit>(folder / *name).value_or(AwaitedExit{});
    // A supervisor keeps the socket open under that number for as long as it lives.
    const UniqueFd holder = other.holder.watch();
    UniqueFd socket(holder ? static_cast<int>(::syscall(SYS_pidfd_getfd, holder.get(), other.fd, 0))
                           : -1);
    if (socket) return socket;
  }
  return listenForExits();
}

void changeAwaited(const Path& file, const std::function<void(AwaitedExit&)>& change) {
  auto awaited = readStored<AwaitedExit>(file);
  if (!awaited) return;
  change(*awaited);
  replaceFile(file, dump(*awaited));
}

}  // namespace

ExitListener::ExitListener(const StateDir& dir, const Run& run)
    : dir_(dir), file_(dir.exitFile(run)) {
  // A parent of ours keeps the zombie, or is traced.
  if (run.parent || !needsExitEvents()) return;
  attempt("listen for a job's exit", [&] {
    const Lock turn = dir.lockName("exits", 10s);
    makeFolder(dir.exitsFolder(), 0700);
    const Strings names = listFolder(dir.exitsFolder());
    UniqueFd socket = sharedSocket(dir.exitsFolder(), names);
    std::vector<pid_t> pids{run.init.pid};
    for (const std::string& name : names) pids.push_back(pidInName(name));
    filterExits(socket, pids);
    replaceFile(file_, dump(AwaitedExit{Process::self(), socket.get()}));
    socket_ = std::move(socket);
  });
}

void ExitListener::heldBy(const Process& supervisor) const {
  if (!socket_) return;
  attempt("share the listener for exits", [&] {
    const Lock turn = dir_.lockName("exits", kShortLockWait);
    changeAwaited(file_, [&](AwaitedExit& awaited) { awaited.holder = supervisor; });
  });
}

void ExitListener::drain() const {
  if (!socket_ || !waitReadable(socket_.get(), 0s)) return;
  attempt("take the exits of jobs", [&] {
    const Lock turn = dir_.lockName("exits", 10s);
    const std::map<pid_t, int> statuses = takeExits(socket_);
    for (const std::string& name : listFolder(dir_.exitsFolder())) {
      if (const auto found = statuses.find(pidInName(name)); found != statuses.end())
        changeAwaited(dir_.exitsFolder() / name,
                      [&](AwaitedExit& awaited) { awaited.status = found->second; });
    }
  });
}

std::optional<int> ExitListener::awaitStatus() const {
  std::optional<int> status;
  // The kernel sends the event just after it has woken the parent.
  const auto has_come = [&] {
    drain();
    const auto awaited = readStored<AwaitedExit>(file_);
    status = awaited ? awaited->status : std::nullopt;
    return status || !awaited;
  };
  if (socket_) attempt("learn a job's exit status", [&] { waitUntil(900ms, has_come); });
  return status;
}

}  // namespace runslot
