#include "core/store/spool.h"

#include <map>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/ledger/repair.h"

namespace runslot {
namespace {

// It takes about a second to save the records of a ledger of this size.
constexpr std::uintmax_t kQuicklySavedBytes = 8 << 20;

// Whether a job may be waiting for the caller.
enum class Hurry { yes, no };

struct SpooledEntry {
  LedgerPlace ledger;
  Entry entry;
};
RUNSLOT_JSON_DEFINE(SpooledEntry, ledger, entry);

// A run's record sorts before what is added to it.
Path spoolFile(const StateDir& dir, const Entry& entry) {
  return dir.spool() / fmt::format("{}.{}", entry.key, static_cast<int>(entry.kind));
}

std::vector<SpooledEntry> loadSpool(const StateDir& dir) {
  std::vector<SpooledEntry> all;
  for (const std::string& name : listFolder(dir.spool())) {
    auto spooled = readStored<SpooledEntry>(dir.spool() / name);
    if (spooled && spooled->entry.body.is_object()) {
      all.push_back(std::move(*spooled));
    } else if (::rename((dir.spool() / name).c_str(),
                        (dir.root() / fmt::format("damaged-{}", name)).c_str()) == 0) {
      logRepair(fmt::format("set aside the damaged record {} in {}", name, dir.root()));
    }
  }
  return all;
}

void noteSetAside(const Path& aside) {
  logRepair(fmt::format("the ledger is corrupt, and is now {}", aside));
}

void store(const LedgerPlace& ledger, const std::vector<Entry>& entries, Nanos patience,
           Hurry hurry) {
  const auto write = [&] {
    Database db = openLedger(ledger.file, patience);
    writeEntries(db, entries, ledger.retention);
  };
  try {
    write();
  } catch (const SqliteError& error) {
    if (!error.corrupt || (hurry == Hurry::yes && file_size(ledger.file) > kQuicklySavedBytes))
      throw;
    requireRoomForCopy(ledger.file);
    if (!attempt("save a corrupt ledger's records",
                 [&] { noteSetAside(salvageLedger(ledger.file)); }) &&
        present(ledger.file)) {
      // Unless the disk has filled meanwhile, a later copy would do no better. So set the file
      // aside as it is, and give the new records a ledger.
      requireRoomForCopy(ledger.file);
      noteSetAside(setAside(ledger.file));
    }
    write();
  }
  // Remove the checkpoints only now. If the node goes down while a record waits, its checkpoint is
  // all that is left.
  for (const Entry& entry : entries) {
    if (entry.kind == EntryKind::run) removeFile(ledger.checkpoints() / entry.key);
  }
}

void flushWaiting(const StateDir& dir, Nanos patience, Hurry hurry) {
  attempt("write the ledger; the records wait in state_dir", [&] {
    if (listFolder(dir.spool()).empty()) return;
    // Whoever gets the turn writes everyone's records, with one sync.
    const Lock turn = dir.lockName("ledger", patience);
    std::map<Path, std::pair<LedgerPlace, std::vector<Entry>>> batches;
    for (SpooledEntry& spooled : loadSpool(dir)) {
      auto& batch = batches[spooled.ledger.file];
      batch.first = spooled.ledger;
      batch.second.push_back(std::move(spooled.entry));
    }
    for (const auto& batch : batches) {
      attempt("write the ledger; the records wait in state_dir", [&] {
        const auto& [ledger, entries] = batch.second;
        store(ledger, entries, std::min<Nanos>(patience, kShortLockWait), hurry);
        for (const Entry& entry : entries) removeFile(spoolFile(dir, entry));
      });
    }
  });
}

}  // namespace

void spoolEntry(const StateDir& dir, const LedgerPlace& ledger, const Entry& entry) {
  if (!attempt("spool a record", [&] {
        replaceFile(spoolFile(dir, entry), dump(SpooledEntry{ledger, entry}));
      })) {
    store(ledger, {entry}, kShortLockWait, Hurry::yes);
  }
}

void flushSpool(const StateDir& dir, Nanos patience) { flushWaiting(dir, patience, Hurry::yes); }

bool recordWaits(const StateDir& dir, const std::string& run) {
  return present(spoolFile(dir, {EntryKind::run, run}));
}

void flushSoon(const StateDir& dir, const std::string& run) {
  // The job's `delete` comes now, and should not compete with the ledger.
  std::this_thread::sleep_for(kTimeForCaller);
  // Containers that end together share one transaction.
  if (recordWaits(dir, run) && listFolder(dir.spool()).size() > 1)
    std::this_thread::sleep_for(300ms);
  if (recordWaits(dir, run)) flushWaiting(dir, 5s, Hurry::no);
}

std::vector<Entry> waitingEntries(const StateDir& dir) {
  std::vector<Entry> entries;
  for (SpooledEntry& spooled : loadSpool(dir)) entries.push_back(std::move(spooled.entry));
  return entries;
}

History openHistory(const StateDir& dir, const LedgerPlace& ledger) {
  // Read the spool first, since a record leaves the spool only after it is in the ledger.
  const std::vector<Entry> waiting =
      ::access(dir.spool().c_str(), R_OK) == 0 ? waitingEntries(dir) : std::vector<Entry>{};
  if (::access(ledger.file.c_str(), R_OK) != 0 && errno == EACCES) throwErrno("read", ledger.file);
  try {
    if (present(ledger.file)) {
      requireTrusted(ledger.file, "the ledger");
      Database db(ledger.file, 2s);
      if (db.run("PRAGMA user_version") > 0) return {std::move(db), waiting};
    }
  } catch (const SqliteError&) {
    // On a full disk, a ledger that never got its tables.
    if (file_size(ledger.file) > 4096) throw;
  }
  return {emptyLedger(), waiting};
}

bool repairLedger(const StateDir& dir, const LedgerPlace& ledger) {
  if (::access(ledger.file.parent_path().c_str(), W_OK) != 0) return false;
  requireTrusted(ledger.file, "the ledger");
  if (!isDamaged(ledger.file)) return false;
  dir.prepare();
  {
    const Lock turn = dir.lockName("ledger", kLongLockWait);
    // Another process may have repaired the ledger meanwhile.
    if (isDamaged(ledger.file)) {
      requireRoomForCopy(ledger.file);
      noteSetAside(salvageLedger(ledger.file));
    }
  }
  flushSpool(dir, kShortLockWait);
  return true;
}

void readOrRepair(const StateDir& dir, const LedgerPlace& ledger,
                  const std::function<void()>& read) {
  try {
    return read();
  } catch (const SqliteError& error) {
    if (!error.corrupt || !repairLedger(dir, ledger)) throw;
  } catch (const Json::parse_error&) {
    if (!repairLedger(dir, ledger)) throw;
  }
  throw Error(fmt::format("the ledger {} was corrupt, and has just been repaired", ledger.file),
              "run this again, and see `runslot doctor`");
}

}  // namespace runslot
