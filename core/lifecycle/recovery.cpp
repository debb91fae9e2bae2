#include "core/lifecycle/recovery.h"

#include <algorithm>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/node/notes.h"

namespace runslot {
namespace {

void restoreRun(const StateDir& dir, const Run& run) {
  const Lock lock = dir.lockName(run.key, kBriefly);
  if (dir.loadRun(run.key)) return;
  dir.saveRun(run);
  logRepair(cat("restored the state of ", run));
}

// A draft does not know its CPUs, but the kernel does.
Run runInNote(const Note& note) {
  Run run = Json::parse(note.spare);
  const CpuSet cpus = run.envelope.cgroup.allowedCpus();
  if (cpus.size() * std::int64_t{1000} == run.claim.asked_milli) run.claim.own = cpus;
  return run;
}

}  // namespace

RUNSLOT_JSON_DEFINE(Checkpoint, state_dir, run, record);

void saveCheckpoint(const Checkpoint& checkpoint) {
  const Path folder = checkpoint.run.ledger.checkpoints();
  requireTrusted(folder, "the ledger's folder");
  makeFolder(folder, 0700);
  replaceFile(folder / checkpoint.run.key, dump(checkpoint), {0600, Keep::unsynced});
}

std::optional<Checkpoint> loadCheckpoint(const LedgerPlace& ledger, std::string_view key) {
  requireTrusted(ledger.checkpoints(), "the ledger's folder");
  auto checkpoint = readStored<Checkpoint>(ledger.checkpoints() / key);
  return checkpoint && checkpoint->run.key == key ? checkpoint : std::nullopt;
}

void restoreRuns(const StateDir& dir, const LedgerPlace& ledger) {
  attempt("read the checkpoints", [&] {
    for (const std::string& key : listFolder(ledger.checkpoints())) {
      const auto checkpoint = loadCheckpoint(ledger, key);
      if (!checkpoint) continue;
      const Run& run = checkpoint->run;
      // One without an envelope has ended, and its record waits for the ledger.
      if (run.boot != bootId() ||
          (checkpoint->state_dir == dir.root() && run.envelope.cgroup.exists())) {
        restoreRun(dir, run);
      }
    }
  });
  attempt("read the notes", [&] {
    for (const Note& note : allNotes()) {
      if (note.state_dir != dir.root() || note.spare.empty() || dir.loadRun(note.run)) continue;
      // One without an envelope is still waiting to be admitted.
      if (const Run run = runInNote(note); run.envelope.cgroup.exists()) restoreRun(dir, run);
    }
  });
}

NodeState rebuildNode(const StateDir& dir) {
  NodeState state;
  for (const Run& run : dir.loadRuns()) {
    if (run.ended()) continue;
    Claim& claim = state.claims.emplace_back(run.claim);
    claim.run = run.key;
    claim.keeper = 0;
    claim.cpus_pending = claim.limits_pending = true;
  }
  return state;
}

}  // namespace runslot
