#include "core/ledger/copies.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <queue>

#include "core/ledger/format.h"

namespace runslot {
namespace {

constexpr const char* kCopyAgain =
    "copy it again with its -wal file, or wait until the copy is done";

// What a pattern such as usage.db* finds beside a ledger.
bool liesBesideALedger(const std::string& name) {
  return name.ends_with("-wal") || name.ends_with("-shm") || name.ends_with(".running");
}

std::string stampOf(const Path& file) {
  std::string stamp;
  for (const char* suffix : {"", "-wal"}) {
    struct stat status {};
    ::stat((file.native() + suffix).c_str(), &status);
    stamp +=
        fmt::format("{} {}.{} ", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  }
  return stamp;
}

// SQLite's header gives the size of a page at byte 16, and their number at byte 28.
bool isCutShort(const Path& file) {
  constexpr std::string_view magic = "SQLite format 3";
  std::array<unsigned char, 32> header{};
  const auto got =
      ::read(openFile(file, O_RDONLY | O_NONBLOCK).get(), header.data(), header.size());
  if (got < 0) throwErrno("read", file);
  if (got == 0) return true;
  if (!std::equal(magic.begin(), magic.end(), header.begin())) return false;
  std::uint64_t pages = 0;
  for (std::size_t at = 28; at < 32; ++at) pages = pages << 8 | header[at];
  return got < 32 || file_size(file) < pages * (header[16] * 256U + header[17]);
}

History openCopy(const Path& file) {
  if (isCutShort(file))
    throw Error(fmt::format("{} is cut short, or is still being copied", file), kCopyAgain);
  Database db = Database::untouched(file);
  const std::size_t format = db.run("PRAGMA user_version");
  if (format == 0)
    throw Error(fmt::format("{} is no ledger, or its -wal file is missing", file), kCopyAgain);
  if (format > ledgerSteps().size()) {
    throw Error(fmt::format("{} is a ledger of format {}, which is newer than this runslot's {}",
                            file, format, ledgerSteps().size()),
                "upgrade runslot on this host");
  }
  return {std::move(db), {}};
}

// All copies are open at once, each with its log.
void allowManyDescriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

LedgerCopies::LedgerCopies(const Strings& files) {
  allowManyDescriptors();
  for (const std::string& file : files) {
    if (liesBesideALedger(file)) continue;
    tryReading(file, [&] { copies_.push_back({file, stampOf(file), openCopy(file)}); });
  }
}

bool LedgerCopies::tryReading(const Path& file, const std::function<void()>& read) {
  try {
    read();
    return true;
  } catch (const SqliteError& error) {
    gaps_.emplace(file, fmt::format("{}; {}", error.problem(), kCopyAgain));
  } catch (const Json::exception&) {
    gaps_.emplace(file, fmt::format("{} has a corrupt record; {}", file, kCopyAgain));
  } catch (const Error& error) {
    gaps_.emplace(file, error.what());
  }
  return false;
}

void LedgerCopies::forEachOfEach(const Query& query, const History::Visit& visit) {
  for (Copy& copy : copies_)
    tryReading(copy.file, [&] { copy.history.forEach(query, visit, History::Cursors::left_out); });
}

// Each copy gives its runs in the order of their keys, so the copies of one run come together.
void LedgerCopies::summarize(const Query& query, GroupBy group,
                             const std::function<void(const Summary&)>& visit) {
  struct Reader {
    const Path* file;
    Summaries runs;
  };
  std::vector<Reader> readers;
  for (Copy& copy : copies_) {
    tryReading(copy.file, [&] {
      readers.push_back({&copy.file, copy.history.summaries(query, group, History::Order::by_key)});
    });
  }
  const auto later = [](const Reader* one, const Reader* other) {
    return one->runs.current().record.run > other->runs.current().record.run;
  };
  std::priority_queue<Reader*, std::vector<Reader*>, decltype(later)> waiting(later);
  const auto advance = [&](Reader* reader) {
    tryReading(*reader->file, [&] {
      if (reader->runs.step()) waiting.push(reader);
    });
  };
  for (Reader& reader : readers) advance(&reader);
  for (std::string last; !waiting.empty();) {
    Reader* const reader = waiting.top();
    waiting.pop();
    if (const Summary& run = reader->runs.current(); run.record.run != last) {
      last = run.record.run;
      visit(run);
    }
    advance(reader);
  }
}

Strings LedgerCopies::gaps() const {
  std::map<Path, std::string> all = gaps_;
  for (const Copy& copy : copies_) {
    if (stampOf(copy.file) != copy.stamp)
      all[copy.file] = fmt::format("{} changed while it was read; {}", copy.file, kCopyAgain);
  }
  Strings gaps;
  for (const auto& gap : all) gaps.push_back(gap.second);
  return gaps;
}

}  // namespace runslot
