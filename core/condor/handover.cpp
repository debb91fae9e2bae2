#include "core/condor/handover.h"

#include <sys/stat.h>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/random.h"
#include "core/base/subprocess.h"
#include "core/condor/ads.h"
#include "core/condor/identity.h"
#include "core/condor/sandbox.h"
#include "core/condor/version.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

void publishForSlot(const Path& file, const std::string& ad) {
  makeFolder(file.parent_path(), 0755);
  replaceFile(file, ad, {0644});
}

bool hasSlot(const Job& job) { return job.slot && isSlotName(*job.slot); }

// Leaves the figures in `folder` for the startd's cron job, and waits until the job's starter has
// them.
bool handOver(const Handover& handover, const Run& run, const Path& folder, Nanos began) {
  const auto slot_folder = slotFolder(handover.scratch);
  struct stat recovery {};
  if (!slot_folder || !hasSlot(run.job) || handover.uid == 0 ||
      ::lstat(fmt::format("{}.recover", *slot_folder).c_str(), &recovery) != 0) {
    return false;
  }
  const Nanos deadline =
      began + std::min(handover.patience, run.forced ? kLongestForcedHandover : kLongestHandover);
  const std::string receipt = newReceipt();

  // Only HTCondor's own user, who owns the recovery file, may learn the receipt early.
  makeFolder(folder, 0755);
  const Path file = folder / run.key;
  const std::string lines = usageLines(run.record.value(), now().since_epoch, receipt);
  replaceFile(file, slotAd(run.job, handover.admitted_since_epoch, lines, true),
              {0400, Keep::until_reboot, recovery.st_uid, recovery.st_gid});

  const Sandbox sandbox{handover.scratch, handover.uid, handover.gid};
  // A newer startd forwards the figures by itself, so we update its ad only if they are late.
  const auto awaitReceipt = [&](Nanos limit) {
    return waitUntil(std::min(limit, deadline - uptime()),
                     [&] { return sandbox.readUpdateAd().find(receipt) != std::string::npos; });
  };
  bool arrived =
      obeysCronUpdates(installedCondorVersion().value_or(CondorVersion{})) && awaitReceipt(2s);
  for (Nanos pause = 1200ms; !arrived && uptime() < deadline; pause *= 2) {
    if (!updateMachineAd(deadline - uptime())) break;
    arrived = awaitReceipt(pause);
  }
  if (arrived && !run.forced)
    std::this_thread::sleep_for(
        std::min(untilFirstUpdate(*run.record, handover), deadline - uptime()));
  return arrived;
}

}  // namespace

RUNSLOT_JSON_DEFINE(Handover, scratch, uid, gid, admitted_since_epoch, patience);

bool updateMachineAd(Nanos patience) {
  const auto tool = findProgram("condor_update_machine_ad");
  if (!tool) return false;
  try {
    return capture({*tool, "/dev/stdin"}, patience, "RunslotNudged = true\n").code == 0;
  } catch (const Error&) {
    return false;
  }
}

std::string newReceipt() { return fmt::format("1{}", std::stoll(randomHex(11), nullptr, 16)); }

Nanos untilFirstUpdate(const Record& record, const Handover& handover) {
  constexpr Nanos surely_sent = 9s;  // the starter's timers count whole seconds
  if (record.memory.oom_kills.value_or(0) == 0 || !record.started) return 0s;
  const Nanos age = now().since_epoch - sinceEpochOf(*record.started);
  return std::clamp(surely_sent - age, Nanos{}, std::min(surely_sent, handover.patience));
}

void publishUsage(const StateDir& dir, const Record& record, const Handover& handover) {
  const Job job{.id = record.job.id, .slot = record.job.slot};
  // Without the job's id, the figures could reach the next job of the slot.
  if (!hasSlot(job) || !job.id) return;
  const std::string lines = usageLines(record, now().since_epoch, "");
  publishForSlot(dir.condorFolder() / record.run,
                 slotAd(job, handover.admitted_since_epoch, lines, false));
  if (handover.uid != 0) Sandbox{handover.scratch, handover.uid, handover.gid}.addFirstUsage(lines);
}

void publishHold(const StateDir& dir, std::string_view run, const Job& job,
                 const std::string& reason, int subcode) {
  const Nanos time = now().since_epoch;
  const std::string lines = adLines({{"RunslotHoldJobId", job.id},
                                     {"RunslotHoldTime", time / 1s},
                                     {"RunslotHoldReason", reason.substr(0, 1000)},
                                     {"RunslotHoldSubCode", subcode}});
  publishForSlot(dir.condorFolder() / fmt::format("{}.hold", run), slotAd(job, time, lines, true));
}

void withdrawFromStartd(const StateDir& dir, std::string_view run) {
  for (const char* suffix : {"", ".hold"})
    removeFile(dir.condorFolder() / fmt::format("{}{}", run, suffix));
}

bool deliverUsage(const StateDir& dir, const Run& run, const Handover& handover, Nanos began) {
  bool delivered = false;
  attempt("give HTCondor a job's usage",
          [&] { delivered = handOver(handover, run, dir.condorFolder(), began); });
  if (!delivered)
    logFault(
        fmt::format("the usage of {} did not reach HTCondor; `runslot doctor` may say why", run));
  spoolEntry(dir, run.ledger,
             {EntryKind::delivery, run.key, {{"run", run.key}, {"delivered", delivered}}});
  flushSpool(dir, 100ms);
  return delivered;
}

}  // namespace runslot
