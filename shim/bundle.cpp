#include "shim/bundle.h"

#include "core/base/files.h"
#include "core/kinds/container/rewrite.h"
#include "core/run/facts.h"

namespace runslot {
namespace {

// The prestart hook shows that the runtime has read the spec.
void awaitEarlierReader(const Path& file, const StateDir& dir) {
  const std::string text = readFile(file, O_NOFOLLOW);
  if (text.find("runslot-hook") == std::string::npos) return;  // spares most creates a parse
  const auto owner = ownerOfSpec(parseJson(text, file));
  if (!owner || owner->state_dir != dir.root()) return;
  const auto has_read = [&] {
    const auto run = dir.loadRun(owner->run);
    return !run || run->phase != Phase::admitted || !inCall(*run);
  };
  if (waitUntil(kLongLockWait, has_read)) return;
  throw Error(fmt::format("another container is still being created from {}", file),
              "delete that one, or give each a bundle of its own");
}

}  // namespace

void replaceSpec(const Path& file, const Json& spec, const StateDir& dir) {
  if (!present(dir.root())) dir.prepare();
  const Lock turn = dir.lockName(fmt::format("bundle {}", canonical(file)), kLongLockWait);
  awaitEarlierReader(file, dir);
  replaceFile(file, dump(spec), optionsOf(file, Keep::until_reboot));
}

}  // namespace runslot
