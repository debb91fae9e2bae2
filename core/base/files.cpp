#include "core/base/files.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "core/base/error.h"

namespace runslot {
namespace {

Path temporaryFor(const Path& file) {
  return file.parent_path() / fmt::format(".{}.runslot-new", file.filename());
}

bool vanished(int error) {
  return error == ENOENT || error == ENODEV || error == ESRCH || error == ENOTDIR ||
         error == ENAMETOOLONG;
}

void moveIntoPlace(const Path& from, const Path& to, Keep keep) {
  // ext4 starts writing a file out when it is renamed over another, but not when they are swapped.
  // Swapping would also move a folder aside, which a rename refuses to do.
  std::error_code missing;
  if (keep == Keep::until_reboot && is_regular_file(symlink_status(to, missing)) &&
      ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE) == 0) {
    ::unlink(from.c_str());
  } else if (::rename(from.c_str(), to.c_str()) != 0) {
    throwErrno("replace", to);
  }
}

void requireTrustedStep(const Path& step, const struct stat& status, bool ancestor,
                        std::string_view what) {
  if (status.st_uid != 0 && status.st_uid != ::geteuid()) {
    throw Error(fmt::format("{} is not safe: {} belongs to uid {}", what, step, status.st_uid),
                fmt::format("run `chown -h root {}`", step));
  }
  const bool group_writes = (status.st_mode & S_IWGRP) != 0 && status.st_gid != 0;
  const bool sticky = ancestor && (status.st_mode & S_ISVTX) != 0;
  if (!S_ISLNK(status.st_mode) && !S_ISCHR(status.st_mode) && !sticky &&
      (group_writes || (status.st_mode & S_IWOTH) != 0)) {
    throw Error(fmt::format("{} is not safe: others can write to {}", what, step),
                fmt::format("run `chmod go-w {}`", step));
  }
}

// A user who is not root cannot control what lies above their own folder, such as HTCondor's
// EXECUTE. This gives the nearest folder of theirs that is closed to others, or else their nearest
// folder.
Path ownFolderOn(const Path& path) {
  Path nearest;
  for (Path at = path; ::geteuid() != 0 && at.has_relative_path(); at = at.parent_path()) {
    struct stat status {};
    if (::lstat(at.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != ::geteuid())
      continue;
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0) return at;
    if (nearest.empty()) nearest = at;
  }
  return nearest;
}

}  // namespace

UniqueFd openFile(const Path& file, int flags, mode_t mode) {
  UniqueFd fd(::open(file.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) throwErrno((flags & O_CREAT) != 0 ? "create" : "open", file);
  return fd;
}

std::string readAll(int fd, const Path& name, std::size_t limit) {
  std::string text;
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): clearing it would touch every page
  for (;;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()));
    if (got < 0) throwErrno("read", name);
    if (got == 0) return text;
    if (text.size() + static_cast<std::size_t>(got) > limit) {
      throw Error(fmt::format("{} is larger than {} MiB", name, limit >> 20), "make it smaller");
    }
    text.append(buffer.data(), static_cast<std::size_t>(got));
  }
}

void writeAll(int fd, std::string_view text, const Path& name) {
  while (!text.empty()) {
    const ssize_t put = TEMP_FAILURE_RETRY(::write(fd, text.data(), text.size()));
    if (put < 0) throwErrno("write", name);
    text.remove_prefix(static_cast<std::size_t>(put));
  }
}

std::string readFile(const Path& file, int flags, std::size_t limit) {
  const UniqueFd fd = openFile(file, O_RDONLY | O_NONBLOCK | flags);
  struct stat status {};
  if (::fstat(fd.get(), &status) != 0) throwErrno("read", file);
  if (!S_ISREG(status.st_mode))
    throw Error(fmt::format("{} is not a regular file", file), "check the path");
  return readAll(fd.get(), file, limit);
}

std::optional<std::string> readIfPresent(const Path& file) {
  const UniqueFd fd(::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!fd) {
    if (vanished(errno)) return std::nullopt;
    throwErrno("open", file);
  }
  try {
    return readAll(fd.get(), file);
  } catch (const SystemError& error) {
    // Pressure files exist but cannot be read on kernels booted with psi=0.
    if (vanished(error.code) || error.code == EOPNOTSUPP) return std::nullopt;
    throw;
  }
}

void writeControl(const Path& file, std::string_view value) {
  const UniqueFd fd = openFile(file, O_WRONLY | O_TRUNC);
  if (::write(fd.get(), value.data(), value.size()) < 0) {
    const int error = errno;
    throw SystemError(fmt::format("write {} to", inQuotes(value)), file, error);
  }
}

void replaceFile(const Path& file, std::string_view text, const FileOptions& options) {
  const Path temporary = temporaryFor(file);
  // O_EXCL: a link that someone left under this name is never followed.
  constexpr int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  UniqueFd fd(::open(temporary.c_str(), flags, 0600));
  if (!fd) {
    ::unlink(temporary.c_str());
    fd = openFile(temporary, flags);
  }
  try {
    writeAll(fd.get(), text, file);
    const bool chown = options.owner != FileOptions{}.owner || options.group != FileOptions{}.group;
    if (chown && ::fchown(fd.get(), options.owner, options.group) != 0) throwErrno("chown", file);
    if (::fchmod(fd.get(), options.mode) != 0) throwErrno("chmod", file);
    if (options.keep == Keep::unsynced) ::sync_file_range(fd.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    if (options.keep == Keep::synced && ::fsync(fd.get()) != 0) throwErrno("write", file);
    moveIntoPlace(temporary, file, options.keep);
  } catch (const Error&) {
    ::unlink(temporary.c_str());
    throw;
  }
  if (options.keep == Keep::synced) {
    ::fsync(openFile(absolute(file).parent_path(), O_RDONLY | O_DIRECTORY).get());
  }
}

void removeFile(const Path& file) {
  ::unlink(temporaryFor(file).c_str());
  if (::unlink(file.c_str()) != 0 && !vanished(errno)) throwErrno("remove", file);
}

FileOptions optionsOf(const Path& file, Keep keep) {
  struct stat status {};
  if (::stat(file.c_str(), &status) != 0) throwErrno("examine", file);
  return {status.st_mode & 07777, keep, status.st_uid, status.st_gid};
}

UniqueFd memoryFile(std::string_view text) {
  UniqueFd fd(::memfd_create("runslot", MFD_CLOEXEC));
  if (!fd) throwErrno("create", "a file in memory");
  writeAll(fd.get(), text, "a file in memory");
  ::lseek(fd.get(), 0, SEEK_SET);
  return fd;
}

bool present(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

void makeFolder(const Path& folder, mode_t mode) {
  if (present(folder)) return;
  if (folder.has_relative_path() && folder.has_parent_path())
    makeFolder(folder.parent_path(), 0755);
  const mode_t mask = ::umask(0);
  const int error = ::mkdir(folder.c_str(), mode) == 0 ? 0 : errno;
  ::umask(mask);
  if (error != 0 && error != EEXIST) throw SystemError("create", folder, error);
}

Strings listFolder(const Path& folder, Entries which) {
  const std::unique_ptr<DIR, int (*)(DIR*)> dir(::opendir(folder.c_str()), ::closedir);
  if (!dir) {
    if (vanished(errno)) return {};
    throwErrno("list", folder);
  }
  Strings names;
  while (const dirent* entry = ::readdir(dir.get())) {
    const std::string_view name = entry->d_name;
    // A job may give its own cgroups hidden names.
    const bool wanted = which == Entries::folders
                            ? entry->d_type == DT_DIR && name != "." && name != ".."
                            : !name.starts_with('.');
    if (wanted) names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

void requireSpace(Path path, std::uint64_t bytes) {
  while (!present(path)) path = path.parent_path();
  struct statvfs disk {};
  if (::statvfs(path.c_str(), &disk) != 0) throwErrno("examine", path);
  if ((disk.f_flag & ST_RDONLY) != 0) throw SystemError("write to", path, EROFS);
  // A file system with no fixed size reports zeros.
  constexpr fsfilcnt_t few_files = 4;
  if ((disk.f_blocks > 0 && disk.f_bfree * disk.f_frsize < bytes) ||
      (disk.f_files > 0 && disk.f_ffree < few_files))
    throw SystemError("write to", path, ENOSPC);
}

void requireTrusted(const Path& path, std::string_view what) {
  const Path whole = absolute(path);
  Path step;
  bool linked = false;
  const std::size_t own = ownFolderOn(whole).native().size();
  for (const Path& part : whole) {
    step /= part;
    struct stat status {};
    if (::lstat(step.c_str(), &status) != 0) break;
    if (step.native().size() < own) continue;
    if (step.native().size() == own && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0) return;
    requireTrustedStep(step, status, step != whole, what);
    linked = linked || S_ISLNK(status.st_mode);
  }
  if (!linked) return;
  std::error_code unreadable;
  const Path target = weakly_canonical(whole, unreadable);
  if (!unreadable && target != whole) requireTrusted(target, what);
}

}  // namespace runslot
