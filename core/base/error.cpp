#include "core/base/error.h"

#include <system_error>

namespace runslot {
namespace {

// Docker turns the C library's usual text for these errors into exit codes 126 and 127, which would
// blame the job's command.
std::string describeErrno(int error) {
  switch (error) {
    case ENOENT: return "it does not exist";
    case EACCES: return "access is not allowed";
    case ENOTDIR: return "part of the path is not a folder";
    case EISDIR: return "it is a folder";
    case ELOOP: return "it is a symbolic link";
    default: return std::generic_category().message(error);
  }
}

std::string remedyForErrno(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR: return "check the path";
    case ELOOP: return "put the file itself there";
    case EACCES:
    case EPERM: return "run as root, and check the path's owner and mode";
    case ENOSPC:
    case EDQUOT: return "free some space there";
    case EROFS: return "make that file system writable";
    case EMFILE:
    case ENFILE: return "raise the limit on open files";
    default: return "run `runslot doctor` to check the node";
  }
}

}  // namespace

SystemError::SystemError(std::string_view verb, const Path& object, int error)
    : Error(fmt::format("cannot {} {}: {}", verb, printable(object.native()), describeErrno(error)),
            remedyForErrno(error)),
      code(error) {}

void throwErrno(std::string_view verb, const Path& object) {
  throw SystemError(verb, object, errno);
}

}  // namespace runslot
