#include "reports/cluster.h"

#include "core/usage/diagnosis.h"
#include "reports/advice.h"
#include "reports/fit/way_back.h"
#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

constexpr std::size_t kMostOutliers = 3;
constexpr std::size_t kMostStoppedListed = 10;
// A smaller gain is not worth three lines in a submit file.
constexpr double kWorthRetries = 1.3;

void widen(Record::Advice& largest, const Record::Advice& other) {
  largest = {std::max(largest.cpus, other.cpus),
             std::max(largest.memory_bytes, other.memory_bytes)};
}

// The figures whose distributions are kept.
struct ClusterFigure {
  const char* name;
  const char* label;
  std::string (*format)(const Json&);
  Figure (*of)(const Record&);
};
constexpr std::array<ClusterFigure, 5> kClusterFigures{{
    {"wall_seconds", "Wall time", asDuration, [](const Record& run) { return run.wall_seconds; }},
    {"cpu_average", "CPUs used", asCores, [](const Record& run) { return run.cpu.average; }},
    {"cpu_demand", "CPUs wanted", asCores, [](const Record& run) { return run.cpu.demand; }},
    {"memory_needed_bytes", "Memory needed", asBytes,
     [](const Record& run) { return Figure(run.memory.needed_bytes); }},
    {"memory_peak_bytes", "Memory peak", asBytes,
     [](const Record& run) { return Figure(run.memory.peak_bytes); }},
}};

// Each run is counted under the first of these that holds.
const char* standingOf(const ListedRecord& record) {
  const auto state = record.ad() ? record.ad()->state : std::nullopt;
  if (state == QueueState::idle) return "waiting";
  if (record.status == Status::running) return "running";
  if (state == QueueState::held) return "held";
  if (record.isMeasuredByCondor()) return "measured_by_htcondor";
  if (!record.memory.needed_bytes && !record.memory.need_unknown) return "of_earlier_releases";
  return !doubtOf(record) ? "complete" : doubtOf(record) == Doubt::brief ? "brief" : "failed";
}

}  // namespace

void Distribution::add(const Figure& value, const std::string& job) {
  if (!value) return;
  ++count_;
  Bin& bin = bins_[static_cast<int>(std::floor(200 * std::log(std::max(*value, 1e-3))))];
  bin = {bin.count + 1, std::max(bin.largest, *value)};
  largest_.insert(std::find_if(largest_.begin(), largest_.end(),
                               [&](const Outlier& other) { return *value > other.value; }),
                  {job, *value});
  if (largest_.size() > kMostOutliers) largest_.pop_back();
}

Figure Distribution::quantile(double share) const {
  std::int64_t below = 0;
  for (const auto& bin : bins_) {
    below += bin.second.count;
    if (static_cast<double>(below) >= share * static_cast<double>(count_))
      return bin.second.largest;
  }
  return std::nullopt;
}

std::vector<Distribution::Outlier> Distribution::outliers() const {
  std::vector<Outlier> found = largest_;
  std::erase_if(found, [median = quantile(0.5)](const Outlier& each) {
    return each.value <= std::max(2 * *median, 0.5);
  });
  return found;
}

void ClusterSummary::add(const ListedRecord& record) {
  const std::string standing = standingOf(record);
  if (record.job.owner) owner_ = record.job.owner;
  ++counts_[standing];
  is_from_pool_ = record.ad().has_value();
  const std::string job = record.job.id.value_or("");
  const Figure requested = record.requestedCpus();
  requested_cpus_.add(requested, job);
  requested_memory_.add(record.memory.requested_bytes, job);
  const Record::Advice advice = adviceIn(record);
  const Figure lowered = requested ? std::min(advice.cpus, requested) : advice.cpus;
  if (standing == "complete") {
    advised_cpus_.add(advice.cpus, job);
    lowered_cpus_.add(lowered, job);
    advised_memory_ = std::max(advised_memory_, advice.memory_bytes);
  } else {
    widen(advice_of_others_, {lowered, advice.memory_bytes});
  }
  if (memoryIsGuessed(record)) guessed_memory_ = std::max(guessed_memory_, advice.memory_bytes);
  const bool ran_out = record.memory.verdict == MemoryVerdict::oom;
  if ((ran_out || record.isHeld()) && ++stopped_count_ <= std::int64_t{kMostStoppedListed}) {
    stopped_.push_back({job,
                        !ran_out          ? "held: " + *record.ad()->hold_reason
                        : record.isHeld() ? "held for memory"
                                          : "killed for memory",
                        record.memory.requested_bytes});
  }
  if (record.status == Status::running) return;
  if (const auto need = needOf(record)) needs_.add(*need);
  if (record.cause) ++causes_[std::string(nameOf(*record.cause))];
  for (const ClusterFigure& figure : kClusterFigures)
    figures_[figure.name].add(figure.of(record), job);
}

// The median, since the owner may have edited a few jobs.
Record::Advice ClusterSummary::request() const {
  const Figure memory = requested_memory_.quantile(0.5);
  return {requested_cpus_.quantile(0.5), memory ? Record::Count(*memory) : std::nullopt};
}

// Too little memory kills a job, so the largest need counts. Too few CPUs only slow it down, so it
// takes most runs to raise them, and more than a few odd ones to keep them.
Record::Advice ClusterSummary::adviceOfComplete() const {
  const auto runs = static_cast<double>(lowered_cpus_.count());
  const double usual = runs < 3 ? 1 : std::min(0.95, (runs - 1.5) / runs);
  return {std::max(advised_cpus_.quantile(0.5), lowered_cpus_.quantile(usual)), advised_memory_};
}

Record::Advice ClusterSummary::advice() const {
  Record::Advice all = adviceOfComplete();
  widen(all, advice_of_others_);
  return all;
}

// For a pool that memory limits, since the next cluster may go to other machines.
std::optional<Sizing> ClusterSummary::firstRun() const {
  const Shape safe{1, static_cast<double>(advice().memory_bytes.value_or(0) >> 20)};
  const Sizing best = bestSizing(needs_, safe, 0, Machines::ofOneNode(1e12, 1e12));
  return best.gain >= kWorthRetries ? std::optional(best) : std::nullopt;
}

std::string ClusterSummary::fitAdvice(std::string_view number) const {
  std::string text;
  if (const auto first = firstRun()) {
    const auto later = static_cast<double>(*advice().memory_bytes >> 20);
    text += fmt::format(
        "\nWhere memory limits the pool, these lines get {:.1f}x as much done as that. Each job "
        "first runs with\n{:.0f}M, and the {} that fail in it run again with {:.0f}M:\n  {}\n",
        first->gain, first->memory_mib, asPercent(first->retried), later,
        fmt::join(wayBackLines(first->memory_mib, later), "\n  "));
  }
  // A ledger does not know whether any are waiting.
  if (counts_.contains("waiting") || (!is_from_pool_ && needs_.succeeded() >= kFewestRunsToFit))
    text += fmt::format("\nFor its waiting jobs, run this on the submit host: runslot fit {}\n",
                        number);
  return text;
}

std::int64_t ClusterSummary::runs() const {
  std::int64_t runs = 0;
  for (const auto& count : counts_) runs += count.second;
  return runs;
}

Json ClusterSummary::toJson() const {
  Json figures = Json::object();
  for (const auto& [name, values] : figures_) {
    Json outliers = Json::array();
    for (const auto& [job, value] : values.outliers())
      outliers.push_back({{"job", job}, {"value", value}});
    figures[name] = {{"median", values.quantile(0.5)},
                     {"p95", values.quantile(0.95)},
                     {"largest", values.quantile(1)},
                     {"outliers", outliers}};
  }
  const auto first = firstRun();
  Json stopped = Json::array();
  for (const auto& [job, reason, bytes] : stopped_)
    stopped.push_back({{"job", job}, {"reason", reason}, {"memory_bytes", bytes}});
  return {{"owner", owner_},
          {"runs", runs()},
          {"counts", counts_},
          {"figures", figures},
          {"causes", causes_},
          {"request", request()},
          {"advice", advice()},
          {"advice_of_complete", adviceOfComplete()},
          {"stopped", stopped},
          {"first_run_memory_bytes",
           first ? Json(std::uint64_t{1 << 20} * static_cast<std::uint64_t>(first->memory_mib))
                 : Json()}};
}

std::string ClusterSummary::stoppedTable() const {
  if (stopped_.empty()) return "";
  Table table({"STOPPED", ">MEMORY", "WHY"});
  for (const auto& [job, reason, bytes] : stopped_)
    table.add({asText(job), asBytes(bytes), shortened(printable(reason), 200)});
  const std::int64_t more = stopped_count_ - std::ssize(stopped_);
  return '\n' + table.toString() + (more > 0 ? fmt::format("and {} more\n", asCount(more)) : "");
}

std::string ClusterSummary::countsLine() const {
  Strings parts;
  for (const auto& [name, words] :
       {std::pair{"complete", "ran to the end"},
        {"running", "still running"},
        {"waiting", "still waiting"},
        {"held", "held"},
        {"failed", "failed or cut short"},
        {"brief", "too short to judge"},
        {"measured_by_htcondor", "without runslot, so with HTCondor's own figures"},
        {"of_earlier_releases", "from an earlier release of runslot"}}) {
    if (counts_.contains(name))
      parts.push_back(fmt::format("{} {}", asCount(counts_.at(name)), words));
  }
  return fmt::format("{}: {}.\n", counted(static_cast<double>(runs()), "run"),
                     fmt::join(parts, "; "));
}

std::string ClusterSummary::figuresTable() const {
  Table table({"", ">MEDIAN", ">95%", ">LARGEST", "OUTLIERS"});
  for (const auto& [name, label, format, of] : kClusterFigures) {
    if (!figures_.contains(name) || !figures_.at(name).quantile(0.5)) continue;
    const Distribution& values = figures_.at(name);
    Strings outliers;
    for (const auto& [job, value] : values.outliers())
      outliers.push_back(fmt::format("{} ({})", asText(job), format(value)));
    table.add({label, format(values.quantile(0.5)), format(values.quantile(0.95)),
               format(values.quantile(1)),
               outliers.empty() ? "-" : fmt::to_string(fmt::join(outliers, ", "))});
  }
  return table.rows() > 0 ? '\n' + table.toString() : "";
}

std::string ClusterSummary::causesTable() const {
  std::vector<std::pair<std::string, std::int64_t>> ranked(causes_.begin(), causes_.end());
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& one, const auto& other) { return one.second > other.second; });
  Table table({">RUNS", "CAUSE", ""});
  for (const auto& [name, count] : ranked)
    table.add({asCount(count), name, explanationOf(*fromName<Cause>(name))});
  return table.rows() > 0 ? '\n' + table.toString() : "";
}

std::string ClusterSummary::toString(std::string_view number, std::string_view source,
                                     const Screen& screen) const {
  const std::string heading =
      fmt::format("Cluster {}{}, from {}", number, owner_ ? " of " + *owner_ : "", source);
  std::string text = screen.painted(printable(heading), "1") + '\n' + countsLine() +
                     figuresTable() + causesTable() + stoppedTable();
  const Strings for_all = submitLines(advice());
  if (for_all.empty()) return text + fitAdvice(number);
  const bool is_guess = guessed_memory_ && guessed_memory_ >= advice().memory_bytes;
  text += fmt::format("\nIt was submitted with {}.\n{}\n  {}\n",
                      fmt::join(submitLines(request()), " and "),
                      screen.painted(is_guess ? "This request is a guess, since runs lacked memory:"
                                              : "This request is safe for all of these runs:",
                                     "1"),
                      fmt::join(for_all, "\n  "));
  if (const Strings less = submitLines(adviceOfComplete()); !less.empty() && less != for_all)
    text += fmt::format("Those that ran to the end would do with {}.\n", fmt::join(less, " and "));
  return text + fitAdvice(number);
}

}  // namespace runslot
