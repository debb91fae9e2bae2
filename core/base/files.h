#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/base/fd.h"
#include "core/base/text.h"

namespace runslot {

inline constexpr std::size_t kLargestFile = std::size_t{16} << 20;

// Adds O_CLOEXEC: the runtime that we execute must inherit nothing of ours.
[[nodiscard]] UniqueFd openFile(const Path& file, int flags, mode_t mode = 0600);

// `name` is for messages. More than `limit` bytes is an error.
[[nodiscard]] std::string readAll(int fd, const Path& name, std::size_t limit = kLargestFile);
void writeAll(int fd, std::string_view text, const Path& name);

// Reads a regular file; a pipe or a device, which could block for ever, is an error.
[[nodiscard]] std::string readFile(const Path& file, int flags = 0,
                                   std::size_t limit = kLargestFile);

// Gives nullopt if the file is missing or vanishes during the read, as the files of cgroups and
// processes do.
[[nodiscard]] std::optional<std::string> readIfPresent(const Path& file);

// One write to an existing kernel file.
void writeControl(const Path& file, std::string_view value);

enum class Keep {
  until_reboot,  // no disk traffic, even where the folder is not in RAM
  unsynced,      // on its way to the disk; the old or the new contents after a power cut
  synced,        // on the disk when the call returns
};

struct FileOptions {
  mode_t mode = 0600;
  Keep keep = Keep::until_reboot;
  uid_t owner = static_cast<uid_t>(-1);
  gid_t group = static_cast<gid_t>(-1);
};

// Atomic. Writers of one file must take turns: they share one temporary name, so that a killed
// writer leaves at most one stray file, which the next write or removeFile() takes away.
void replaceFile(const Path& file, std::string_view text, const FileOptions& options = {});
void removeFile(const Path& file);

// The mode and owner of an existing file, for replacing it.
[[nodiscard]] FileOptions optionsOf(const Path& file, Keep keep);

// A file in memory that holds `text`, positioned at its start.
[[nodiscard]] UniqueFd memoryFile(std::string_view text);

[[nodiscard]] bool present(const Path& path);

// Missing parents get 0755. The umask is ignored.
void makeFolder(const Path& folder, mode_t mode);

enum class Entries { all, folders };
// Sorted, without hidden names; empty if the folder is gone.
[[nodiscard]] Strings listFolder(const Path& folder, Entries which = Entries::all);

// Throws unless a new file of this size could be written at or below `path`.
void requireSpace(Path path, std::uint64_t bytes);

// Throws unless only root (or the caller) can change `path`. For a missing path, checks the
// ancestors that exist.
void requireTrusted(const Path& path, std::string_view what);

}  // namespace runslot
