#include "core/usage/node_time.h"

#include "core/usage/figure.h"

namespace runslot {
namespace {

constexpr std::array kPartsOfNodeTime{&NodeTime::owners,     &NodeTime::borrowed,
                                      &NodeTime::backfill,   &NodeTime::strangers,
                                      &NodeTime::owned_idle, &NodeTime::unowned};

}  // namespace

RUNSLOT_JSON_DEFINE(NodeTime, owners, borrowed, backfill, strangers, owned_idle, unowned);

NodeTime& NodeTime::operator+=(const NodeTime& more) {
  for (const auto part : kPartsOfNodeTime) this->*part += more.*part;
  return *this;
}

NodeTime NodeTime::over(double seconds) const {
  NodeTime cores;
  for (const auto part : kPartsOfNodeTime) cores.*part = *rounded(this->*part / seconds, 1e3);
  return cores;
}

JobTime timeOf(const Grant& grant, double seconds, double cpu_seconds) {
  return {seconds, cpu_seconds, static_cast<double>(grant.own.size()), grant.isBackfill(),
          grant.observed ? CpuSet{} : grant.own};
}

NodeTime divideNodeTime(double seconds, const BusyTimes& before, const BusyTimes& after,
                        const std::vector<JobTime>& jobs) {
  NodeTime time;
  CpuSet kept;
  double unused_elsewhere = 0;  // by jobs that came or went, or own CPUs only on paper
  for (const JobTime& job : jobs) {
    const double owned = job.owned_cpus * job.seconds;
    const double within = std::min(job.cpu_seconds, owned);
    time.owners += within;
    (job.backfill ? time.backfill : time.borrowed) += job.cpu_seconds - within;
    kept |= job.kept;
    if (job.kept.empty()) unused_elsewhere += owned - within;
  }

  double all = 0;
  double idle_on_kept = 0;
  double idle_elsewhere = 0;
  for (const auto& [cpu, busy] : after) {
    if (!before.contains(cpu)) continue;  // it has come online
    all += seconds;
    (kept.contains(cpu) ? idle_on_kept : idle_elsewhere) +=
        std::clamp(seconds - toSeconds(busy - before.at(cpu)), 0.0, seconds);
  }
  // The jobs' clocks are exact, and the kernel gives idle time in hundredths of a second.
  const double not_jobs = std::max(all - time.owners - time.borrowed - time.backfill, 0.0);
  const double idle = std::min(idle_on_kept + idle_elsewhere, not_jobs);
  time.strangers = not_jobs - idle;
  time.owned_idle = idle * quotient(idle_on_kept + std::min(unused_elsewhere, idle_elsewhere),
                                    idle_on_kept + idle_elsewhere)
                               .value_or(0);
  time.unowned = idle - time.owned_idle;
  return time;
}

}  // namespace runslot
