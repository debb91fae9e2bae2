#include "core/node/state_dir.h"

#include "core/base/files.h"

namespace runslot {
namespace {

WindowQueue readQueue(const Path& file) {
  using File = std::map<std::string, WindowQueue>;
  return readStored<File>(file).value_or(File{})["queue"];
}

}  // namespace

void StateDir::prepare() const {
  requireTrusted(root_, "state_dir");
  // Anyone may see who owns which CPUs, as HTCondor's cron job must; the rest is root's.
  makeFolder(root_, 0755);
  for (const char* name : {"runs", "live", "ended", "spool"}) makeFolder(root_ / name, 0700);
}

Strings StateDir::runKeys() const { return listFolder(root_ / "runs"); }
Strings StateDir::endedKeys() const { return listFolder(root_ / "ended"); }

std::optional<Run> StateDir::loadRun(std::string_view key) const {
  if (std::string text = readIfPresent(runFile(key)).value_or(""); text != last_text_) {
    last_run_ = parseStored<Run>(text);
    last_text_ = std::move(text);
  }
  return last_run_ && last_run_->key == key ? last_run_ : std::nullopt;
}

std::vector<Run> StateDir::loadRuns() const {
  std::vector<Run> runs;
  for (const std::string& key : runKeys()) {
    if (auto run = loadRun(key)) runs.push_back(std::move(*run));
  }
  return runs;
}

void StateDir::saveRun(const Run& run) const { replaceFile(runFile(run.key), dump(run)); }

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

std::optional<Claim> StateDir::loadClaim(std::string_view key) const {
  return findClaim(readIfPresent(nodeFile()).value_or(""), key);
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

bool StateDir::hasWindowFiles() const { return present(windowsFile()) || present(closedFile()); }

WindowQueue StateDir::liveWindows() const {
  WindowQueue queue = readQueue(closedFile());
  std::erase_if(queue, [](const Window& window) { return window.abandoned(); });
  return queue;
}

}  // namespace runslot
