#include "core/store/state_format.h"

#include <algorithm>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/envelope_driver.h"
#include "core/kernel/host.h"
#include "core/store/node_file.h"

namespace runslot {
namespace {

[[noreturn]] void refuseOtherFormat(const Path& state_dir) {
  throw Error(fmt::format("jobs that another release of runslot started still use {}", state_dir),
              "let them end; new jobs are taken after that");
}

// In every format, a file names each process that works on it by its pid and its start.
bool namesLiveProcess(const Json& value) {
  if (value.contains("start_ticks")) return value.get<Process>().alive();
  return value.is_structured() && std::any_of(value.begin(), value.end(), namesLiveProcess);
}

// In every format, a run has its "boot" and its "envelope".
std::optional<Envelope> envelopeOf(const Json& run) {
  return lookup(run, "boot") == bootId() ? lookupAs<Envelope>(run, "envelope") : std::nullopt;
}

// Format 1 has such a process for each of HTCondor's starters, from before its job has a run.
bool isSupervisorOfFormat1(const ProcessStat& process) {
  return process.command == "runslot-keeper" && !process.ended &&
         optionsOf(fmt::format("/proc/{}/status", process.pid), Keep::until_reboot).owner == 0;
}

}  // namespace

Json storedForm(const Run& run) {
  Json stored = run;
  stored["format"] = kStateFormat;
  return stored;
}

std::optional<Run> runIn(const Json& stored) {
  try {
    return lookup(stored, "format") == kStateFormat ? std::optional(stored.get<Run>())
                                                    : std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

bool hasOwnFormat(const Path& state_dir) {
  return readIfPresent(state_dir / "format") == fmt::format("{}\n", kStateFormat);
}

bool hasOtherFormat(const Path& state_dir) {
  if (hasOwnFormat(state_dir)) return false;
  const auto node = readIfPresent(state_dir / "node");
  return node && !parseNodeHeader(*node);
}

void requireNoOtherFormat(const Path& state_dir) {
  // In every format the node's file has a line for each grant, between a header and a checksum.
  if (hasOtherFormat(state_dir) && split(readFile(state_dir / "node"), '\n').size() > 2)
    refuseOtherFormat(state_dir);
}

void takeOver(const Path& state_dir) {
  std::map<Path, std::optional<Envelope>> leftovers;
  for (const std::string& key : listFolder(state_dir / "runs")) {
    const Path file = state_dir / "runs" / key;
    const Json run = readStored(file).value_or(Json());
    if (runIn(run)) continue;
    const auto& envelope = leftovers[file] = envelopeOf(run);
    if (envelope && (namesLiveProcess(run) || envelope->cgroup.populated()))
      refuseOtherFormat(state_dir);
  }
  if (hasOtherFormat(state_dir)) {
    const std::vector<ProcessStat> processes = allProcesses();
    if (std::any_of(processes.begin(), processes.end(), isSupervisorOfFormat1) ||
        namesLiveProcess(readStored(state_dir / "windows").value_or(Json())))
      refuseOtherFormat(state_dir);
  }
  for (const auto& leftover : leftovers) {
    if (leftover.second)
      attempt("remove an envelope", [&] { removeEnvelope(*leftover.second, 5s); });
    removeFile(leftover.first);
  }
  replaceFile(state_dir / "format", fmt::format("{}\n", kStateFormat), {0644});
}

}  // namespace runslot
