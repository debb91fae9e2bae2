#include "reports/forecast_config.h"

#include "core/model/fields.h"
#include "core/policy/callers.h"
#include "reports/text/figures.h"

namespace runslot {
namespace {

// No process has this id.
constexpr std::uint32_t kUnknownId = UINT32_MAX;

// Whom the run was for, as rules saw it when it arrived.
Subject subjectOnRecord(const ListedRecord& record) {
  const Caller& caller = callerNamed(record.job.scheduler);
  Subject subject{.uid = record.isNodesRecord() ? record.uid : kUnknownId,
                  .gid = kUnknownId,
                  .scheduler = std::string(caller.scheduler),
                  .kind = record.kind,
                  .cpus = record.requestedCpus().value_or(0),
                  .owner = record.job.owner};
  // An ad also names the image of an Apptainer job, which the node does not see.
  if (record.kind != Kind::container) return subject;
  subject.image = record.job.image;
  if (caller.shares == SharesAre::cpus_by_site) subject.shares = record.grant.shares.value_or(0);
  return subject;
}

// The keys of the rule that the record lacks, if the rule's other keys match.
std::vector<std::string_view> undecidedKeys(const Rule& rule, const ListedRecord& record,
                                            Subject subject) {
  std::vector<std::string_view> keys;
  const auto suppose = [&](std::string_view key, bool lacks, const auto& listed, auto& value) {
    if (!lacks || listed.empty()) return;
    value = listed.front();  // a pattern fits its own text
    keys.push_back(key);
  };
  suppose("uid", subject.uid == kUnknownId, rule.uids, subject.uid);
  suppose("gid", true, rule.gids, subject.gid);
  // Before release 0.4.0, no record had the field.
  suppose(
      "image",
      record.kind == Kind::container && findAt(record.json(), RUNSLOT_PATH(job.image)) == nullptr,
      rule.images, subject.image);
  if (!rule.matches(subject)) keys.clear();
  return keys;
}

}  // namespace

ConfigTrial::ConfigTrial(const ConfigFiles& files)
    : config_(parseConfig(files)), drop_in_(mergedSettings(files)) {
  // The drop-in that it replaces may have set these two.
  drop_in_["mode"] = config_.policy.mode;
  drop_in_["placement"] = config_.policy.placement;
  for (const ConfigFile& file : files) {
    const Json document = file.document();
    for (const Json& rule : lookup(document, "rules")) drop_in_["rules"].push_back(rule);
  }
}

std::optional<std::size_t> ConfigTrial::match(const ListedRecord& record) {
  const Subject subject = subjectOnRecord(record);
  const auto rule = config_.ruleFor(subject);
  for (std::size_t earlier = 0; earlier < rule.value_or(config_.rules.size()); ++earlier) {
    for (const std::string_view key : undecidedKeys(config_.rules[earlier], record, subject))
      ++undecided_runs_[{earlier, key}];
  }
  const Policy& policy = policyOf(rule);
  if (policy.mode != Mode::enforce) return rule;
  const CpuRequest by_shares =
      requestOf(callerNamed(subject.scheduler), {.shares = subject.shares}, policy.shares_per_cpu);
  if (by_shares.source == RequestSource::shares && by_shares.cpus != subject.cpus) ++reread_runs_;
  if (policy.placement == Placement::backfill) ++backfill_runs_;
  if (ownsCpus(policy.placement) && policy.when_full == WhenFull::refuse &&
      (record.grant.fallback || record.grant.promoted))
    ++refused_runs_;
  return rule;
}

const Policy& ConfigTrial::policyOf(std::optional<std::size_t> rule) const {
  return rule ? config_.rules.at(*rule).policy : config_.policy;
}

Strings ConfigTrial::caveats() const {
  Strings caveats;
  if (!enforcesAny(config_))
    caveats.emplace_back(R"(this config enforces nothing; give it "mode": "enforce")");
  for (const auto& [place, count] : undecided_runs_) {
    caveats.push_back(
        fmt::format("rules[{}] matches on {}, which is not on record for {}, so it is taken not "
                    "to match; to forecast it, match on owner instead",
                    place.first, place.second, asRuns(count)));
  }
  if (reread_runs_ > 0) {
    caveats.push_back(
        fmt::format("this config reads the shares of {} as another request than the one on record, "
                    "which the forecast keeps; observe with its shares_per_cpu first",
                    asRuns(reread_runs_)));
  }
  if (refused_runs_ > 0) {
    caveats.push_back(
        fmt::format("{} found the node full, and would be refused; set when_full to share",
                    asRuns(refused_runs_)));
  }
  if (backfill_runs_ > 0) {
    caveats.push_back(
        fmt::format("{} would be backfill, whose slowdown is not counted; compare their CPU time "
                    "with the core-hours for backfill",
                    asRuns(backfill_runs_)));
  }
  return caveats;
}

}  // namespace runslot
