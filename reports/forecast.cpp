#include "reports/forecast.h"

#include <algorithm>

#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

constexpr std::int64_t kFewestRuns = 100;
constexpr std::size_t kMostOwnersListed = 20;
constexpr double kShortestRun = 60;
// On a full node, an elastic job gets its neighbours' CPUs about this long after it wants them.
constexpr double kSecondsToBorrow = 1;

// A run's use of CPUs, against its request.
struct Use {
  double within = 0;  // CPU seconds
  double beyond = 0;
  double beyond_while_waiting = 0;  // for a loan
  double delay_while_waiting = 0;   // the time that it takes to make up for that

  void add(double cores, double seconds, double request, bool rises) {
    within += std::min(cores, request) * seconds;
    if (cores <= request) return;
    beyond += (cores - request) * seconds;
    const double missed = rises ? (cores - request) * std::min(seconds, kSecondsToBorrow) : 0;
    beyond_while_waiting += missed;
    delay_while_waiting += missed / cores;
  }
};

// Nothing if the record has no timeline.
std::optional<Use> useByTimeline(const Record& record, double wall, double request) {
  if (!record.timeline || record.timeline->step_seconds <= 0 || record.timeline->cores.empty())
    return std::nullopt;
  const auto& [step, steps] = *record.timeline;
  Use use;
  double before = 0;
  for (const double cores : steps) {
    use.add(cores, std::clamp(wall, 0.0, step), request, before <= request * kLeastSlowdown);
    wall -= step;
    before = cores;
  }
  return use;
}

void count(Impact& impact, double slowdown, double lost_seconds,
           const std::optional<std::string>& job) {
  ++impact.runs;
  impact.lost_core_hours += lost_seconds / 3600;
  if (slowdown >= kLeastSlowdown) ++impact.slowed_runs;
  if (impact.worst_slowdown >= slowdown) return;
  impact.worst_slowdown = slowdown;
  if (slowdown >= kLeastSlowdown) impact.worst_job = job;
}

Strings impactCells(std::string name, const Json& impact) {
  const Figure worst = lookupAs<double>(impact, "worst_slowdown");
  return {std::move(name), asCount(impact["runs"]), asCount(impact["slowed_runs"]),
          worst ? fmt::format("{:.2f}x", *worst) : "-", asHours(impact["lost_core_hours"])};
}

}  // namespace

void to_json(Json& out, const Impact& from) {
  out = {{"runs", from.runs},
         {"slowed_runs", from.slowed_runs},
         {"worst_slowdown", rounded(from.worst_slowdown, 100)},
         {"worst_job", from.worst_job},
         {"lost_core_hours", rounded(from.lost_core_hours, 1e6)}};
}

void Forecast::add(const ListedRecord& record) {
  const Record::Granted& grant = record.grant;
  const double wall = record.wall_seconds.value_or(0);
  const double active = record.activeSeconds().value_or(0);
  const Figure& cpu = record.cpu.seconds;
  if (!cpu || active <= 0 || grant.placement == Placement::backfill || record.job.self_test) return;

  const double request = grant.cpus.value_or(0);
  Use use;
  if (const auto stepwise = useByTimeline(record, wall, request)) {
    use = *stepwise;
  } else {
    use.add(*cpu / active, active, request, true);
    ++averaged_runs_;
  }
  ++runs_;
  if (active < kShortestRun) ++short_runs_;
  if (record.isNodesRecord() && grant.mode == Mode::enforce &&
      (grant.placement == Placement::pinned || grant.capped))
    ++held_runs_;
  idle_core_hours_ += std::max(request * active - use.within, 0.0) / 3600;
  excess_core_hours_ += use.beyond / 3600;

  // No placement holds a job to a fraction of a CPU, or to none.
  const bool owns = request >= 1 && request == std::floor(request);
  const Record::Text job = record.job.id || !record.isNodesRecord() ? record.job.id : record.id;
  for (auto& [under, outlook] : outlooks_) {
    double lost = 0;
    double delay = 0;
    if (owns && under == Placement::pinned) {
      lost = use.beyond;
      delay = lost / request;
    } else if (owns && under == Placement::elastic) {
      lost = use.beyond_while_waiting;
      delay = use.delay_while_waiting;
    }
    for (Impact* impact : {&outlook.all, &outlook.by_owner[record.job.owner]})
      count(*impact, 1 + delay / active, lost, job);
  }
}

std::vector<Json> Forecast::rows() const {
  std::vector<Json> rows;
  for (const auto& [placement, outlook] : outlooks_) {
    std::vector<Json> owners;
    for (const auto& [owner, impact] : outlook.by_owner) {
      if (impact.slowed_runs > 0) owners.emplace_back(impact)["owner"] = owner;
    }
    std::stable_sort(owners.begin(), owners.end(), [](const Json& one, const Json& other) {
      return one["lost_core_hours"] > other["lost_core_hours"];
    });
    // Jobs that may exceed their requests have the first call on the idle time.
    const double taken = placement == Placement::pinned ? 0 : excess_core_hours_;
    Json& row = rows.emplace_back(outlook.all);
    row["placement"] = placement;
    row["backfill_core_hours"] = rounded(std::max(idle_core_hours_ - taken, 0.0), 1e6);
    row["owners"] = owners;
    row["caveats"] = caveats();
  }
  return rows;
}

std::string Forecast::toString() const {
  const std::vector<Json> outlooks = rows();
  Table placements(
      {"PLACEMENT", ">RUNS", ">SLOWED", ">WORST", ">LOST\nCORE-H", ">FOR BACKFILL\nCORE-H"});
  for (const Json& row : outlooks) {
    Strings cells = impactCells(asText(row["placement"]), row);
    cells.push_back(asHours(row["backfill_core_hours"]));
    placements.add(cells);
  }
  std::string text = placements.toString();
  for (const Json& row : outlooks) {
    Table owners({"OWNER", ">RUNS", ">SLOWED", ">WORST", ">LOST\nCORE-H", "WORST JOB"});
    for (const Json& owner : row["owners"]) {
      if (owners.rows() == kMostOwnersListed) break;
      Strings cells = impactCells(
          owner["owner"].is_null() ? "(none)" : shortened(asText(owner["owner"]), 24), owner);
      cells.push_back(shortened(asText(owner["worst_job"]), 16));
      owners.add(cells);
    }
    if (owners.rows() > 0)
      text += fmt::format("\nSlowed under {}:\n{}", asText(row["placement"]), owners.toString());
    if (owners.rows() < row["owners"].size())
      text += fmt::format("and {} more owners, whom --json lists\n",
                          row["owners"].size() - owners.rows());
  }
  return text;
}

Strings Forecast::caveats() const {
  const auto some = [&](std::int64_t runs) {
    return fmt::format("{} of the {}", runs, counted(static_cast<double>(runs_), "run"));
  };
  Strings caveats;
  if (runs_ < kFewestRuns) {
    caveats.push_back(
        fmt::format("too few runs to judge a site by: {}, where {} are wanted; observe for longer, "
                    "or add --pool",
                    runs_, kFewestRuns));
  }
  if (2 * short_runs_ > runs_) {
    caveats.push_back(
        fmt::format("too short to judge by: {} took under a minute; wait for longer jobs to end",
                    some(short_runs_)));
  }
  if (averaged_runs_ > 0) {
    caveats.push_back(
        fmt::format("only an average is known for {}, so bursts may be slowed more than this says; "
                    "mode observe records them",
                    some(averaged_runs_)));
  }
  if (held_runs_ > 0) {
    caveats.push_back(
        fmt::format("{} could not exceed their CPUs, and so show no slowdown; choose a time before "
                    "enforcing with --until",
                    some(held_runs_)));
  }
  return caveats;
}

}  // namespace runslot
