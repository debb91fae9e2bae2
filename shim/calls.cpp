#include "shim/calls.h"

#include <fcntl.h>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/kinds/container/container_kind.h"
#include "core/kinds/container/notes.h"
#include "core/kinds/container/perf.h"
#include "core/kinds/container/runtimes.h"
#include "core/node/calls.h"
#include "core/node/finish.h"
#include "core/node/restore.h"
#include "core/run/facts.h"
#include "core/store/config_source.h"
#include "core/store/state_format.h"
#include "shim/runtime.h"
#include "shim/update.h"

namespace runslot {
namespace {

// A call about a container that we admitted.
struct Managed {
  const CommandLine& line;
  const Runtime& runtime;
  const Note& note;
  StateDir dir{note.state_dir};

  [[nodiscard]] std::optional<Run> loadRun() const { return loadOrAwaitRun(dir, note.run); }

  // The same call, in a form that works later and without its caller.
  [[nodiscard]] Json laterStartCall() const {
    Strings call{runtime.program()};
    if (!line.root().empty()) call.push_back(fmt::format("--root={}", line.root()));
    if (line.systemdDriver()) call.emplace_back("--systemd-cgroup");
    call.insert(call.end(), {"start", line.id()});
    // crun keeps its state in XDG_RUNTIME_DIR, even as root.
    return {{"held_start", call}, {"held_env", inherited({"XDG_RUNTIME_DIR"})}};
  }

  [[nodiscard]] int start() const {
    if (!requestStart(dir, note.run, {laterStartCall()})) return 0;
    const int status = runtime.call(line.args);
    if (status != 0) tryExecute(dir, note.run, event::StartFailed{});
    return status;
  }

  [[nodiscard]] int remove() const {
    const bool force = line.isOn({"force", "f"});
    // The poststop hook does the rest. If the hook fails, a forced delete or a sweep follows.
    if (!force && present(dir.endedFile(note.run))) runtime.become(line.args);
    if (const auto run = loadRun()) {
      beforeRemoval(dir, *run, force);
      if (!force && run->created) runtime.become(line.args);
    }
    const int status = runtime.call(line.args);
    // The poststop hook has usually done this, and has then removed the note.
    if (present(noteFile(note.root, note.id)) && present(dir.runFile(note.run))) {
      const auto run = loadRun();
      const bool gone =
          run && !runtimeRemembers(note.root, note.id) && !run->init.alive() && !inCall(*run);
      if (status == 0 || gone) finish(dir, note.run);
    }
    return status;
  }

  [[nodiscard]] int kill() const {
    const std::string signal = line.operands.size() > 1 ? line.operands[1] : "";
    const bool fatal = signal == "9" || sameWord(signal, "KILL") || sameWord(signal, "SIGKILL");
    if (!fatal) runtime.become(line.args);
    const int status = runtime.call(line.args);
    if (const auto run = loadRun(); run && run->suspension.frozen)
      tryExecute(dir, note.run, event::Killed{});
    return status;
  }

  [[nodiscard]] int pause(bool paused) const {
    const auto run = beginCall(dir, note.run, 10s);
    if (run && run->suspension.frozen) {
      // The runtime would take our freeze for a pause, or wait for it to end.
      run->envelope.innermost().setFrozen(paused);
    } else if (const int status = runtime.call(line.args); status != 0) {
      tryExecute(dir, note.run, event::CallEnded{});
      return status;
    }
    tryExecute(dir, note.run, paused ? Event(event::Pause{}) : event::Resume{});
    return 0;
  }

  [[noreturn]] void exec() const {
    const auto run = beginCall(dir, note.run, line.isOn({"detach", "d"}) ? 10s : 1s);
    if (!run || !run->enforced()) runtime.become(line.args);
    const bool waiting = run->phase == Phase::waiting;
    if (run->suspension.frozen || waiting) {
      throw Error(
          fmt::format("{}{} a benchmark window", *run, waiting ? " waits for" : " is frozen for"),
          "try again when `runslot status` shows the node open");
    }
    clearAffinity(0);
    const auto process = line.value({"process", "p"});
    // An engine builds the process for `exec` from its own copy of the spec, which lacks our
    // changes.
    std::error_code unseen;
    const bool has_file = process && is_regular_file(symlink_status(Path(*process), unseen));
    if (!has_file) runtime.become(line.args);
    SpecEditor editor(parseJson(readFile(*process, O_NOFOLLOW), *process));
    if (run->perf == PerfMode::node) grantPerfmon(editor, "");
    if (!run->grant.given_is_request) editor.erase("execCPUAffinity/final");
    if (editor.log().empty()) runtime.become(line.args);
    replaceFile(*process, dump(editor.spec()), optionsOf(*process, Keep::until_reboot));
    runtime.become(line.args);
  }

  [[noreturn]] void perform() const {
    if (line.command == "start") exitAs(start());
    if (line.command == "kill") exitAs(kill());
    if (line.command == "pause" || line.command == "resume") exitAs(pause(line.command == "pause"));
    if (line.command == "exec") exec();
    if (const auto run = line.command == "update" ? loadRun() : std::nullopt)
      exitAs(updateContainer(line, runtime, dir, *run));
    runtime.become(line.args);
  }
};

// Any runtime is better than none for the calls that clean up.
Path runtimeWithoutNote(const CommandLine& line) {
  try {
    return findRuntime(ConfigSource::choose(line.config).salvage());
  } catch (const Error&) {
    if (line.command != "kill" && line.command != "delete" && line.command != "state") throw;
    return findRuntime(Config{});
  }
}

// Docker deletes every container twice. Without a folder, runc and crun would do nothing.
bool isIdleDelete(const CommandLine& line, const Path& runtime) {
  return line.command == "delete" && line.isOn({"force", "f"}) && line.flags.size() == 1 &&
         line.operands.size() == 1 && !line.root().empty() &&
         line.id().find('/') == std::string::npos && !present(line.root() / line.id()) &&
         errno == ENOENT && (isRunc(runtime) || isCrun(runtime));
}

}  // namespace

void forwardCall(const CommandLine& line) {
  const Path note_file = noteFile(line.root(), line.id());
  std::optional<Note> note;
  if (!line.operands.empty() && !line.wantsHelp())
    attempt("read a note", [&] { note = loadNote(note_file); });
  const bool usable = note && ::access(note->runtime.c_str(), X_OK) == 0;
  const Runtime runtime(usable ? note->runtime : runtimeWithoutNote(line), line);
  if (!note) {
    if (isIdleDelete(line, runtime.program())) ::_exit(0);
    runtime.become(line.args);
  }
  // A container that another release has admitted is recorded by that release.
  if (!note->run.empty() && hasOtherFormat(note->state_dir)) note->run.clear();
  if (line.command == "delete") {
    const int status =
        note->run.empty() ? runtime.call(line.args) : Managed{line, runtime, *note}.remove();
    if (status == 0 && present(note_file)) {
      attempt("remove a note", [&] {
        if (loadNote(note_file).value_or(Note{}).creator == note->creator) removeFile(note_file);
      });
    }
    exitAs(status);
  }
  if (note->starter && line.command == "start") {
    // The starter then kills the container, which has run nothing, as in any fast shutdown.
    note->starter->signal(SIGQUIT);
    ::_exit(note->starter->alive() ? 0 : 1);
  }
  if (note->run.empty()) runtime.become(line.args);
  Managed{line, runtime, *note}.perform();
}

}  // namespace runslot
