#include "core/kinds/container/container_kind.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/kinds/container/notes.h"
#include "core/kinds/container/runtimes.h"
#include "core/supervisor/supervisor.h"

namespace runslot {
namespace {

bool hasEngine() {
  return findProgram("docker") || findProgram("podman") || findProgram("containerd") ||
         findProgram("k3s");
}

Route routeOf(const Run& run) { return run.details.value("route", Route::create); }

class ContainerKind : public JobKind {
 public:
  [[nodiscard]] Waiting waiting(const Run& run) const override {
    constexpr std::array by_route{Waiting::at_start, Waiting::before_admission, Waiting::never};
    return by_route.at(static_cast<std::size_t>(routeOf(run)));
  }

  // CRIU forks the processes that it restores, and executes nothing.
  [[nodiscard]] bool hasBegun(const Run& run, const ProcessStat& init) const override {
    return init.has_executed || run.details.value("restored", false);
  }

  [[nodiscard]] bool reportsPauses(const Run& run) const override {
    return routeOf(run) != Route::hooks;
  }

  [[nodiscard]] Process resupervise(const StateDir& dir, const Run& run) const override {
    return startSupervisor(dir, run, Watching::as_a_replacement);
  }

  void release(const Run& run) const override {
    const ContainerDetails details = run.details;
    const Captured result = capture(details.held_start, 30s, "", details.held_env);
    if (result.code != 0)
      throw Error("the runtime's `start` failed", std::string(trim(result.err)));
  }

  [[nodiscard]] bool forgotten(const Run& run) const override {
    const ContainerDetails details = run.details;
    // The runtime forgets a container just before its poststop hook, which has yet to hand the
    // figures to HTCondor.
    const std::string& ended = run.record->recorded;
    const Nanos time = now().since_epoch;
    if (details.handover && run.start && !run.delivered.has_value() &&
        ended > rfc3339(time - 60s) && ended <= rfc3339(time))
      return false;
    return !runtimeRemembers(details.runtime_root, run.id);
  }

  void report(const StateDir& dir, const Run& run, const Record& record) const override {
    if (const auto handover = lookupAs<Handover>(run.details, "handover"))
      publishUsage(dir, record, *handover);
  }

  void finish(const StateDir& dir, const Run& run, Nanos began) const override {
    const auto handover = lookupAs<Handover>(run.details, "handover");
    if (!handover || !run.start || run.delivered.has_value()) return;
    execute(dir, run.key, event::Delivered{deliverUsage(dir, run, *handover, began)});
  }

  void clearAway(const StateDir& dir, const Run& run) const override {
    if (run.details.contains("handover")) withdrawFromStartd(dir, run.key);
    // The id may have been given to a new container already.
    const Path file = run.details.value("note", "");
    if (const auto note = loadNote(file); note && note->run == run.key) removeFile(file);
  }

  void sweep() const override { sweepNotes(); }

  void requireWorking(const Config& config, bool enforcing) const override {
    // A node that has neither an engine nor the default runtime runs only commands.
    if (runsContainers() && (hasEngine() || config.runtime != Config{}.runtime))
      std::ignore = findRuntime(config);
    if (enforcing) requireSpace(notesFolder(), kRoomForOneJob);
  }
};

}  // namespace

RUNSLOT_JSON_DEFINE(ContainerDetails, route, note, runtime_root, restored, handover, held_start,
                    held_env);

bool runsContainers() { return hasEngine() || !takesPlainJobs(); }

const JobKind& containerKind() {
  static const ContainerKind kind;
  return kind;
}

}  // namespace runslot
