#include "reports/page.h"

#include <mustache.hpp>

#include "reports/advice.h"
#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {

// The build makes it from page.html.
extern const char* const kPageTemplate;

namespace {

namespace mustache = kainjow::mustache;

constexpr std::size_t kMostDayLabels = 7;
constexpr std::size_t kMostReceivers = 20;

// What the page says in the same way of CPUs, memory and GPUs.
struct Resource {
  const char* name;
  const char* unit;
  const char* held;  // what a job does to get it
  Figure (*held_hours)(const UsageTotals&);
  Figure (*used_hours)(const UsageTotals&);
  Figure UsageTotals::*wasted_hours;
  Figure (UsageTotals::*efficiency)() const;
  Overview::Spread Overview::*spread;
  Overview::Waste Overview::Batch::*waste;
};

constexpr std::array kResources{
    Resource{"CPU", "core-hours", "granted",
             [](const UsageTotals& of) { return quotient(of.measured_grant_seconds, 3600); },
             [](const UsageTotals& of) { return quotient(of.cpu_seconds_in_grants, 3600); },
             &UsageTotals::wasted_core_hours, &UsageTotals::efficiency, &Overview::cpu_spread,
             &Overview::Batch::cpu},
    Resource{"Memory", "GiB-hours", "requested",
             [](const UsageTotals& of) { return of.requested_gib_hours; },
             [](const UsageTotals& of) { return of.used_gib_hours; },
             &UsageTotals::wasted_gib_hours, &UsageTotals::memoryEfficiency,
             &Overview::memory_spread, &Overview::Batch::memory},
    Resource{
        "GPU", "GPU-hours", "held", [](const UsageTotals& of) { return of.measured_gpu_hours; },
        [](const UsageTotals& of) { return of.busy_gpu_hours; }, &UsageTotals::wasted_gpu_hours,
        &UsageTotals::gpuEfficiency, &Overview::gpu_spread, &Overview::Batch::gpu}};

// What the page says was delivered.
struct Measure {
  std::string unit;
  Figure (*of)(const UsageTotals&);
};

std::vector<Measure> measuresOf(const UsageTotals& all) {
  std::string score =
      all.mixes_scores ? "score" : shortened(printable(all.score_name.value_or("score")), 24);
  if (score.ends_with("PerCpu") && score != "PerCpu") score.resize(score.size() - 6);
  return {{score + "-hours", [](const UsageTotals& of) { return of.scoreHours(); }},
          {"GPU-hours", [](const UsageTotals& of) { return of.gpu_hours; }},
          {"kWh", [](const UsageTotals& of) { return of.kwh; }},
          {"CPU-hours", [](const UsageTotals& of) { return quotient(of.sums.cpu.seconds, 3600); }}};
}

mustache::data templateData(const Json& value) {
  if (value.is_null() || value.is_boolean()) return {value == true};
  if (value.is_primitive()) return {asText(value)};
  mustache::data data(value.is_array() ? mustache::data::type::list : mustache::data::type::object);
  for (const auto& item : value.items()) {
    if (value.is_array()) {
      data.push_back(templateData(item.value()));
    } else {
      data.set(item.key(), templateData(item.value()));
    }
  }
  return data;
}

// For a length in a chart.
double percentOf(const Figure& part, const Figure& whole) {
  return *rounded(100 * quotient(part, whole).value_or(0), 1e3);
}

// The least of 1, 2, 4, 6 and 8 times a power of ten that is not below the figure.
double roundTop(double highest) {
  if (highest <= 0) return 1;
  const double power = std::pow(10, std::floor(std::log10(highest)));
  for (const double factor : {1, 2, 4, 6, 8}) {
    if (factor * power >= highest) return factor * power;
  }
  return 10 * power;
}

std::string dateOf(std::int64_t day) { return rfc3339(day * 24h).substr(0, 10); }

// Every day from the first run's to the last run's, or the latest two years of them.
std::vector<std::int64_t> daysOf(const Overview& overview) {
  std::vector<std::int64_t> days;
  if (overview.days.empty()) return days;
  const std::int64_t last = overview.days.rbegin()->first;
  for (auto day = std::max(overview.days.begin()->first, last + 1 - Overview::kMostDays);
       day <= last; ++day)
    days.push_back(day);
  return days;
}

Json dayChart(const Overview& overview, const Resource& resource) {
  const std::vector<std::int64_t> dates = daysOf(overview);
  const auto totalsOn = [&](std::int64_t date) {
    return overview.days.contains(date) ? overview.days.at(date) : UsageTotals{};
  };
  Figure highest = 0;
  for (const std::int64_t date : dates)
    highest = std::max(
        {highest, resource.held_hours(totalsOn(date)), resource.used_hours(totalsOn(date))});
  const double top = roundTop(*highest);
  // A few days get no wider bars than a week does.
  const double step = 100.0 / static_cast<double>(std::max<std::size_t>(dates.size(), 7));
  const double margin = (100 - step * static_cast<double>(dates.size())) / 2;
  Json bars = Json::array();
  for (const std::int64_t date : dates) {
    const UsageTotals totals = totalsOn(date);
    const double middle = margin + step * (static_cast<double>(bars.size()) + 0.5);
    const double width = dates.size() > 100 ? step : 0.8 * step;
    const bool labelled = bars.size() % ((dates.size() + kMostDayLabels - 1) / kMostDayLabels) == 0;
    bars.push_back({{"date", dateOf(date)},
                    {"labelled", labelled},
                    {"middle", middle},
                    {"left", middle - width / 2},
                    {"width", width},
                    {"held_hours", asHours(resource.held_hours(totals))},
                    {"used_hours", asHours(resource.used_hours(totals))},
                    {"held_height", percentOf(resource.held_hours(totals), top)},
                    {"used_height", percentOf(resource.used_hours(totals), top)}});
  }
  const auto tick = [](double hours) { return hours >= 100 ? asCount(hours) : asText(hours); };
  return {{"top", tick(top)}, {"half", tick(top / 2)}, {"bars", bars}};
}

Json spreadChart(const Overview::Spread& spread) {
  const auto most = static_cast<double>(*std::max_element(spread.begin(), spread.end()));
  Json bins = Json::array();
  for (const std::int64_t runs : spread) {
    const std::size_t from = 9 * bins.size();
    const double height =
        0.88 * percentOf(static_cast<double>(runs), most);  // its count stands above it
    bins.push_back({{"from", from},
                    {"middle", static_cast<double>(from) + 4.5},
                    {"label", 10 * bins.size()},
                    {"over", bins.size() + 1 == spread.size()},
                    {"height", height},
                    {"top", 100 - height},
                    {"count", runs == 0       ? ""
                              : runs < 10'000 ? asCount(runs)
                                              : asCount(static_cast<double>(runs) / 1000) + "k"},
                    {"runs", asCount(runs)}});
  }
  return bins;
}

Json wasteRow(const std::string& name, std::int64_t runs, const Figure& wasted_hours,
              const Figure& efficiency, const Figure& largest) {
  return {{"name", shortened(printable(name), 40)},
          {"runs", asCount(runs)},
          {"wasted", asHours(wasted_hours)},
          {"efficiency", asPercent(efficiency)},
          {"length", percentOf(wasted_hours, largest)}};
}

Json wasteRow(const std::string& name, const UsageTotals& totals, const Resource& resource,
              const Figure& largest) {
  return wasteRow(name, totals.runs, totals.*resource.wasted_hours, (totals.*resource.efficiency)(),
                  largest);
}

Json wastingGroups(const Overview& overview, const Resource& resource) {
  std::vector<std::pair<std::optional<std::string>, UsageTotals>> groups(overview.groups.begin(),
                                                                         overview.groups.end());
  const auto waste = [&](const auto& group) { return group.second.*resource.wasted_hours; };
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const auto& one, const auto& other) { return waste(one) > waste(other); });
  Json rows = Json::array();
  for (const auto& group : groups) {
    if (waste(group) > 0.0 && rows.size() < Overview::kMostRanked)
      rows.push_back(
          wasteRow(group.first.value_or("(none)"), group.second, resource, waste(groups[0])));
  }
  return rows;
}

Json wastingBatches(const std::vector<Overview::Waster>& wasters) {
  Json rows = Json::array();
  for (const auto& [batch, group, waste] : wasters) {
    rows.push_back(wasteRow(group.value_or("(none)"), waste.runs, waste.wasted_hours,
                            quotient(waste.used, waste.held), wasters[0].waste.wasted_hours));
    rows.back()["batch"] = shortened(printable(batch.value_or("(none)")), 200);
  }
  return rows;
}

Json deliveryCells(const std::vector<Measure>& measures, const UsageTotals& totals,
                   const UsageTotals& before) {
  Json cells = Json::array();
  for (const Measure& measure : measures) {
    const Figure growth = quotient(measure.of(totals), measure.of(before));
    cells.push_back(
        {{"unit", measure.unit},
         {"now", asHours(measure.of(totals))},
         {"before", asHours(measure.of(before))},
         {"change",
          growth ? Json(fmt::format("{:+.0f}%", std::round(100 * (*growth - 1)) + 0.0)) : Json()}});
  }
  return cells;
}

Json delivery(const Overview& overview, GroupBy group) {
  const std::vector<Measure> measures = measuresOf(overview.all);
  GroupTotals receivers = overview.delivered;
  GroupTotals before = overview.period_before ? overview.delivered_before : GroupTotals{};
  for (const auto& receiver : before) receivers[receiver.first];
  std::vector<std::pair<std::optional<std::string>, UsageTotals>> ranked(receivers.begin(),
                                                                         receivers.end());
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& one, const auto& other) {
    return std::tie(one.second.sums.score.hours, one.second.sums.cpu.seconds) >
           std::tie(other.second.sums.score.hours, other.second.sums.cpu.seconds);
  });
  Json rows = Json::array();
  for (const auto& [name, totals] : ranked) {
    if (rows.size() == kMostReceivers) break;
    rows.push_back({{"name", shortened(printable(name.value_or("(none)")), 40)},
                    {"runs", asCount(totals.runs)},
                    {"unscored", asCount(totals.runs_without_score)},
                    {"cells", deliveryCells(measures, totals, before[name])}});
  }
  const auto& earlier = overview.period_before;
  const auto time = [](Nanos since_epoch) {
    return rfc3339(since_epoch).substr(0, 16).replace(10, 1, " ");
  };
  return {{"receiver", overview.delivery_by_accounting_group ? GroupBy::group : group},
          {"compared",
           earlier ? Json(fmt::format("from {} to {}", time(earlier->since), time(earlier->until)))
                   : Json()},
          {"totals",
           deliveryCells(measures, overview.all, earlier ? overview.all_before : UsageTotals{})},
          {"rows", rows},
          {"more", ranked.size() > rows.size() ? Json(ranked.size() - rows.size()) : Json()}};
}

Json fitSection(const Json& fit) {
  if (fit.is_null()) return fit;
  std::string summary = fit["summary"];
  std::erase(summary, '`');
  const Figure gain = lookupAs<double>(fit, "gain");
  return {{"gain", gain ? Json(fmt::format("{:.2f}x", *gain)) : Json()}, {"summary", summary}};
}

Json causeRows(const Overview& overview) {
  std::vector<std::pair<Cause, UsageTotals>> causes(overview.causes.begin(), overview.causes.end());
  std::stable_sort(causes.begin(), causes.end(), [](const auto& one, const auto& other) {
    return one.second.wasted_core_hours > other.second.wasted_core_hours;
  });
  Json rows = Json::array();
  for (const auto& [cause, totals] : causes) {
    rows.push_back(wasteRow(std::string(nameOf(cause)), totals, kResources[0], {}));
    rows.back()["explanation"] = explanationOf(cause);
  }
  return rows;
}

Json outOfMemoryRows(const Overview& overview) {
  Json rows = Json::array();
  for (const Summary& run : overview.out_of_memory) {
    rows.push_back(
        {{"job", run.record.job.id.value_or(run.record.job.batch.value_or(run.record.run))},
         {"name", shortened(printable(run.group.value_or("(none)")), 40)},
         {"requested", asBytes(run.record.memory.requested_bytes)}});
  }
  return rows;
}

Strings filterWords(const Query& query) {
  Strings words;
  for (const auto& [name, value] : {std::pair{"since", query.since},
                                    {"until", query.until},
                                    {"owner", query.owner},
                                    {"group", query.group},
                                    {"job", query.job},
                                    {"name", query.name},
                                    {"batch", query.batch},
                                    {"image", query.image},
                                    {"status", query.status},
                                    {"CPU verdict", query.verdict},
                                    {"memory verdict", query.memory_verdict},
                                    {"cause", query.cause}}) {
    if (value) words.push_back(fmt::format("{} {}", name, *value));
  }
  return words;
}

}  // namespace

std::string renderPage(const Overview& overview, const PageHeading& heading, const Json& fit) {
  const UsageTotals& all = overview.all;
  Json resources = Json::array();
  for (const Resource& resource : kResources) {
    if (resource.waste == &Overview::Batch::gpu && !all.gpu_hours) continue;
    resources.push_back({{"resource", resource.name},
                         {"unit", resource.unit},
                         {"held", resource.held},
                         {"known", resource.held_hours(all).has_value()},
                         {"held_hours", asHours(resource.held_hours(all))},
                         {"used_hours", asHours(resource.used_hours(all))},
                         {"wasted", asHours(all.*resource.wasted_hours)},
                         {"wastes", all.*resource.wasted_hours > 0.0},
                         {"efficiency", asPercent((all.*resource.efficiency)())},
                         {"days", dayChart(overview, resource)},
                         {"spread", spreadChart(overview.*resource.spread)},
                         {"groups", wastingGroups(overview, resource)},
                         {"batches", wastingBatches(overview.wasters(resource.waste))}});
  }
  Json period;
  if (!overview.days.empty()) {
    const std::string first = dateOf(overview.days.begin()->first);
    const std::string last = dateOf(overview.days.rbegin()->first);
    period = first == last ? "on " + first : fmt::format("from {} to {}", first, last);
  }
  const Json page{{"source", heading.source},
                  {"period", period},
                  {"filters", filterWords(heading.query)},
                  {"by", heading.group},
                  {"partial", !heading.gaps.empty()},
                  {"gaps", heading.gaps},
                  {"made", rfc3339(heading.made_since_epoch).substr(0, 10)},
                  {"version", RUNSLOT_VERSION},
                  {"runs", asCount(all.runs)},
                  {"one_run", all.runs == 1},
                  {"oom_kills", asCount(all.sums.memory.oom_kills)},
                  {"caveats", caveatsOf(all)},
                  {"delivery", delivery(overview, heading.group)},
                  {"fit", fitSection(fit)},
                  {"has_causes", !overview.causes.empty()},
                  {"causes", causeRows(overview)},
                  {"ran_out", !overview.out_of_memory.empty()},
                  {"out_of_memory", outOfMemoryRows(overview)},
                  {"resources", resources}};
  return mustache::mustache(kPageTemplate).render(templateData(page));
}

}  // namespace runslot
