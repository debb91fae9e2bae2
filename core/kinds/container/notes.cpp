#include "core/kinds/container/notes.h"

#include "core/base/files.h"

namespace runslot {
namespace {

constexpr const char* kNotes = "/run/runslot.notes";
constexpr std::array<std::string_view, 2> kDefaultRoots{"/run/runc", "/run/crun"};

}  // namespace

RUNSLOT_JSON_DEFINE(Note, runtime, state_dir, run, root, id, creator, starter, name, is_sandbox);

std::string Note::toString() const {
  return (is_sandbox ? "the sandbox of " : "") + inQuotes(displayName(id, name));
}

Path notesFolder() { return kNotes; }

Path noteFile(const Path& root, std::string_view id) {
  std::string where =
      root.empty() ? Path() : (absolute(root) / "").lexically_normal().parent_path();
  if (std::count(kDefaultRoots.begin(), kDefaultRoots.end(), where) > 0) where.clear();
  return Path(kNotes) / (digest(fmt::format("{}{}{}", where, '\0', id)) + digest(id));
}

std::optional<Note> loadNote(const Path& file) {
  // A user who cannot read the notes has made none.
  const std::string text = ::geteuid() == 0 ? readIfPresent(file).value_or("") : "";
  return parseStored<Note>(text.substr(0, text.find('\n')));
}

bool createNote(const Path& file, const Note& note) {
  makeFolder(kNotes, 0700);
  requireTrusted(kNotes, "the folder of notes");
  // The file gets its name only once it is complete, and only if the name is free.
  const UniqueFd fd = openFile(kNotes, O_WRONLY | O_TMPFILE);
  writeAll(fd.get(), dump(note), file);
  const std::string unnamed = fmt::format("/proc/self/fd/{}", fd.get());
  if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, file.c_str(), AT_SYMLINK_FOLLOW) == 0)
    return true;
  if (errno != EEXIST) throwErrno("create", file);
  return false;
}

bool runtimeRemembers(const Path& root, std::string_view id) {
  if (id.empty()) return false;
  if (!root.empty()) return present(root / id);
  return std::any_of(kDefaultRoots.begin(), kDefaultRoots.end(),
                     [&](std::string_view each) { return present(Path(each) / id); });
}

std::vector<Note> allNotes() {
  std::vector<Note> notes;
  for (const std::string& name : listFolder(kNotes)) {
    if (auto note = loadNote(Path(kNotes) / name)) notes.push_back(std::move(*note));
  }
  return notes;
}

Strings exemptContainers(const Path& state_dir) {
  Strings names;
  for (const Note& note : allNotes()) {
    if (note.run.empty() && !note.is_sandbox && note.state_dir == state_dir &&
        runtimeRemembers(note.root, note.id))
      names.push_back(note.toString());
  }
  return names;
}

void sweepNotes() {
  for (const std::string& name : listFolder(kNotes)) {
    const Path file = Path(kNotes) / name;
    const auto note = loadNote(file);
    const bool in_use =
        note && (note->creator.alive() || runtimeRemembers(note->root, note->id) ||
                 (!note->run.empty() && present(note->state_dir / "runs" / note->run)));
    if (!in_use && (note || present(file))) removeFile(file);
  }
}

}  // namespace runslot
