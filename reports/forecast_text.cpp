#include "reports/forecast.h"
#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

constexpr std::size_t kMostGroupsListed = 20;

Strings sideBySide(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Strings lossHeadings() { return {">RUNS", ">SLOWED", ">WORST", ">LOST\nCORE-H"}; }
Strings lossCells(const Json& impact) {
  const Figure worst = lookupAs<double>(impact, "worst_slowdown");
  return {asCount(impact["runs"]), asCount(impact["slowed_runs"]),
          worst ? fmt::format("{:.2f}x", *worst) : "-", asHours(impact["lost_core_hours"])};
}

Strings gainHeadings() { return {">HELD\nUP", ">RELIEVED", ">GAINED\nCORE-H"}; }
Strings gainCells(const Json& impact) {
  return {asCount(impact["held_up_runs"]), asCount(impact["relieved_runs"]),
          asHours(impact["gained_core_hours"])};
}

std::string placementsTable(const std::vector<Json>& rows) {
  Table table(sideBySide(sideBySide({"PLACEMENT"}, lossHeadings()),
                         sideBySide(gainHeadings(), {">FOR BACKFILL\nCORE-H"})));
  for (const Json& row : rows) {
    table.add(sideBySide(sideBySide({asText(row["placement"])}, lossCells(row)),
                         sideBySide(gainCells(row), {asHours(row["backfill_core_hours"])})));
  }
  return table.toString();
}

std::string rulesTable(const Json& rules) {
  Table table(sideBySide(sideBySide({"RULE", "GIVES"}, lossHeadings()), gainHeadings()));
  for (const Json& rule : rules) {
    const Strings names{
        rule["rule"].is_null() ? "no rule" : fmt::format("rules[{}]", dump(rule["rule"])),
        asText(rule["mode"] == Json(Mode::enforce) ? rule["placement"] : rule["mode"])};
    table.add(sideBySide(sideBySide(names, lossCells(rule)), gainCells(rule)));
  }
  return table.toString();
}

// The row's groups that have some of the runs that `runs_key` counts, by the most of `hours_key`.
std::string groupsTable(const std::string& title, const Json& row, const char* runs_key,
                        const char* hours_key, const Strings& headings,
                        Strings (*cells)(const Json&)) {
  std::vector<const Json*> groups;
  for (const Json& group : row["groups"]) {
    if (group[runs_key] > 0) groups.push_back(&group);
  }
  if (groups.empty()) return "";
  std::stable_sort(groups.begin(), groups.end(), [&](const Json* one, const Json* other) {
    return (*one)[hours_key] > (*other)[hours_key];
  });
  const std::string by = row["by"];
  std::string heading = by;
  for (char& letter : heading) letter = static_cast<char>(std::toupper(letter));
  Table table(sideBySide({heading}, headings));
  for (const Json* group : groups) {
    if (table.rows() == kMostGroupsListed) break;
    const Json& name = (*group)[by];
    table.add(sideBySide({name.is_null() ? "(none)" : shortened(asText(name), 24)}, cells(*group)));
  }
  std::string text = fmt::format("\n{}:\n{}", title, table.toString());
  if (table.rows() < groups.size())
    text += fmt::format("and {} more, which --json lists\n", groups.size() - table.rows());
  return text;
}

}  // namespace

std::string forecastText(const std::vector<Json>& rows) {
  const Json& first = rows.at(0);
  const bool is_config = first.contains("rules");
  std::string text = placementsTable(rows);
  if (is_config && first["rules"].size() > 1) text += "\n" + rulesTable(first["rules"]);
  for (const Json& row : rows) {
    text += groupsTable("Slowed under " + (is_config ? "this config" : asText(row["placement"])),
                        row, "slowed_runs", "lost_core_hours",
                        sideBySide(lossHeadings(), {"WORST JOB"}), [](const Json& group) {
                          return sideBySide(lossCells(group),
                                            {shortened(asText(group["worst_job"]), 16)});
                        });
  }
  // Pinned and elastic relieve the same runs, and shared relieves none.
  text += groupsTable(
      fmt::format("Held up by neighbours, and relieved under {}",
                  is_config ? "this config" : "pinned or elastic"),
      first, "held_up_runs", "gained_core_hours", sideBySide({">RUNS"}, gainHeadings()),
      [](const Json& group) { return sideBySide({asCount(group["runs"])}, gainCells(group)); });
  if (first["relieved_runs"] < first["held_up_runs"])
    text += "A run is relieved only if it would get whole CPUs of its own, and had none.\n";
  if (first["held_up_runs"] > 0)
    text += "No placement keeps logins and services off a job's CPUs; confine_cgroups does.\n";
  if (const auto gain = lookupAs<std::string>(first, "fit/summary")) text += "\n" + *gain + "\n";
  return text;
}

std::string recommendationText(const std::vector<Json>& rows) {
  const Json& recommendation = rows.at(0)["recommendation"];
  return fmt::format("\nRecommended, since {}:\n\n{}\n", asText(recommendation["reason"]),
                     recommendation["command"].get<std::string>());
}

}  // namespace runslot
