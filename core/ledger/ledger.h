#pragma once

#include <string>
#include <vector>

#include "core/ledger/sqlite.h"

namespace runslot {

enum class EntryKind { run, window, refusal, delivery };
constexpr auto namesOf(EntryKind /*tag*/) {
  return nameList("run", "window", "refusal", "delivery");
}

// Something to write down. Writing it twice changes nothing.
struct Entry {
  EntryKind kind = EntryKind::run;
  std::string key;
  Json body;
};
RUNSLOT_JSON_DECLARE(Entry);

// Opens the file, making it if need be; only root can read it.
[[nodiscard]] Database openLedger(const Path& file, Nanos patience);
// A ledger that is not kept. If it grows large, it goes to a temporary file.
[[nodiscard]] Database emptyLedger();

// All or none, on the disk on return. Also drops some rows that are older than `retention`, unless
// that is zero.
void writeEntries(Database& db, const std::vector<Entry>& entries, Nanos retention = {},
                  const Moment& time = now());

}  // namespace runslot
