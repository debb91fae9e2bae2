#include "reports/fit/needs.h"

#include <limits>
#include <numbers>

#include "core/condor/job_ad.h"

namespace runslot {
namespace {

// A startd rounds each request up to a multiple of this (MODIFY_REQUEST_EXPR_REQUESTMEMORY).
constexpr double kMemoryStepMib = 128;
// A request changes only for this gain or more.
constexpr double kWorthChanging = 1.02;
// Two runs of one job differ by about this share, however alike a few of them look.
constexpr double kLeastSpread = 0.02;
constexpr double kBinsPerLogUnit = 100;

// The chance that Student's t with three degrees of freedom is above `z`. Its tail is heavy, as
// that of a few samples should be taken to be.
double tailAbove(double z) {
  const double x = z / std::numbers::sqrt3;
  return 0.5 - (std::atan(x) + x / (1 + x * x)) / std::numbers::pi;
}

Shape withMemory(Shape job, double memory_mib) {
  job.memory_mib = memory_mib;
  return job;
}

// The smaller requests that are worth comparing, the largest first and at most 3% apart.
std::vector<double> requestsBelow(const Shape& asked, const Machines& machines) {
  const double most_at_once = machines.atOnce(withMemory(asked, kMemoryStepMib));
  std::vector<double> requests;
  for (double steps = std::ceil(asked.memory_mib / kMemoryStepMib) - 1; steps >= 1;
       steps = std::min(steps - 1, std::ceil(steps * 0.97))) {
    requests.push_back(steps * kMemoryStepMib);
    if (machines.atOnce(withMemory(asked, requests.back())) == most_at_once) break;
  }
  return requests;
}

}  // namespace

std::optional<RunNeed> needOf(const Record& record) {
  const Record::Memory& memory = record.memory;
  const Figure seconds = record.activeSeconds();
  if (record.status != Status::finished || !(seconds > 0.0)) return std::nullopt;
  if (record.exit_code.value_or(0) != 0 || memory.oom_kills > 0U ||
      memory.need_unknown == NeedUnknown::stalled)
    return RunNeed{std::numeric_limits<double>::infinity(), *seconds};
  // The peak of a run without samples is the kernel's, or else HTCondor's own.
  const bool peak_is_sound = memory.need_unknown ? memory.need_unknown == NeedUnknown::unsampled
                                                 : seconds >= kShortestJudgedRun;
  Record::Count bytes = memory.needed_bytes;
  if (!bytes && peak_is_sound) {
    bytes = memory.peak_bytes;
  } else if (memory.need_unknown) {
    bytes = memory.requested_bytes;  // it ran well in that much
  }
  if (!(bytes > 0U)) return std::nullopt;
  return RunNeed{static_cast<double>(*bytes) / (1 << 20), *seconds};
}

void Needs::add(const RunNeed& run) {
  const bool failed = std::isinf(run.mib);
  if (!failed) ++succeeded_;
  const auto bin = [&] {
    return static_cast<int>(std::ceil(kBinsPerLogUnit * std::log(std::max(run.mib, 1.0))));
  };
  for (Bin* sum : {&all_, failed ? &failed_ : &bins_[bin()]})
    *sum = {sum->runs + 1, sum->seconds + run.seconds};
}

void Needs::addTrial(bool unexplained) {
  ++trials_;
  if (unexplained) ++unexplained_;
}

double Needs::quantileMib(double share) const {
  double below = 0;
  for (const auto& [place, bin] : bins_) {
    below += bin.runs;
    if (below >= share * static_cast<double>(succeeded_)) return std::exp(place / kBinsPerLogUnit);
  }
  return 0;
}

// Silverman's rule for a kernel density, on the logarithms of the needs. The quartiles keep a few
// outliers from blurring the usual need.
double Needs::bandwidth() const {
  const auto runs = static_cast<double>(succeeded_);
  double mean = 0;
  double squares = 0;
  for (const auto& [place, bin] : bins_) mean += bin.runs * place / runs;
  for (const auto& [place, bin] : bins_) squares += bin.runs * (place - mean) * (place - mean);
  const double deviation = std::sqrt(squares / std::max(runs - 1, 1.0)) / kBinsPerLogUnit;
  const double quartiles = std::log(quantileMib(0.75) / quantileMib(0.25)) / 1.34;
  return std::max(0.9 * std::min(deviation, quartiles) * std::pow(runs, -0.2), kLeastSpread);
}

std::vector<Needs::Share> Needs::retried(const std::vector<double>& requests_mib) const {
  const double width = bandwidth();
  const double unexplained = quotient(unexplained_, trials_).value_or(0);
  std::vector<Share> shares;
  for (const double request : requests_mib) {
    Bin above = failed_;
    const double log_request = std::log(request);
    for (const auto& [place, bin] : bins_) {
      const double chance = tailAbove((log_request - place / kBinsPerLogUnit) / width);
      above = {above.runs + chance * bin.runs, above.seconds + chance * bin.seconds};
    }
    shares.push_back({std::min(above.runs / all_.runs + unexplained, 1.0),
                      std::min(above.seconds / all_.seconds + unexplained, 1.0)});
  }
  return shares;
}

bool memoryLimits(const Shape& asked, const Machines& machines) {
  return machines.atOnce(withMemory(asked, kMemoryStepMib)) > machines.atOnce(asked);
}

// A run takes its time's share of the pool. One that must run again takes that of both requests.
Sizing bestSizing(const Needs& needs, const Shape& asked, double present_mib,
                  const Machines& machines, double stuck_seconds) {
  const double at_once = machines.atOnce(asked);
  Sizing best{asked.memory_mib};
  if (needs.succeeded() < kFewestRunsToFit || at_once == 0 || !memoryLimits(asked, machines))
    return best;
  std::vector<double> requests = requestsBelow(asked, machines);
  if (present_mib > 0 && present_mib < asked.memory_mib) requests.push_back(present_mib);
  const std::vector<Needs::Share> retried = needs.retried(requests);
  Sizing present = best;
  for (std::size_t each = 0; each < requests.size(); ++each) {
    const double stuck = retried[each].of_jobs * stuck_seconds / needs.meanSeconds();
    const double cost = (1 + stuck) * at_once / machines.atOnce(withMemory(asked, requests[each]));
    const Sizing sizing{requests[each], 1 / (cost + retried[each].of_time), retried[each].of_jobs};
    if (sizing.gain > best.gain) best = sizing;
    if (sizing.memory_mib == present_mib && sizing.gain > 1) present = sizing;
  }
  return best.gain >= kWorthChanging * present.gain ? best : present;
}

}  // namespace runslot
