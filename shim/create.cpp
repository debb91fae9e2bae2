#include "shim/create.h"

#include <fcntl.h>

#include <algorithm>

#include "core/admission/admit.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/condor/shared_config.h"
#include "core/condor/startd_config.h"
#include "core/kinds/container/arrival.h"
#include "core/kinds/container/checkpoint.h"
#include "core/kinds/container/notes.h"
#include "core/kinds/container/primer.h"
#include "core/kinds/container/runtimes.h"
#include "core/node/confinement.h"
#include "core/node/finish.h"
#include "core/repair/health.h"
#include "core/window/job_window.h"
#include "shim/bundle.h"
#include "shim/runtime.h"

namespace runslot {
namespace {

void requireOneGoodId(const CommandLine& line) {
  if (line.operands.size() > 1) {
    throw Error(fmt::format("{} takes one container id, and got {}", line.command,
                            inQuotes(fmt::to_string(fmt::join(line.operands, " ")))),
                "give a flag that runslot does not know as --flag=value");
  }
  const std::string id = line.id();
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_+-.").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (id == "." || id == ".." || !std::all_of(id.begin(), id.end(), allowed)) {
    throw Error(fmt::format("the container id {} is not valid", inQuotes(id)),
                "use letters, digits and _ + - . only");
  }
}

class Creation {
 public:
  explicit Creation(const CommandLine& line)
      : line_(line),
        source_(ConfigSource::choose(line.config)),
        spec_file_(Path(line.value({"bundle", "b"}).value_or(".")) /
                   line.value({"config", "f"}).value_or("config.json")),
        note_file_(noteFile(line.root(), line.id())) {}

  [[noreturn]] void perform() {
    shareConfig(source_);
    try {
      applyPolicy();
    } catch (const std::exception& error) {
      if (noted_) attempt("remove a note", [&] { removeFile(note_file_); });
      if (!config_) config_ = source_.salvage();
      if (mustFail()) {
        noteRefusal(*config_, line_.id(), error);
        if (!prepareToRequeue(error)) throw;
      } else {
        logFault(fmt::format("container {} runs without runslot: {}", displayName(line_.id()),
                             error.what()));
        runtime_ = findRuntime(*config_);
        attempt("leave a container alone", [&] { leaveAlone(); });
      }
    }
    Runtime(runtime_, line_).become(line_.args);
  }

 private:
  void applyPolicy() {
    config_ = source_.load();
    runtime_ = findRuntime(*config_);
    meet();
    if (container_->modeIn(*config_) == Mode::off) {
      followConfinement(*config_);
      return leaveAlone();
    }
    // The caller wants the container to have no cgroup, so there is nothing to grant or to measure.
    if (line_.global("cgroup-manager") == "disabled") return leaveAlone();
    if (isRootlessAndAsksNothing()) return leaveAlone();
    requireOneGoodId(line_);
    if (isRootless()) {
      throw Error(
          "a rootless container cannot be given a CPU grant",
          R"(call the runtime as root without --rootless, or exempt the container with "mode": "off")");
    }
    const bool crun = isCrun(runtime_);
    const Route route = line_.command == "create" ? Route::create : Route::direct;
    Arrival arrival{line_.id(),
                    line_.systemdDriver() ? Driver::systemd : Driver::cgroupfs,
                    crun,
                    self_,
                    {route, note_file_, line_.root()}};
    if (line_.command == "restore") arrival.details.restored = true;
    Run planned = planContainer(*config_, *container_, std::move(arrival));
    leaveNote(&planned);
    const StateDir dir(config_->state_dir);
    const Run run = admit(*config_, std::move(planned), [&](const Run& admitted) {
      if (admitted.wants_node && route == Route::direct) awaitOwnWindow(dir, admitted);
      SpecContext context = specContextFor(*config_, admitted);
      context.is_crun = crun;
      if (line_.command == "restore") context.criu_config = writeCriuConfig(dir, spec_);
      spec_ = rewriteSpec(std::move(spec_), admitted, context);
      writeSpec();
    });
    if (!crun) primeCgroupMoves(dir, run);  // crun starts up in less time than the wait takes
    // Older runtimes pass the launcher's affinity on to the job.
    if (run.enforced()) clearAffinity(0);
  }

  [[nodiscard]] bool isRootless() const {
    return !isRealRoot() || line_.global("rootless") == "true";
  }

  [[nodiscard]] bool isRootlessAndAsksNothing() const {
    const Resources& resources = container_->resources;
    const Asks& asks = container_->asks;
    return isRootless() && resources.shares == 0 && resources.quota_usec <= 0 &&
           resources.cpuset.empty() && !asks.perf && !asks.exclusive && !asks.window_token &&
           !asks.backfill;
  }

  void readSpec() {
    // A link could lead our write out of the bundle.
    Json found = parseJson(readFile(spec_file_, O_NOFOLLOW), spec_file_);
    was_rewritten_ = ownerOfSpec(found).has_value();
    spec_ = was_rewritten_ ? originalSpec(std::move(found)) : std::move(found);
  }

  void meet() {
    readSpec();
    container_ = meetContainer(*config_, spec_, line_.id());
  }

  void writeSpec() const { replaceSpec(spec_file_, spec_, StateDir(config_->state_dir)); }

  // HTCondor would put a job on hold if its `create` failed. One that has slipped past the gate of
  // a faulty node is created bare instead, and never started.
  bool prepareToRequeue(const std::exception& error) {
    if (!container_ || !container_->condor || line_.command != "create" ||
        !present(kCondorConfigFile))
      return false;
    starter_ = starterOf(*container_->condor);
    if (!starter_->alive()) return false;
    // The node's health alone cannot tell, since the fault may have passed by now.
    const bool node_failed = runtime_.empty() || dynamic_cast<const NodeFault*>(&error) != nullptr;
    if (!node_failed && !checkHealth(source_).fault) return false;
    return attempt("send a job back to the queue", [&] {
      runtime_ = findRuntime(*config_);
      leaveAlone();
    });
  }

  void leaveAlone() {
    if (!isRealRoot()) return;
    leaveNote(nullptr);
    readSpec();
    if (was_rewritten_) writeSpec();
  }

  // HTCondor's self-test passes on a faulty node, which would otherwise lose Docker until a
  // restart.
  bool mustFail() {
    if (!container_) attempt("read a spec", [&] { meet(); });
    if (!container_) return config_->policy.mode == Mode::enforce;
    return container_->modeIn(*config_) == Mode::enforce && !container_->condor_self_test &&
           !isRootlessAndAsksNothing();
  }

  void leaveNote(const Run* run) {
    Note note{runtime_,     config_->state_dir, run != nullptr ? run->key : "",
              line_.root(), line_.id(),         self_,
              starter_};
    if (run == nullptr && container_) {
      note.name = storedName(container_->job.name);
      note.is_sandbox = isSandbox(container_->origin);
    }
    while (!createNote(note_file_, note)) {
      const auto old = loadNote(note_file_);
      if (old && (old->creator.alive() || runtimeRemembers(old->root, old->id))) {
        throw Refusal("duplicate",
                      fmt::format("a container with the id {} already exists", line_.id()),
                      "delete it, or choose another id");
      }
      if (old && !old->run.empty()) finishIfOver(StateDir(old->state_dir), old->run);
      removeFile(note_file_);
    }
    noted_ = true;
  }

  static void finishIfOver(const StateDir& dir, const std::string& key) {
    if (const auto run = dir.loadRun(key); run && !run->init.alive()) finish(dir, key);
  }

  const CommandLine& line_;
  Process self_ = Process::self();
  ConfigSource source_;
  Path spec_file_;
  Path note_file_;
  std::optional<Config> config_;
  Path runtime_;  // empty until the config is read and the runtime found
  Json spec_;
  bool was_rewritten_ = false;
  std::optional<Container> container_;
  std::optional<Process> starter_;
  bool noted_ = false;
};

}  // namespace

void createContainer(const CommandLine& line) { Creation(line).perform(); }

}  // namespace runslot
