#include "core/condor/trust.h"

#include <algorithm>

#include "core/condor/ads.h"

namespace runslot {

Caller judgeCaller(const CallerFacts& facts) {
  if (!facts.is_starters_child) return Caller::stranger;
  if (!facts.named_as_wrapper) return Caller::script;
  if (facts.job_is_running) return Caller::visitor;
  if (facts.is_in_envelope) return Caller::job;
  return facts.may_still_be_moved ? Caller::unknown : Caller::misplaced;
}

Path wrapperNameOf(const Path& wrapper) { return wrapper.parent_path() / "." / wrapper.filename(); }

std::string valueAfter(const Strings& arguments, std::string_view flag) {
  const auto found = std::find(arguments.begin(), arguments.end(), flag);
  return std::distance(found, arguments.end()) > 1 ? found[1] : "";
}

// The startd gives -slot-name whenever -a, the suffix of the starter's log, may be anything but the
// slot (Starter::execDCStarter in HTCondor 23.9).
std::optional<std::string> slotInArguments(const Strings& arguments) {
  std::string slot = valueAfter(arguments, "-slot-name");
  if (slot.empty()) slot = valueAfter(arguments, "-a");
  return isSlotName(slot) ? std::optional(slot) : std::nullopt;
}

}  // namespace runslot
