#include "cli/benchmark.h"

#include <fcntl.h>
#include <poll.h>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/kernel/process.h"

namespace runslot {
namespace {

// Copies a command's output to ours, and reads its lines on the way.
class ScoreTap {
 public:
  ScoreTap() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throwErrno("create", "a pipe");
    from_ = UniqueFd(ends[0]);
    inlet = UniqueFd(ends[1]);
  }

  // Returns early if the process behind `ended` ends. False if no output came.
  bool pump(int ended, Nanos limit) {
    std::array<pollfd, 2> ready{{{from_.get(), POLLIN, 0}, {ended, POLLIN, 0}}};
    if (::poll(ready.data(), ready.size(), static_cast<int>(limit / 1ms)) <= 0 ||
        ready[0].revents == 0)
      return false;
    std::string text(kLongestLine, '\0');
    text.resize(static_cast<std::size_t>(
        std::max<ssize_t>(::read(from_.get(), text.data(), text.size()), 0)));
    if (text.empty()) from_ = {};
    attempt("pass a command's output on", [&] { writeAll(1, text, "standard output"); });
    for (const char c : text) {
      if (c == '\n') readScoreLine(std::exchange(line_, ""), scores_);
      if (c != '\n' && line_.size() < kLongestLine) line_ += c;
    }
    return !text.empty();
  }

  ScoreLines finish() {
    // What is in the pipe, and no more: a process left in the background may write for ever.
    for (int reads = 0; reads < 16 && pump(-1, {});) ++reads;
    readScoreLine(line_, scores_);
    return std::move(scores_);
  }

  UniqueFd inlet;

 private:
  static constexpr std::size_t kLongestLine = 65536;
  UniqueFd from_;
  std::string line_;
  ScoreLines scores_;
};

std::vector<Process> familyOf(pid_t head) {
  const std::vector<ProcessStat> all = allProcesses();
  std::vector<Process> family{Process::of(head)};
  for (std::size_t next = 0; next < family.size(); ++next) {
    for (const ProcessStat& each : all) {
      // A supervisor belongs to its container, and not to the command that started it.
      if (each.parent == family[next].pid && !each.command.starts_with("runslot-"))
        family.push_back({each.pid, each.start_ticks});
    }
  }
  return family;
}

void cutOff(SignalForwarder& command) {
  const std::vector<Process> family = familyOf(command.pid());
  for (const Process& each : family) each.signal(SIGTERM);
  waitUntil(
      2s, [&] { return std::none_of(family.begin(), family.end(), std::mem_fn(&Process::alive)); });
  for (const auto& survivors : {familyOf(command.pid()), family}) {
    for (const Process& each : survivors) each.signal(SIGKILL);
  }
  command.waitFor(500ms);
}

}  // namespace

BenchmarkResult runBenchmark(const Strings& argv, bool read_scores,
                             const std::function<bool()>& may_go_on) {
  constexpr Nanos look_every = 100ms;
  std::optional<ScoreTap> tap;
  if (read_scores) tap.emplace();
  SignalForwarder command(argv, -1, tap ? tap->inlet.get() : -1);
  if (tap) tap->inlet = {};
  const UniqueFd ended = openPidfd(command.pid());
  for (Nanos next_look{};;) {
    if (tap) tap->pump(ended.get(), look_every);
    if (const auto status = command.waitFor(tap ? Nanos{} : look_every))
      return {exitCodeOf(*status), tap ? tap->finish() : ScoreLines{}};
    if (uptime() < next_look) continue;
    if (!may_go_on()) break;
    next_look = uptime() + look_every;
  }
  cutOff(command);
  return {};
}

}  // namespace runslot
