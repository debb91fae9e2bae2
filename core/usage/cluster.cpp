#include "core/usage/cluster.h"

#include "core/usage/diagnosis.h"

namespace runslot {
namespace {

constexpr std::size_t kMostOutliers = 3;

void widen(Record::Advice& largest, const Record::Advice& other) {
  largest = {std::max(largest.cpus, other.cpus),
             std::max(largest.memory_bytes, other.memory_bytes)};
}

// Each run is counted under the first of these that holds.
const char* standingOf(const Json& json, const Record& record) {
  const Json& state = lookup(json, "job/state");
  if (state == "idle") return "waiting";
  if (record.status == Status::running) return "running";
  if (state == "held") return "held";
  if (lookup(json, "measured_by") == "htcondor") return "measured_by_htcondor";
  if (!lookup(json, "memory/needed_bytes").is_number() && !record.memory.need_unknown)
    return "of_earlier_releases";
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

void ClusterSummary::add(const Json& json) {
  const Record record = knownPartOf(json);
  const std::string standing = standingOf(json, record);
  if (record.job.owner) owner_ = record.job.owner;
  ++counts_[standing];
  widen(request_, {record.requestedCpus(), record.memory.requested_bytes});
  widen(advice_, adviceIn(record));
  if (standing == "complete") widen(advice_of_complete_, record.advice);
  if (record.status == Status::running) return;
  if (record.cause) ++causes_[std::string(nameOf(*record.cause))];
  const std::string job = record.job.id.value_or("");
  figures_["wall_seconds"].add(record.wall_seconds, job);
  figures_["cpu_average"].add(record.cpu.average, job);
  figures_["cpu_demand"].add(record.cpu.demand, job);
  figures_["memory_needed_bytes"].add(record.memory.needed_bytes, job);
  figures_["memory_peak_bytes"].add(record.memory.peak_bytes, job);
}

Json ClusterSummary::toJson() const {
  std::int64_t runs = 0;
  for (const auto& count : counts_) runs += count.second;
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
  return {{"owner", owner_},   {"runs", runs},
          {"counts", counts_}, {"figures", figures},
          {"causes", causes_}, {"request", request_},
          {"advice", advice_}, {"advice_of_complete", advice_of_complete_}};
}

}  // namespace runslot
