#pragma once

#include "core/model/run.h"

// A release reads the live files of `state_dir` only in its own format. The spool and the list of
// confined cgroups are the same in every format, and are kept.
namespace runslot {

// packaging/preinst has the same number. A folder without one has format 1.
inline constexpr int kStateFormat = 3;

[[nodiscard]] Json storedForm(const Run& run);
// Nothing if it is damaged, or of another format.
[[nodiscard]] std::optional<Run> runIn(const Json& stored);

[[nodiscard]] bool hasOwnFormat(const Path& state_dir);
// False for a folder that is new or has been wiped.
[[nodiscard]] bool hasOtherFormat(const Path& state_dir);

// Throws if the folder lists jobs under another format. Any user can ask.
void requireNoOtherFormat(const Path& state_dir);

// Gives the folder our format, and removes what jobs under another format have left. Throws, and
// changes nothing, while any of those jobs runs.
void takeOver(const Path& state_dir);

}  // namespace runslot
