#include "core/node/restore.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/store/checkpoints.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

// A supervisor looks at its run's file once a second.
constexpr Nanos kLongestRestoration = 1500ms;

void restoreRun(const StateDir& dir, const LedgerPlace& ledger, Checkpoint checkpoint) {
  const std::string& key = checkpoint.record.run;
  const bool this_boot = checkpoint.boot == bootId();
  if (this_boot && checkpoint.state_dir != dir.root()) return;
  const Lock lock = dir.lockName(key, kShortLockWait);
  if (dir.loadRun(key) || recordWaits(dir, key)) return;
  if (this_boot && checkpoint.run && checkpoint.run->envelope.cgroup.exists()) {
    dir.saveRun(*checkpoint.run);
    return logRepair(fmt::format("restored the state of {}", *checkpoint.run));
  }
  checkpoint.record.status = Status::lost;
  spoolEntry(dir, ledger, {EntryKind::run, key, checkpoint.record});
  logRepair(fmt::format("run {} ended unseen, and is recorded from its checkpoint", key));
}

}  // namespace

void restoreRuns(const StateDir& dir, const LedgerPlace& ledger) {
  attempt("read the checkpoints", [&] {
    for (const std::string& key : listFolder(ledger.checkpoints())) {
      if (auto checkpoint = loadCheckpoint(ledger, key))
        restoreRun(dir, ledger, std::move(*checkpoint));
    }
  });
}

std::optional<Run> loadOrAwaitRun(const StateDir& dir, std::string_view key) {
  std::optional<Run> run;
  attempt("read a run", [&] {
    waitUntil(kLongestRestoration,
              [&] { return (run = dir.loadRun(key)) || !present(dir.runFile(key)); });
  });
  return run;
}

}  // namespace runslot
