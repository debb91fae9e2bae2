// What lending costs a node on which 250 elastic jobs keep starting and stopping to borrow. No
// small machine can run those, so the real brokers work on a made-up topology, and on folders in
// RAM that stand for the jobs' cgroups.
#include <fmt/core.h>

#include <random>

#include "core/base/files.h"
#include "core/base/random.h"
#include "core/node/broker.h"
#include "core/node/node_change.h"

namespace runslot {
namespace {

constexpr std::size_t kElasticJobs = 250;
constexpr Nanos kLength = 60s;

struct FakeJob {
  Path folder;
  Broker broker;
  bool hungry = false;
  Nanos swings_at{};
  Nanos used{};
};

Nanos cpuTime() {
  timespec time{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1s + time.tv_nsec * 1ns;
}

std::vector<FakeJob> admitJobs(const StateDir& dir, const LedgerPlace& ledger) {
  std::vector<FakeJob> jobs(kElasticJobs);
  NodeChange node(dir, ledger, 1s);
  for (FakeJob& job : jobs) {
    Run run{.key = newKey(), .weight = 40, .supervisor = Process::self()};
    job.folder = dir.root().parent_path() / run.key;
    makeFolder(job.folder, 0700);
    for (const char* file : {"cgroup.type", "cpuset.cpus", "cpu.weight", "cpu.max"})
      replaceFile(job.folder / file, "");
    // We are running whenever we look, and our parent is not. So it has two busy threads of five.
    replaceFile(job.folder / "cgroup.threads",
                fmt::format("{0}\n{0}\n{1}\n{1}\n{1}\n", ::getpid(), ::getppid()));
    run.envelope.cgroup = {true, {{kUnified, job.folder}}};
    run.grant = {.run = run.key, .wanted = Placement::elastic, .asked_milli = 1000};
    dir.saveRun(run);
    node.state.grants.push_back(run.grant);
  }
  node.replan();
  node.commit();
  return jobs;
}

void measure(const Path& root) {
  const StateDir dir(root / "state");
  const LedgerPlace ledger{root / "usage.db"};
  dir.prepare();
  std::vector<FakeJob> jobs = admitJobs(dir, ledger);
  std::mt19937 dice(1);
  Nanos spent{};
  int rounds = 0;
  int changes = 0;
  const Nanos began = uptime();
  for (Nanos before = began; before - began < kLength; std::this_thread::sleep_for(100ms)) {
    const Nanos step = uptime() - before;
    before += step;
    const std::vector<Grant> grants = dir.loadNode().value().grants;
    for (std::size_t index = 0; FakeJob & job : jobs) {
      if (before >= job.swings_at) {
        job.hungry = job.swings_at == Nanos{} ? dice() % 2 == 0 : !job.hungry;
        job.swings_at = before + 5s + (dice() % 10'000) * 1ms;
      }
      if (job.hungry) job.used += grants[index].borrowed.empty() ? step : 2 * step;
      replaceFile(job.folder / "cpu.stat", fmt::format("usage_usec {}\n", job.used / 1us));
      ++index;
    }
    rounds += jobs[0].broker.due() <= before ? 1 : 0;
    spent -= cpuTime();
    for (FakeJob& job : jobs) {
      if (job.broker.due() <= before) job.broker.work(dir, ledger);
    }
    spent += cpuTime();
    const std::vector<Grant> after = dir.loadNode().value().grants;
    for (std::size_t index = 0; index < kElasticJobs; ++index)
      changes += grants[index].borrowed.empty() == after[index].borrowed.empty() ? 0 : 1;
  }
  fmt::print(
      "{} jobs started or stopped borrowing {} times in {} s: {:.2f}% of a core, with a round "
      "every {:.1f} s\n",
      kElasticJobs, changes, kLength / 1s, 100 * toSeconds(spent) / toSeconds(kLength),
      toSeconds(kLength) / rounds);
}

}  // namespace
}  // namespace runslot

int main() {
  ::setenv("HWLOC_SYNTHETIC", "pack:2 [numa] l3:5 core:25 pu:1", 1);
  const runslot::Path root = "/dev/shm/runslot-lending-" + runslot::randomHex(8);
  runslot::makeFolder(root, 0700);
  runslot::measure(root);
  remove_all(root);
}
