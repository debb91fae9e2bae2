#include "cli/commands.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/condor/shared_config.h"
#include "core/kernel/host.h"
#include "core/node/confinement.h"
#include "core/repair/sweep.h"
#include "core/store/node_cpus.h"
#include "core/store/spool.h"
#include "core/store/state_format.h"
#include "core/window/gate.h"

namespace runslot {
namespace {

// A node's runs, whose ledger is repaired when a reading finds it damaged.
class RepairedRuns : public Runs {
 public:
  explicit RepairedRuns(const Config& config) : dir_(config.state_dir), ledger_(config.ledger) {
    readOrRepair(dir_, ledger_,
                 [&] { runs_ = runsOfNode(openHistory(dir_, ledger_), hostName()); });
  }

  void forEach(const Query& query, const Visit& visit) override {
    readOrRepair(dir_, ledger_, [&] { runs_->forEach(query, visit); });
  }
  void summarize(const Query& query, GroupBy group, const VisitSummary& visit) override {
    readOrRepair(dir_, ledger_, [&] { runs_->summarize(query, group, visit); });
  }
  [[nodiscard]] std::string description() const override { return runs_->description(); }

 private:
  StateDir dir_;
  LedgerPlace ledger_;
  std::unique_ptr<Runs> runs_;
};

}  // namespace

Config openNode(const ConfigSource& source, Repair repair) {
  Config config;
  std::optional<CpuSet> reserved;
  try {
    config = source.load();
    reserved = config.reserved_cpus;
  } catch (const Error& error) {
    if (source.named && !present(source.file)) throw;
    tell(error.what());
    config = source.salvage();
  }
  shareConfig(source);
  // A process other than the pool's creator may look at the pool, such as one of its jobs.
  if (const StateDir dir(config.state_dir);
      source.private_pool && loadNodeCpus(dir).boot != bootId())
    claimPrivatePool(dir, callersCpus(config.pool_cpus));
  if ((isRealRoot() || source.private_pool) &&
      (present(config.state_dir) || !listFolder(config.ledger.checkpoints()).empty())) {
    const StateDir dir(config.state_dir);
    if (hasOtherFormat(dir.root())) {
      const auto failure = failureOf("take the node over", [&] { dir.prepare(); });
      if (failure) {
        tell(*failure);
        return config;
      }
    }
    if (reserved) attempt("refresh the gate", [&] { refreshScoreGate(config); });
    if (reserved) followConfinement(config);
    if (repair == Repair::always || !reserved || !looksSound(dir, config.ledger, *reserved))
      sweep(dir, config.ledger, reserved);
  }
  return config;
}

std::unique_ptr<Runs> openNodeRuns(const Config& config) {
  try {
    return std::make_unique<RepairedRuns>(config);
  } catch (const SystemError& error) {
    if (error.code != EACCES) throw;
    throw Error(error.problem(), "add --pool to ask HTCondor, which needs no root, or run as root");
  }
}

std::unique_ptr<Runs> openRuns(const Common& common, const SourceOptions& source) {
  if (source.pool) return runsOfPool(scheddsOf(source));
  if (!source.isNode()) return runsOfCopies(source.ledgers);
  return openNodeRuns(openNode(common.source));
}

}  // namespace runslot
