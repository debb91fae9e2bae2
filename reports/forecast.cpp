#include "reports/forecast.h"

#include <algorithm>

#include "core/usage/diagnosis.h"
#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

constexpr std::int64_t kFewestRuns = 100;
constexpr double kShortestRun = 60;

// The name that the ledger's totals give the run.
Record::Text groupOf(const Record& record, GroupBy group) {
  switch (group) {
    case GroupBy::owner: return record.job.owner;
    case GroupBy::day: return record.ended.value_or(record.recorded).substr(0, 10);
    case GroupBy::slot: return record.job.slot;
    case GroupBy::group: return record.job.group;
    case GroupBy::host: return record.host.empty() ? Record::Text() : record.host;
    case GroupBy::kind: return std::string(nameOf(record.kind));
    case GroupBy::cause: return record.cause ? Record::Text(nameOf(*record.cause)) : std::nullopt;
    case GroupBy::batch: return record.job.batch ? record.job.batch : clusterOf(record.job.id);
    case GroupBy::image: return record.job.image;
  }
  return std::nullopt;
}

// The largest loss first, and then the largest gain.
Json rankedImpacts(const std::map<Record::Text, Impact>& impacts, GroupBy group,
                   bool (*is_listed)(const Impact&)) {
  std::vector<const std::pair<const Record::Text, Impact>*> listed;
  for (const auto& each : impacts) {
    if (is_listed(each.second)) listed.push_back(&each);
  }
  std::stable_sort(listed.begin(), listed.end(), [](const auto* one, const auto* other) {
    return std::tie(one->second.lost_core_hours, one->second.gained_core_hours) >
           std::tie(other->second.lost_core_hours, other->second.gained_core_hours);
  });
  Json rows = Json::array();
  for (const auto* each : listed) {
    rows.emplace_back(each->second);
    rows.back()[std::string(nameOf(group))] = each->first;
  }
  return rows;
}

// One word for a shell, whatever the text has in it.
std::string shellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("/._-").find(c) != std::string_view::npos;
  };
  if (std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string{c};
  return word + "'";
}

// The `echo` of some shells would change a backslash.
std::string commandToWrite(const Json& drop_in, const Path& file) {
  const std::string text = jsonLine(drop_in);
  return fmt::format("mkdir -p {}\n{} {} >{}", shellWord(file.parent_path().native()),
                     text.find('\\') == std::string::npos ? "echo" : R"(printf '%s\n')",
                     shellWord(trim(text)), shellWord(file.native()));
}

// Such as "would slow no run, and relieve 3 runs that neighbours held up".
std::string wouldDo(const Impact& impact) {
  std::string words =
      "would slow " + (impact.slowed_runs > 0 ? asRuns(impact.slowed_runs) : "no run");
  if (impact.relieved_runs > 0)
    words += fmt::format(" and relieve {} that neighbours held up", asRuns(impact.relieved_runs));
  return words;
}

std::string wouldTrade(const Impact& impact) {
  return fmt::format("would give back {} core-hours for the {} that it loses",
                     asHours(impact.gained_core_hours), asHours(impact.lost_core_hours));
}

}  // namespace

void Impact::add(const Record::Text& job, const CpuUseOfRun& use, const EffectOnRun& effect) {
  ++runs;
  if (use.withheld) ++known_runs;
  if (use.withheld > 0.0) ++held_up_runs;
  if (effect.gained_seconds > 0) ++relieved_runs;
  gained_core_hours += effect.gained_seconds / 3600;
  lost_core_hours += effect.lost_seconds / 3600;
  if (effect.slowdown >= kLeastSlowdown) ++slowed_runs;
  if (worst_slowdown >= effect.slowdown) return;
  worst_slowdown = effect.slowdown;
  if (effect.slowdown >= kLeastSlowdown) worst_job = job;
}

void to_json(Json& out, const Impact& from) {
  const auto ifKnown = [&](const Json& value) { return from.known_runs > 0 ? value : Json(); };
  out = {{"runs", from.runs},
         {"slowed_runs", from.slowed_runs},
         {"worst_slowdown", rounded(from.worst_slowdown, 100)},
         {"worst_job", from.worst_job},
         {"lost_core_hours", rounded(from.lost_core_hours, 1e6)},
         {"held_up_runs", ifKnown(from.held_up_runs)},
         {"relieved_runs", ifKnown(from.relieved_runs)},
         {"gained_core_hours", ifKnown(rounded(from.gained_core_hours, 1e6))}};
}

Forecast::Forecast(GroupBy group, std::optional<ConfigTrial> trial)
    : group_(group), trial_(std::move(trial)) {}

void Forecast::add(const ListedRecord& record) {
  const auto use = cpuUseOf(record);
  if (!use) return;
  ++runs_;
  if (use->is_averaged) ++averaged_runs_;
  if (use->active_seconds < kShortestRun) ++short_runs_;
  if (!use->withheld && use->active_seconds >= kShortestDiagnosed) ++unknown_runs_;
  if (record.isNodesRecord() && record.grant.mode == Mode::enforce &&
      (record.grant.placement == Placement::pinned || record.grant.capped))
    ++limited_runs_;
  if (record.grant.held_by == HeldBy::affinity) lacks_cgroups_ = true;
  idle_core_hours_ += std::max(use->request * use->active_seconds - use->within, 0.0) / 3600;

  const Record::Text job = record.job.id || !record.isNodesRecord() ? record.job.id : record.id;
  const auto count = [&](Outlook& outlook, const EffectOnRun& effect, bool is_listed) {
    outlook.all.add(job, *use, effect);
    if (!is_listed) return;
    outlook.taken_core_hours += effect.idle_seconds_taken / 3600;
    outlook.by_owner[record.job.owner].add(job, *use, effect);
    if (group_ != GroupBy::owner) outlook.by_group[groupOf(record, group_)].add(job, *use, effect);
  };
  for (auto& [placement, outlook] : outlooks_) {
    const Policy for_all{.placement = placement, .placement_is_rules = true};
    count(outlook, effectOf(for_all, record, *use), !trial_);
  }
  if (!trial_) return;
  const auto rule = trial_->match(record);
  const Policy& policy = trial_->policyOf(rule);
  const EffectOnRun effect = effectOf(policy, record, *use);
  count(under_config_, effect, true);
  by_rule_[rule].add(job, *use, effect);
  if (policy.mode != Mode::enforce && use->beyond > (kLeastSlowdown - 1) * use->active_seconds)
    ++unenforced_excess_runs_;
}

Json Forecast::rowOf(const Outlook& outlook) const {
  Json row = outlook.all;
  row["backfill_core_hours"] =
      rounded(std::max(idle_core_hours_ - outlook.taken_core_hours, 0.0), 1e6);
  row["owners"] = rankedImpacts(outlook.by_owner, GroupBy::owner,
                                [](const Impact& impact) { return impact.slowed_runs > 0; });
  row["by"] = group_;
  row["groups"] = rankedImpacts(
      group_ == GroupBy::owner ? outlook.by_owner : outlook.by_group, group_,
      [](const Impact& impact) { return impact.slowed_runs + impact.held_up_runs > 0; });
  return row;
}

// The last is for the runs that match no rule.
Json Forecast::ruleRows() const {
  Json rows = Json::array();
  const std::size_t count = trial_->config().rules.size();
  for (std::size_t index = 0; index <= count; ++index) {
    const auto rule = index < count ? std::optional(index) : std::nullopt;
    rows.emplace_back(by_rule_.contains(rule) ? by_rule_.at(rule) : Impact{});
    const Policy& policy = trial_->policyOf(rule);
    rows.back().update({{"rule", rule}, {"mode", policy.mode}, {"placement", policy.placement}});
  }
  return rows;
}

std::vector<Json> Forecast::rows(const Path& drop_in_file) const {
  std::vector<Json> rows;
  if (trial_) {
    rows.push_back(rowOf(under_config_));
    rows.back().update({{"placement", "config"}, {"rules", ruleRows()}});
  } else {
    for (const auto& [placement, outlook] : outlooks_)
      rows.emplace_back(rowOf(outlook))["placement"] = placement;
  }
  const auto [drop_in, reason] = recommendation();
  for (Json& row : rows) {
    row["caveats"] = caveats();
    row["recommendation"] = {{"drop_in", drop_in},
                             {"file", drop_in_file.native()},
                             {"command", commandToWrite(drop_in, drop_in_file)},
                             {"reason", reason}};
  }
  return rows;
}

// The strictest one that slows no run, or that gives back more work than it takes. Pinned gains
// what elastic does and loses more, so it has to slow no run.
std::pair<Placement, std::string> Forecast::bestPlacement() const {
  const Impact& pinned = outlooks_.at(Placement::pinned).all;
  const Impact& elastic = outlooks_.at(Placement::elastic).all;
  if (pinned.slowed_runs == 0 && 2 * limited_runs_ > runs_) {
    return {Placement::pinned,
            "most runs were held to their CPUs already, so they show no ground for a change"};
  }
  if (pinned.slowed_runs == 0)
    return {Placement::pinned, "pinned keeps jobs furthest apart, and " + wouldDo(pinned)};
  const std::string against_pinned = "pinned would slow " + asRuns(pinned.slowed_runs);
  if (elastic.slowed_runs == 0)
    return {Placement::elastic, against_pinned + ", while elastic " + wouldDo(elastic)};
  const bool pays = elastic.gained_core_hours > elastic.lost_core_hours;
  return {pays ? Placement::elastic : Placement::shared,
          against_pinned + ", and elastic " + wouldTrade(elastic)};
}

Recommendation Forecast::recommendation() const {
  const Json observing{{"mode", Mode::observe}};
  const auto enforcing = [](Placement placement) {
    return Json{{"mode", Mode::enforce}, {"placement", placement}};
  };
  const std::int64_t known = outlooks_.at(Placement::shared).all.known_runs;
  if (known < kFewestRuns) {
    return {observing,
            fmt::format("it takes {} runs whose waiting for CPUs is on record to choose a "
                        "placement, and there {} {}",
                        kFewestRuns, known == 1 ? "is" : "are", known)};
  }
  if (lacks_cgroups_) {
    const Impact& pinned = outlooks_.at(Placement::pinned).all;
    const bool pays = pinned.slowed_runs == 0 || pinned.gained_core_hours > pinned.lost_core_hours;
    return {pays ? enforcing(Placement::pinned) : observing,
            "a pool without cgroups can only pin, which " +
                (pinned.slowed_runs == 0 ? wouldDo(pinned) : wouldTrade(pinned))};
  }
  auto [placement, reason] = bestPlacement();
  if (trial_) {
    const Impact& best = outlooks_.at(placement).all;
    const Impact& tried = under_config_.all;
    if (!configCaveats().empty()) {
      reason = "this config has caveats, and " + reason;
    } else if (tried.slowed_runs > best.slowed_runs || tried.relieved_runs < best.relieved_runs) {
      reason = fmt::format("this config {}, while {} {}", wouldDo(tried), nameOf(placement),
                           wouldDo(best));
    } else {
      return {trial_->asDropIn(),
              fmt::format("this config {}, which is no worse than {} for all jobs", wouldDo(tried),
                          nameOf(placement))};
    }
  }
  return {enforcing(placement), reason};
}

std::string Forecast::ofAllRuns(std::int64_t count) const {
  return fmt::format("{} of the {}", count, counted(static_cast<double>(runs_), "run"));
}

Strings Forecast::configCaveats() const {
  if (!trial_) return {};
  Strings caveats = trial_->caveats();
  if (unenforced_excess_runs_ > 0 && under_config_.all.relieved_runs > 0) {
    caveats.push_back(
        fmt::format("{} exceeded their requests and would not be enforced, so they could still "
                    "hold others up; give them the placement shared instead",
                    ofAllRuns(unenforced_excess_runs_)));
  }
  return caveats;
}

Strings Forecast::caveats() const {
  Strings caveats = configCaveats();
  const auto addFor = [&](std::int64_t count, fmt::format_string<std::string> sentence) {
    if (count > 0) caveats.push_back(fmt::format(sentence, ofAllRuns(count)));
  };
  if (runs_ < kFewestRuns) {
    caveats.push_back(
        fmt::format("too few runs to judge a site by: {}, where {} are wanted; observe for longer, "
                    "or add --pool",
                    runs_, kFewestRuns));
  }
  addFor(2 * short_runs_ > runs_ ? short_runs_ : 0,
         "too short to judge by: {} took under a minute; wait for longer jobs to end");
  addFor(averaged_runs_,
         "only an average is known for {}, so bursts may be slowed more than this says; mode "
         "observe records them");
  addFor(limited_runs_,
         "{} could not exceed their CPUs, and so show no slowdown; choose a time before enforcing "
         "with --until");
  addFor(unknown_runs_,
         "the records of {} cannot tell whether neighbours held them up, so they show no gain; "
         "mode observe records that, and HTCondor does not");
  return caveats;
}

}  // namespace runslot
