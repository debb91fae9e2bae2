#include "core/store/checkpoints.h"

#include "core/base/files.h"
#include "core/store/state_format.h"

namespace runslot {
namespace {

struct StoredCheckpoint {
  Path state_dir;
  Json run;
  Record record;
};
RUNSLOT_JSON_DEFINE(StoredCheckpoint, state_dir, run, record);

}  // namespace

void saveCheckpoint(const Path& state_dir, const Run& run, const Record& record) {
  const Path folder = run.ledger.checkpoints();
  requireTrusted(folder, "the ledger's folder");
  makeFolder(folder, 0700);
  replaceFile(folder / run.key, dump(StoredCheckpoint{state_dir, storedForm(run), record}),
              {0600, Keep::unsynced});
}

std::optional<Checkpoint> loadCheckpoint(const LedgerPlace& ledger, std::string_view key) {
  requireTrusted(ledger.checkpoints(), "the ledger's folder");
  const auto stored = readStored<StoredCheckpoint>(ledger.checkpoints() / key);
  if (!stored || stored->record.run != key || !lookup(stored->run, "boot").is_string())
    return std::nullopt;
  return Checkpoint{stored->state_dir, stored->run["boot"], runIn(stored->run), stored->record};
}

}  // namespace runslot
