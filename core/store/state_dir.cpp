#include "core/store/state_dir.h"

#include "core/base/files.h"
#include "core/kernel/host.h"
#include "core/store/state_format.h"

namespace runslot {
namespace {

// A process mostly reads the run that it last read or wrote, and parsing is most of the cost.
struct LastRun {
  std::string text;
  Json stored;  // until it has become `run`
  std::optional<Run> run;
};

LastRun& lastRun() {
  thread_local LastRun last;
  return last;
}

WindowQueue readQueue(const Path& file) {
  using File = std::map<std::string, WindowQueue>;
  return readStored<File>(file).value_or(File{})["queue"];
}

}  // namespace

bool isAbandoned(const Window& window) {
  return window.boot != bootId() || !window.holder.alive() || uptime() >= window.lastMoment();
}

void StateDir::prepare() const {
  requireTrusted(root_, "state_dir");
  // Anyone may see who owns which CPUs, as HTCondor's cron job must; the rest is root's.
  makeFolder(root_, 0755);
  if (!hasOwnFormat(root_)) {
    const Lock turn = lockName("format", kLongLockWait);
    takeOver(root_);
  }
  for (const char* name : {"runs", "live", "ended", "spool"}) makeFolder(root_ / name, 0700);
}

bool StateDir::mayReadRuns() const {
  return ::geteuid() == 0 || ::access(runFile("").c_str(), R_OK) == 0;
}

Strings StateDir::runKeys() const { return listFolder(root_ / "runs"); }
Strings StateDir::endedKeys() const { return listFolder(root_ / "ended"); }

std::optional<Run> StateDir::loadRun(std::string_view key) const {
  const std::string text = readIfPresent(runFile(key)).value_or("");
  LastRun& last = lastRun();
  if (text != last.text) last = {text, parseStored(text).value_or(Json())};
  if (!last.stored.is_null()) last.run = runIn(std::exchange(last.stored, nullptr));
  return last.run && last.run->key == key ? last.run : std::nullopt;
}

std::vector<Run> StateDir::loadRuns() const {
  std::vector<Run> runs;
  for (const std::string& key : runKeys()) {
    if (auto run = loadRun(key)) runs.push_back(std::move(*run));
  }
  return runs;
}

void StateDir::saveRun(const Run& run) const {
  Json stored = storedForm(run);
  std::string text = dump(stored);
  replaceFile(runFile(run.key), text);
  lastRun() = {std::move(text), std::move(stored)};
}

std::optional<NodeState> StateDir::loadNode() const {
  return parseNodeState(readIfPresent(nodeFile()).value_or(""));
}

std::optional<NodeState> StateDir::loadNodeHeader() const {
  const UniqueFd fd(::open(nodeFile().c_str(), O_RDONLY | O_CLOEXEC));
  std::string start(4096, '\0');
  start.resize(
      static_cast<std::size_t>(std::max<ssize_t>(::read(fd.get(), start.data(), start.size()), 0)));
  return parseNodeHeader(start);
}

std::optional<Grant> StateDir::loadGrant(std::string_view key) const {
  return findGrant(readIfPresent(nodeFile()).value_or(""), key);
}

WindowQueue StateDir::loadWindows() const { return readQueue(windowsFile()); }

void StateDir::saveWindows(const WindowQueue& queue) const {
  if (queue.empty()) {
    removeFile(closedFile());
    return removeFile(windowsFile());
  }
  WindowQueue shown = queue;
  for (Window& window : shown) window.token.clear();
  replaceFile(closedFile(), dump({{"queue", shown}}), {0644});
  replaceFile(windowsFile(), dump({{"queue", queue}}));
}

Gate StateDir::loadGate() const { return {loadWindows(), readIfPresent(gateFile()).value_or("")}; }

bool StateDir::hasAbandonedWindow() const {
  const WindowQueue queue = loadWindows();
  if (queue.empty()) return hasWindowFiles();  // damaged, or half written
  return std::any_of(queue.begin(), queue.end(), isAbandoned);
}

bool StateDir::hasWindowFiles() const { return present(windowsFile()) || present(closedFile()); }

WindowQueue StateDir::liveWindows() const {
  WindowQueue queue = readQueue(closedFile());
  std::erase_if(queue, isAbandoned);
  return queue;
}

}  // namespace runslot
