#pragma once

#include <optional>
#include <string>

#include "core/kernel/process.h"

namespace runslot {

// What later calls need to reach the runtime and the state that created a container. It is kept at
// a fixed place, since the config may have changed or broken by then.
struct Note {
  Path runtime;
  Path state_dir;
  std::string run;  // empty for a container that we leave alone
  Path root;
  std::string id;
  Process creator;
  // Set for a job that met a faulty node: `start` tells this process to send it back to the queue.
  std::optional<Process> starter;
  std::optional<std::string> name;  // of a container that we leave alone
  bool is_sandbox = false;

  // For people.
  [[nodiscard]] std::string toString() const;
};
RUNSLOT_JSON_DECLARE(Note);

[[nodiscard]] Path notesFolder();

// `root` is the runtime's --root, or empty.
[[nodiscard]] Path noteFile(const Path& root, std::string_view id);
[[nodiscard]] std::optional<Note> loadNote(const Path& file);
// False if there is one already.
[[nodiscard]] bool createNote(const Path& file, const Note& note);

// Whether runc or crun still have a folder for this container.
[[nodiscard]] bool runtimeRemembers(const Path& root, std::string_view id);

[[nodiscard]] std::vector<Note> allNotes();

// The names of the containers that pass through us without a run. Pods' sandboxes only sleep, and
// are left out.
[[nodiscard]] Strings exemptContainers(const Path& state_dir);

// Removes the notes of containers that went without a `delete` through us.
void sweepNotes();

}  // namespace runslot
