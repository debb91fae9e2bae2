#include "core/run/foreign_time.h"

#include "core/base/log.h"

namespace runslot {
namespace {

std::optional<ForeignClock> clockMovedTo(const Run& run, const CpuSet& cpus) {
  const ForeignClock& clock = *run.foreign;
  const BusyTimes busy = readBusyTimes();
  const auto reading = [&](const CpuSet& of) {
    return of.empty() ? Nanos{} : readForeignTime(run, of, busy);
  };
  const auto end = reading(clock.cpus);
  const auto mark = reading(cpus);
  if (!end || !mark) return std::nullopt;
  // The readings are in hundredths of a second, and so can fall a little.
  const Nanos taken = std::max(*end - clock.mark, Nanos{});
  return ForeignClock{cpus, *mark, clock.earlier.value_or(Nanos{}) + taken};
}

void moveForeignClock(Run& run, const CpuSet& cpus) {
  if (!run.foreign || run.foreign->cpus == cpus) return;
  if (!attempt("read the CPUs' busy time", [&] { run.foreign = clockMovedTo(run, cpus); }))
    run.foreign.reset();
}

}  // namespace

std::optional<Nanos> readForeignTime(const Run& run, const CpuSet& cpus, const BusyTimes& busy) {
  const Cgroup& cgroup = run.envelope.cgroup;
  // cgroup v2 does not say where a job has run, so its own CPUs must be all that it can run on.
  if (cgroup.v2 && run.grant.wanted != Placement::pinned) return std::nullopt;
  const auto own = cgroup.v2 ? readCpuTotal(cgroup) : readCpuTotalOn(cgroup, cpus);
  if (!own) return std::nullopt;
  Nanos time = -*own;
  for (const int cpu : cpus.toVector()) {
    if (!busy.contains(cpu)) return std::nullopt;  // it has gone offline
    time += busy.at(cpu);
  }
  return time;
}

void keepForeignClock(Run& run) {
  const bool runs = run.start && run.phase < Phase::exited && !run.suspension.inForce();
  moveForeignClock(run, runs ? run.grant.own : CpuSet{});
}

void stopForeignClock(Run& run) { moveForeignClock(run, {}); }

}  // namespace runslot
