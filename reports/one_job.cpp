#include "reports/one_job.h"

#include "core/condor/schedds.h"
#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {

std::string labelOf(const Record& record, std::size_t columns) {
  std::string label = printable(record.job.id.value_or(displayName(record.id, record.job.name)));
  if (shortened(label, columns) == label) return label;
  const std::size_t half = (columns - 1) / 2;
  std::size_t end = label.size() - half;
  while ((label[end] & 0xc0) == 0x80) ++end;  // within a character
  return fmt::format("{:.{}}*{}", label, columns - 1 - half, label.substr(end));
}

void keepOneContainer(std::vector<ListedRecord>& records, const std::string& name) {
  // Ids come first, since anyone can give a job another's id for a name.
  using Fits = std::function<bool(const ListedRecord&)>;
  for (const Fits& exact :
       {Fits([&](const auto& record) { return record.id == name || record.job.id == name; }),
        Fits([&](const auto& record) { return record.job.name == name; })}) {
    if (std::none_of(records.begin(), records.end(), exact)) continue;
    std::erase_if(records, std::not_fn(exact));
    return;
  }
  const auto has_first_name = [&](const ListedRecord& record) {
    return record.job.name == records[0].job.name;
  };
  if (name.find('*') != std::string::npos &&
      std::all_of(records.begin(), records.end(), has_first_name))
    return;
  std::set<std::string> ids;
  for (const ListedRecord& record : records) {
    if (ids.size() < 5) ids.insert(record.id.substr(0, name.size() + 12));
  }
  if (ids.size() > 1)
    throw Error(fmt::format("{} could be {}", inQuotes(name), fmt::join(ids, " or ")),
                "give more of the id");
}

std::pair<std::optional<std::string>, std::string> splitGlobalId(const std::string& name) {
  const auto parts = split(name, '#');
  if (parts.size() != 3 || !isJobId(parts[1])) return {std::nullopt, name};
  return {std::string(parts[0]), std::string(parts[1])};
}

std::set<std::string> keepOneJob(std::vector<ListedRecord>& records) {
  const Record::Text latest = records.back().job.global_id;
  std::set<std::string> others;
  std::erase_if(records, [&](const ListedRecord& record) {
    const Record::Text& id = record.job.global_id;
    if (!id || !latest || id == latest) return false;
    others.insert(asText(id));
    return true;
  });
  return others;
}

}  // namespace runslot
