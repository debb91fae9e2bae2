#include "core/node/finish.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/envelope_driver.h"
#include "core/kernel/helper.h"
#include "core/kernel/host.h"
#include "core/kernel/systemd.h"
#include "core/node/node_change.h"
#include "core/node/restore.h"
#include "core/run/events.h"
#include "core/run/job_kind.h"
#include "core/store/spool.h"

namespace runslot {

void beforeRemoval(const StateDir& dir, const Run& run, bool force) {
  if (!force && (run.ended() || (run.envelope.cgroup.v2 && !run.hasQuota()))) return;
  event::Removing removing{.forced = force};
  attempt("read a job's totals", [&] { removing.totals = readTotals(run.envelope); });
  if (force && run.init.alive()) removing.killed = now();
  tryExecute(dir, run.key, removing);
}

std::optional<Step> recordExit(const StateDir& dir, std::string_view key, const Watched& watched,
                               Nanos patience) {
  const auto free_cpus = [&](const Run& run) { freeGrant(dir, run, patience); };
  return execute(dir, key, event::Exit{watched}, {.patience = patience, .free_cpus = free_cpus});
}

std::optional<Record> finish(const StateDir& dir, std::string_view key, const Watched& seen) {
  const Nanos began = uptime();
  std::optional<Run> run;
  attempt("finish a run", [&] {
    if (!(run = loadOrAwaitRun(dir, key))) return;
    if (!run->ended()) {
      // A container that shares the host's PIDs may have left processes behind.
      if (run->boot == bootId() && !run->envelope.adopted) run->envelope.cgroup.killAll();
      // The supervisor has the samples, so it should be the one to make the record.
      awaitSupervisor(*run, [&] { return present(dir.endedFile(key)); });
    }
    auto result = recordExit(dir, key, seen);
    if (!result) return;
    run = std::move(result->run);
    // The caller may expect other jobs to have this job's CPUs by the time that we return.
    awaitMoves(dir, 2s);
    attempt("finish a run", [&] { kindOf(*run).finish(dir, *run, began); });
    attempt("clear a run away", [&] {
      if (!run->envelope.underSystemd()) return clearAway(dir, *run);
      // The caller need not wait for systemd, which may be stalled.
      kindOf(*run).clearAway(dir, *run);
      // A job's parent may be stopped with its whole unit as soon as we return. A container engine
      // stays.
      startHelper("runslot-cleaner",
                  run->parent ? HelperMove::before_return : HelperMove::in_background, [&] {
                    if (!run->parent) std::this_thread::sleep_for(kTimeForCaller);
                    clearAway(dir, *run, kLongestSystemdCall);
                  });
    });
    if (!run->supervisor.alive() && recordWaits(dir, run->key)) flushSpool(dir, 100ms);
  });
  return run ? run->record : std::nullopt;
}

void clearAway(const StateDir& dir, const Run& run, Nanos patience) {
  if (run.boot == bootId() || !run.envelope.underSystemd()) removeEnvelope(run.envelope, patience);
  const Lock lock = dir.lockName(run.key, kShortLockWait);
  kindOf(run).clearAway(dir, run);
  for (const Path& file :
       {dir.liveFile(run.key), dir.exitFile(run), dir.runFile(run.key), dir.endedFile(run.key)})
    removeFile(file);
}

}  // namespace runslot
