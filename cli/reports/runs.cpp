#include "cli/reports/runs.h"

#include "cli/text/output.h"
#include "cli/text/when.h"
#include "core/kernel/host.h"
#include "core/ledger/copies.h"
#include "core/ledger/run_writer.h"

namespace runslot {
namespace {

void summarizeLedger(History& ledger, const Query& query, GroupBy group,
                     const Runs::VisitSummary& visit) {
  for (Summaries runs = ledger.summaries(query, group); runs.step();) visit(runs.current());
}

// Records from elsewhere go through a ledger that is not kept, so that a filter or a sort means the
// same for every source.
History gather(const std::function<void(RunWriter&)>& fill) {
  Database db = emptyLedger();
  db.script("BEGIN");
  {
    RunWriter writer(db, "main");
    fill(writer);
  }
  db.script("COMMIT");
  return {std::move(db), {}};
}

void listGathered(History ledger, const Query& query, const Runs::Visit& visit) {
  ledger.forEach(query, [&](Json record) {
    record.erase("cursor");
    visit(record);
  });
}

// A history has the newest first. That is in the order of leaving the queue, which is nearly that
// of the runs' ends.
std::optional<std::int64_t> mostAdsFor(const Query& query) {
  if (!query.limit || query.sort != SortBy::time || query.filters()) return std::nullopt;
  return std::min<std::int64_t>(*query.limit, 1 << 29) + 1000;
}

class NodeRuns : public Runs {
 public:
  explicit NodeRuns(History ledger) : ledger_(std::move(ledger)) {}

  void forEach(const Query& query, const Visit& visit) override { ledger_.forEach(query, visit); }
  void summarize(const Query& query, GroupBy group, const VisitSummary& visit) override {
    summarizeLedger(ledger_, query, group, visit);
  }
  [[nodiscard]] std::string description() const override { return "the node " + hostName(); }

 private:
  History ledger_;
};

class PoolRuns : public Runs {
 public:
  explicit PoolRuns(Schedds schedds) : schedds_(std::move(schedds)) {}

  void forEach(const Query& query, const Visit& visit) override {
    listGathered(read(query, &RunWriter::add), query, visit);
  }
  void summarize(const Query& query, GroupBy group, const VisitSummary& visit) override {
    History ledger = read(query, &RunWriter::addRow);
    summarizeLedger(ledger, query, group, visit);
  }
  [[nodiscard]] std::string description() const override {
    const Strings& names = schedds_.names();
    return names.size() == 1 ? "the schedd " + names[0]
                             : counted(static_cast<double>(names.size()), "schedd");
  }
  [[nodiscard]] Strings gaps() const override { return schedds_.gaps(); }
  [[nodiscard]] Strings lostSince(const std::string& time) override {
    return schedds_.rotatedPast(time);
  }

 private:
  static std::string_view markOf(const Json& record) {
    if (lookup(record, "job/parallel") == true) return kParallelRun;
    return lookup(record, "measured_by") == "htcondor" ? kMeasuredByCondor : "";
  }

  History read(const Query& query, decltype(&RunWriter::add) add) {
    return gather([&](RunWriter& writer) {
      std::int64_t count = 0;
      // The keys are our own, so that no ad can hide another by naming its run.
      const Nanos time = now().since_epoch;
      schedds_.readJobs(constraintOf(query), mostAdsFor(query),
                        [&](const JobAd& ad, const std::vector<JobAd>& epochs) {
                          for (const Json& record : runsOfJob(ad, epochs, time)) {
                            (writer.*add)(fmt::format("{}{:012}", markOf(record), ++count), record,
                                          {});
                          }
                        });
    });
  }

  Schedds schedds_;
};

class CopiedRuns : public Runs {
 public:
  explicit CopiedRuns(const Strings& files) : copies_(files) {}

  void forEach(const Query& query, const Visit& visit) override {
    const auto fill = [&](RunWriter& writer) {
      copies_.forEachOfEach(query,
                            [&](const Json& record) { writer.add(lookup(record, "run"), record); });
    };
    listGathered(gather(fill), query, visit);
  }
  void summarize(const Query& query, GroupBy group, const VisitSummary& visit) override {
    copies_.summarize(query, group, visit);
  }
  [[nodiscard]] std::string description() const override {
    return counted(static_cast<double>(copies_.size()), "ledger");
  }
  [[nodiscard]] Strings gaps() const override { return copies_.gaps(); }

 private:
  LedgerCopies copies_;
};

}  // namespace

Strings Runs::gapsSince(const std::optional<std::string>& time) {
  const Strings lost = time ? lostSince(*time) : Strings{};
  Strings all = gaps();
  all.insert(all.end(), lost.begin(), lost.end());
  return all;
}

std::unique_ptr<Runs> runsOfNode(History ledger) {
  return std::make_unique<NodeRuns>(std::move(ledger));
}
std::unique_ptr<Runs> runsOfPool(Schedds schedds) {
  return std::make_unique<PoolRuns>(std::move(schedds));
}
std::unique_ptr<Runs> runsOfCopies(const Strings& files) {
  return std::make_unique<CopiedRuns>(files);
}

Schedds scheddsOf(const SourceOptions& options) {
  const auto patience = parseDuration(options.timeout);
  if (!patience || *patience <= 0s) {
    throw Error(fmt::format("--timeout {} is no duration", inQuotes(options.timeout)),
                "give one such as 90, 15m or 1h30m");
  }
  return {options.schedd, *patience};
}

int tellGaps(const Strings& gaps) {
  if (gaps.empty()) return 0;
  for (const std::string& gap : gaps) tell(gap);
  tell("this answer is partial");
  return kPartial;
}

void resolveTimes(Query& query) {
  if (query.since) query.since = rfc3339(parseTime(*query.since, now().since_epoch, "--since"));
  if (query.until) query.until = rfc3339(parseTime(*query.until, now().since_epoch, "--until"));
  if (query.since && query.until && query.since > query.until) {
    throw Error(fmt::format("--since {} is later than --until {}", *query.since, *query.until),
                "swap them");
  }
}

}  // namespace runslot
