#include "core/kinds/plain/starter.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/sockets.h"
#include "core/condor/handover.h"
#include "core/kernel/envelope_driver.h"
#include "core/kinds/plain/job_socket.h"

namespace runslot {

RUNSLOT_JSON_DEFINE(Starter, process, key, envelope, state_dir, startd, slot, local_name,
                    environment);

namespace {

constexpr const char* kSettingsCache = "/run/runslot.shared/htcondor";

Path noteOf(pid_t starter) { return fmt::format("{}/{}.json", kStarterSockets, starter); }

}  // namespace

std::string Starter::setting(const std::string& name) const {
  return StarterSettings{local_name, environment, kSettingsCache}.valueOf(name);
}

Path Starter::socket() const { return fmt::format("{}/{}", kStarterSockets, process.pid); }

UniqueFd registerStarter(const Starter& starter) {
  makeFolder(kStarterSockets, 0755);
  replaceFile(noteOf(starter.process.pid), dump(starter));
  return listenAt(starter.socket());
}

std::optional<Starter> loadStarter(pid_t pid) { return readStored<Starter>(noteOf(pid)); }

void forgetStarter(const Starter& starter) {
  const StateDir dir(starter.state_dir);
  withdrawFromStartd(dir, starter.key);
  if (const Cgroup& cgroup = starter.envelope.cgroup; !present(dir.runFile(starter.key))) {
    if (cgroup.populated()) cgroup.killAll();
    waitUntil(2s, [&] { return !cgroup.populated(); });
    removeEnvelope(starter.envelope, 0s);
  }
  // A new starter may have its pid by now.
  if (loadStarter(starter.process.pid).value_or(starter).key != starter.key) return;
  removeFile(starter.socket());
  removeFile(noteOf(starter.process.pid));
}

void sweepStarters() {
  for (const std::string& name : listFolder(kStarterSockets)) {
    const auto starter = loadStarter(parseNumber<pid_t>(Path(name).stem().native()).value_or(0));
    if (starter && !starter->process.alive())
      attempt("clean up after a starter", [&] { forgetStarter(*starter); });
  }
}

void forgetSettings() {
  for (const std::string& name : listFolder(kSettingsCache)) {
    if (!name.ends_with(".lock")) removeFile(Path(kSettingsCache) / name);
  }
}

}  // namespace runslot
