#include "core/store/waiters.h"

#include <sys/stat.h>

#include "core/base/files.h"
#include "core/base/subprocess.h"

namespace runslot {
namespace {

// Invalid if its waiter has gone, and the file is then removed.
UniqueFd openWaitersFifo(const Path& file) {
  UniqueFd fifo(::open(file.c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  if (!fifo && errno != ENXIO && errno != ENOENT) throwErrno("open", file);
  if (!fifo) ::unlink(file.c_str());
  return fifo;
}

// The name is TIME.PID.MODE.
bool isWaiterAwake(const Path& file) {
  const std::string name = file.stem();
  const pid_t pid = parseNumber<pid_t>(name.substr(name.find('.') + 1)).value_or(0);
  try {
    return !readProcessStat(pid).value_or(ProcessStat{}).stopped &&
           !viewCgroups(fmt::format("/proc/{}", pid)).own.frozen();
  } catch (const SystemError&) {
    return true;  // it has just ended, which its FIFO will say
  }
}

}  // namespace

Waiter::Waiter(const StateDir& dir, Mode mode)
    : file_(dir.waitersFolder() /
            fmt::format("{:020}.{}.{}", uptime().count(), ::getpid(), nameOf(mode))) {
  makeFolder(dir.waitersFolder(), 0700);
  // Other waiters must not see the FIFO before it has a reader.
  const Path hidden = dir.waitersFolder() / fmt::format(".{}", ::getpid());
  if (::mkfifo(hidden.c_str(), 0600) != 0 && errno != EEXIST) throwErrno("create", hidden);
  fifo_ = openFile(hidden, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  if (::rename(hidden.c_str(), file_.c_str()) != 0) throwErrno("create", file_);
}

Waiter::Ahead Waiter::lookAhead() const {
  const Path folder = file_.parent_path();
  const std::string own = file_.filename();
  const std::string mode = file_.extension();
  Strings names = listFolder(folder);
  std::erase_if(names,
                [&](const std::string& name) { return name >= own || !name.ends_with(mode); });
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    if (UniqueFd fifo = openWaitersFifo(folder / *name); fifo && isWaiterAwake(folder / *name))
      return {std::move(fifo), static_cast<int>(names.size())};
  }
  return {};
}

bool Waiter::isFirst() const { return !lookAhead().fifo; }

void Waiter::awaitTurn() const {
  // A FIFO that loses its reader wakes its writers. Nothing says that a waiter has been stopped, so
  // we look again from time to time, and more rarely at the far end of a long queue.
  for (Ahead ahead = lookAhead(); ahead.fifo; ahead = lookAhead())
    std::ignore = waitReadable(ahead.fifo.get(), std::min(ahead.count, 20) * 1s);
}

void Waiter::leave() {
  if (fifo_) ::unlink(file_.c_str());
  fifo_ = {};
}

std::size_t countWaiters(const StateDir& dir) {
  Strings names = listFolder(dir.waitersFolder());
  std::erase_if(
      names, [&](const std::string& name) { return !openWaitersFifo(dir.waitersFolder() / name); });
  return names.size();
}

}  // namespace runslot
