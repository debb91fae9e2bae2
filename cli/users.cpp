#include "cli/users.h"

#include <pwd.h>

#include "core/base/subprocess.h"

namespace runslot {

std::string userName(uid_t uid) {
  const passwd* entry = ::getpwuid(uid);
  return entry != nullptr ? entry->pw_name : fmt::to_string(uid);
}

std::string callerName() { return environment("SUDO_USER").value_or(userName(::getuid())); }

}  // namespace runslot
