#include "core/kinds/command/command_kind.h"
#include "core/kinds/container/container_kind.h"
#include "core/kinds/plain/plain_kind.h"

namespace runslot {

const JobKind& kindOf(Kind kind) {
  if (kind == Kind::plain) return plainKind();
  return kind == Kind::command ? commandKind() : containerKind();
}

const JobKind& kindOf(const Run& run) { return kindOf(run.kind); }

std::vector<const JobKind*> allKinds() { return {&containerKind(), &plainKind(), &commandKind()}; }

}  // namespace runslot
