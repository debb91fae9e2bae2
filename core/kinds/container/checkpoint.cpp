#include "core/kinds/container/checkpoint.h"

#include "core/kinds/container/rewrite.h"

namespace runslot {

Path writeCriuConfig(const StateDir& dir, const Json& spec) {
  const Json& named = lookup(spec, kCriuConfigAnnotation);
  const std::string theirs = named.is_string() ? named.get<std::string>() : "/etc/criu/runc.conf";
  const std::string text = readIfPresent(theirs).value_or("") + "\nmanage-cgroups=ignore\n";
  // Named after its contents, so that restores share it and nobody has to remove it.
  Path file = dir.root() / ("criu-" + digest(text));
  const Lock turn = dir.lockName("criu", 10s);
  replaceFile(file, text);
  return file;
}

}  // namespace runslot
