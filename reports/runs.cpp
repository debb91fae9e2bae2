#include "reports/runs.h"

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

// A history has the newest first. That is in the order of leaving the queue, which is nearly that
// of the runs' ends.
std::optional<std::int64_t> mostAdsFor(const Query& query) {
  if (!query.limit || query.sort != SortBy::time || query.filters()) return std::nullopt;
  return std::min<std::int64_t>(*query.limit, 1 << 29) + 1000;
}

class NodeRuns : public Runs {
 public:
  NodeRuns(History ledger, std::string host) : ledger_(std::move(ledger)), host_(std::move(host)) {}

  void forEach(const Query& query, const Visit& visit) override { ledger_.forEach(query, visit); }
  void summarize(const Query& query, GroupBy group, const VisitSummary& visit) override {
    summarizeLedger(ledger_, query, group, visit);
  }
  [[nodiscard]] std::string description() const override { return "the node " + host_; }

 private:
  History ledger_;
  std::string host_;
};

class PoolRuns : public Runs {
 public:
  explicit PoolRuns(Schedds schedds) : schedds_(std::move(schedds)) {}

  void forEach(const Query& query, const Visit& visit) override {
    read(query, &RunWriter::add).forEach(query, visit, History::Cursors::left_out);
  }
  void summarize(const Query& query, GroupBy group, const VisitSummary& visit) override {
    History ledger = read(query, query.details.empty() ? &RunWriter::addRow : &RunWriter::add);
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
  static std::string_view markOf(const ListedRecord& record) {
    if (record.ad().value().parallel) return kParallelRun;
    return record.isMeasuredByCondor() ? kMeasuredByCondor : "";
  }

  History read(const Query& query, decltype(&RunWriter::add) add) {
    return gather([&](RunWriter& writer) {
      std::int64_t count = 0;
      // The keys are our own, so that no ad can hide another by naming its run.
      const Nanos time = now().since_epoch;
      schedds_.readJobs(
          constraintOf(query), mostAdsFor(query),
          [&](const JobAd& ad, const std::vector<JobAd>& epochs) {
            for (const ListedRecord& record : runsOfJob(ad, epochs, time)) {
              (writer.*add)(fmt::format("{}{:012}", markOf(record), ++count), record, {});
            }
          },
          {}, HeldJobs::included);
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
                            [&](const ListedRecord& record) { writer.add(record.run, record); });
    };
    gather(fill).forEach(query, visit, History::Cursors::left_out);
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

std::unique_ptr<Runs> runsOfNode(History ledger, std::string host) {
  return std::make_unique<NodeRuns>(std::move(ledger), std::move(host));
}
std::unique_ptr<Runs> runsOfPool(Schedds schedds) {
  return std::make_unique<PoolRuns>(std::move(schedds));
}
std::unique_ptr<Runs> runsOfCopies(const Strings& files) {
  return std::make_unique<CopiedRuns>(files);
}

}  // namespace runslot
