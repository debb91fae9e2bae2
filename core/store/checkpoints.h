#pragma once

#include <optional>

#include "core/store/state_dir.h"

namespace runslot {

// A running job's run and its record so far. It lies on the ledger's disk, and so outlasts a
// reboot.
struct Checkpoint {
  Path state_dir;
  std::string boot;
  std::optional<Run> run;  // absent if it is of another format; the record is the same in all
  Record record;
};

void saveCheckpoint(const Path& state_dir, const Run& run, const Record& record);
[[nodiscard]] std::optional<Checkpoint> loadCheckpoint(const LedgerPlace& ledger,
                                                       std::string_view key);

}  // namespace runslot
