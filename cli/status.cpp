#include "cli/commands.h"
#include "cli/live/strangers.h"
#include "cli/text/node_map.h"
#include "core/kernel/host.h"
#include "core/kinds/container/notes.h"
#include "core/repair/health.h"
#include "core/run/records.h"
#include "core/store/confined.h"
#include "core/store/machine.h"
#include "core/store/waiters.h"
#include "core/usage/node_time.h"
#include "reports/one_job.h"
#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

std::string stateOf(const Run& run) {
  if (run.phase == Phase::waiting) return "waiting";
  if (run.suspension.paused) return "paused";
  if (run.suspension.frozen) return "frozen";
  if (!run.start) return "created";
  if (!run.enforced()) return "observed";
  if (run.grant.isBackfill()) return "backfill";
  return run.grant.overflow ? "overflow" : run.grant.in_window ? "window" : "running";
}

// A job as `status` shows it. Only root can read its run.
struct RunningJob {
  Grant grant;
  std::optional<Run> run;
  Record record;  // empty without its run
  Figure cores;   // in use just now
};

std::vector<RunningJob> jobsOf(const StateDir& dir, const NodeState& state) {
  std::vector<RunningJob> jobs;
  for (const Grant& grant : state.grants) {
    RunningJob& each = jobs.emplace_back(
        RunningJob{grant, dir.mayReadRuns() ? dir.loadRun(grant.run) : std::nullopt});
    if (!each.run) continue;
    each.run->grant = grant;
    each.record = liveRecord(dir, *each.run);
  }
  return jobs;
}

// The indexes in `jobs` of the borrower's lenders.
std::vector<std::size_t> lendersOf(const RunningJob& borrower,
                                   const std::vector<RunningJob>& jobs) {
  std::vector<std::size_t> lenders;
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    const Grant& other = jobs[index].grant;
    if (!other.observed && other.own.intersects(borrower.grant.borrowed)) lenders.push_back(index);
  }
  return lenders;
}

// Each job's record, with the fields that only `status` has.
void printRecords(const std::vector<RunningJob>& jobs) {
  const Cgroup root = viewCgroups().root;
  for (const RunningJob& each : jobs) {
    if (!each.run) continue;
    Strings lenders;
    for (const std::size_t lender : lendersOf(each, jobs))
      lenders.push_back(jobs[lender].grant.run);
    Json row = each.record;
    row.update({{"state", stateOf(*each.run)},
                {"owns", each.grant.own},
                {"borrows", each.grant.cpus - each.grant.own},
                {"lenders", lenders}});
    if (!each.run->envelope.cgroup.tree) row["cgroup"] = each.run->envelope.leaf().nameIn(root);
    printJson(row);
  }
}

// Takes two readings a moment apart. Sets each job's `cores`, and gives the node's use in cores
// too.
NodeTime measureUse(std::vector<RunningJob>& jobs, const CpuSet& cpus) {
  const auto reading = [](const RunningJob& each) {
    return std::pair{uptime(), each.run ? readCpuTotal(each.run->envelope.cgroup) : std::nullopt};
  };
  std::vector<std::pair<Nanos, std::optional<Nanos>>> before;
  std::transform(jobs.begin(), jobs.end(), std::back_inserter(before), reading);
  const Nanos began = uptime();
  const BusyTimes busy_before = readBusyTimes(cpus);
  std::this_thread::sleep_for(200ms);
  const double seconds = toSeconds(uptime() - began);
  const BusyTimes busy = readBusyTimes(cpus);
  std::vector<JobTime> times;
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    RunningJob& each = jobs[index];
    const auto& [then, cpu_then] = before[index];
    const auto [time, cpu] = reading(each);
    if (!cpu || !cpu_then) continue;
    each.cores = toSeconds(*cpu - *cpu_then) / toSeconds(time - then);
    times.push_back(timeOf(each.grant, seconds, *each.cores * seconds));
  }
  return divideNodeTime(seconds, busy_before, busy, times).over(seconds);
}

std::string describeNodeTime(const NodeTime& cores) {
  return fmt::format(
      "CPUs now: {:.1f} used by owners, {:.1f} borrowed, {:.1f} backfill, {:.1f} strangers,\n"
      "          {:.1f} owned but idle, {:.1f} unowned",
      cores.owners, cores.borrowed, cores.backfill, cores.strangers, cores.owned_idle,
      cores.unowned);
}

std::string gpuCell(const Record& record) {
  const auto is_idle = [](const Record::GpuUse& gpu) { return gpu.verdict == GpuVerdict::idle; };
  if (!record.gpus.empty() && std::all_of(record.gpus.begin(), record.gpus.end(), is_idle))
    return "idle";
  Figure busy;
  for (const Record::GpuUse& gpu : record.gpus) {
    if (!gpu.recent_busy) return asPercent(Figure());
    addTo(busy, gpu.recent_busy);
  }
  return asPercent(quotient(busy, record.gpus.size()));
}

std::string jobTable(const std::vector<RunningJob>& jobs, const Screen& screen) {
  const bool wide = screen.columns >= 100;
  Table table({"", "JOB", "OWNER", "STATE", ">CPUS", "OWNS", "BORROWS", ">NOW", ">AVG", ">MEM",
               ">GPU", ">TIME"});
  for (const RunningJob& each : jobs) {
    const Grant& grant = each.grant;
    const Record& record = each.record;
    const std::string name = each.run ? labelOf(record, wide ? 32 : 18) : "";
    const CpuSet borrowed = grant.cpus - grant.own;
    const bool listable = borrowed.toString().size() <= (wide ? 15 : 8);
    table.add(
        {grant.own.empty() ? "+" : std::string(1, markOf(table.rows())), name,
         shortened(asText(record.job.owner), wide ? 12 : 8), each.run ? stateOf(*each.run) : "-",
         grant.granted_milli > 0
             ? fmt::format("{:g}", static_cast<double>(grant.granted_milli) / 1000)
             : "",
         shortened(grant.own.toString(), 15),
         listable ? borrowed.toString() : counted(borrowed.size(), "CPU"), asCores(each.cores),
         wide ? asCores(record.cpu.average) : "", asBytes(record.memory.peak_bytes),
         gpuCell(record), wide ? asDuration(record.wall_seconds) : ""});
  }
  return table.toString();
}

// Names the jobs by their letters in the map.
void printLoans(const std::vector<RunningJob>& jobs) {
  for (std::size_t borrower = 0; borrower < jobs.size(); ++borrower) {
    const CpuSet& borrowed = jobs[borrower].grant.borrowed;
    std::vector<char> lenders;
    for (const std::size_t lender : lendersOf(jobs[borrower], jobs))
      lenders.push_back(markOf(lender));
    if (!lenders.empty())
      printLine(fmt::format("{} borrows the idle time of {}, on {}", markOf(borrower),
                            fmt::join(lenders, ", "), borrowed));
  }
}

void printUse(std::vector<RunningJob> jobs, const StateDir& dir, const CpuSet& cpus, bool with_jobs,
              const Screen& screen) {
  std::vector<Run> runs;
  for (const RunningJob& each : jobs) {
    if (with_jobs && each.run && !each.run->envelope.controllers) runs.push_back(*each.run);
  }
  const StrangerMeter meter(std::move(runs));
  // Without the jobs' runs, their CPU time cannot be told from that of strangers.
  if (dir.mayReadRuns()) printLine('\n' + describeNodeTime(measureUse(jobs, cpus)));
  if (!with_jobs || jobs.empty()) return;
  print('\n' + jobTable(jobs, screen));
  printLoans(jobs);
  if (const auto strangers = meter.findings())
    printLine(
        screen.painted(fmt::format("\nProcesses outside any job are using {}", *strangers), "33"));
}

// Nothing for a user who may not see them.
std::optional<std::size_t> waitersOn(const Health& health) {
  const StateDir dir(health.config.state_dir);
  return dir.mayReadRuns() ? std::optional(countWaiters(dir)) : std::nullopt;
}

Json nodeSummary(const Health& health, const NodeState& state, const Site& site) {
  Json windows = Json::array();
  for (const Window& window : health.windows) {
    windows.push_back(
        {{"window", window.id},
         {"user", window.user},
         {"command", window.command},
         {"mode", window.quieting},
         {"queued", rfc3339(window.queued.since_epoch)},
         {"started", window.opened ? Json(rfc3339(window.opened->since_epoch)) : Json()}});
  }
  Json gpus = Json::array();
  for (const Gpu& gpu : site.gpus) {
    Strings runs;
    for (const Grant& grant : state.grants) {
      if (hasGpu(grant, gpu)) runs.push_back(grant.run);
    }
    gpus.push_back({{"name", gpu.name},
                    {"address", gpu.address},
                    {"numa_node", gpu.numa_node},
                    {"runs", runs}});
  }
  Json confined = Json::array();
  for (const Confined& entry : loadConfined(StateDir(health.config.state_dir))) {
    confined.push_back({{"cgroup", entry.name},
                        {"cpus", entry.cpus.empty() ? Json() : Json(entry.cpus)},
                        {"problem", entry.refusal ? entry.refusal : entry.failure}});
  }
  return {{"host", hostName()},
          {"mode", health.config.policy.mode},
          {"placement", health.config.policy.placement},
          {"cpus", site.topology.cpus},
          {"reserved", site.reserved},
          {"isolated", site.isolated},
          {"free", freeCpus(state, site)},
          {"containers", state.grants.size()},
          {"waiters", waitersOn(health)},
          {"closed", health.closure()},
          {"fault", health.fault},
          {"plain_fault", health.plain_fault},
          {"gpus", gpus},
          {"confined", confined},
          {"windows", windows},
          {"scores", health.scores}};
}

void printNode(const Health& health, const NodeState& state, const Site& site,
               const Screen& screen) {
  printLine(fmt::format("{}: {} of {} free, {}; mode {}, placement {}", hostName(),
                        freeCpus(state, site).size(), counted(site.grantable().size(), "CPU"),
                        counted(static_cast<double>(state.grants.size()), "job"),
                        nameOf(health.config.policy.mode), nameOf(health.config.policy.placement)));
  if (const std::size_t waiters = waitersOn(health).value_or(0); waiters > 0)
    printLine(
        fmt::format("Waiting for CPUs: {}", counted(static_cast<double>(waiters), "command")));
  CpuSet on_paper;
  for (const Grant& grant : state.grants) {
    if (grant.observed) on_paper |= grant.own;
  }
  if (!on_paper.empty()) {
    printLine(fmt::format("Observing: the map shows {} that jobs would own. They are still free.",
                          counted(on_paper.size(), "CPU")));
  }
  if (health.fault)
    printLine(screen.painted(fmt::format("Faulty: {}", printable(*health.fault)), "31"));
  if (health.plain_fault && health.plain_fault != health.fault)
    printLine(screen.painted(
        fmt::format("Faulty for plain jobs: {}", printable(*health.plain_fault)), "31"));
  if (const auto closure = health.closure())
    printLine(screen.painted(fmt::format("Closed to new jobs: {}", *closure), "33"));
  for (const Window& window : health.windows) {
    const char* stage = window.opened                      ? "running"
                        : &window == health.windows.data() ? "emptying the node"
                                                           : "queued";
    printLine(shortened(printable(fmt::format(
                            "Window of {}, {}, {} left at most: {}", window.user, stage,
                            asDuration(toSeconds(window.deadline - uptime())),
                            window.run ? "a job" : fmt::to_string(fmt::join(window.command, " ")))),
                        screen.columns));
  }
  for (const auto& [name, score] : health.scores)
    printLine(fmt::format("Score {} = {}, from {}{}", name, asText(score.value),
                          asLocalTime(score.published),
                          score.noisy ? ", in a window that was not quiet" : ""));
  for (const Confined& entry : loadConfined(StateDir(health.config.state_dir))) {
    if (const auto problem = entry.refusal ? entry.refusal : entry.failure) {
      printLine(screen.painted(printable(fmt::format("Not confined: {}", *problem)), "33"));
    } else if (!entry.cpus.empty()) {
      printLine(fmt::format("Confined: {}, to CPUs {}", printable(entry.name), entry.cpus));
    }
  }
  print('\n' + drawNode(state, site, screen));
}

void printExempt(const Config& config) {
  const Strings names = exemptContainers(config.state_dir);
  if (!names.empty()) printLine("\nExempt, with no grant or record: " + someOf(names));
}

}  // namespace

int listDependents(const Common& common) {
  Strings names;
  std::set<std::string> runs;
  // A running plain job no longer needs our programs.
  for (const Run& run : StateDir(openNode(common.source).state_dir).loadRuns()) {
    if (run.kind == Kind::plain || run.ended()) continue;
    names.push_back(inQuotes(displayName(run.id, run.job.name)));
    runs.insert(run.key);
  }
  sweepNotes();
  for (const Note& note : allNotes()) {
    if (!runs.contains(note.run)) names.push_back(note.toString());
  }
  if (!names.empty()) printLine(someOf(names));
  return 0;
}

int status(const Common& common, bool node_only) {
  const Config config = openNode(common.source);
  const StateDir dir(config.state_dir);
  const Machine machine = loadMachine(dir, Caching::read_only);
  const Site site = machine.site(config.reserved_cpus);
  const NodeState state = dir.loadNode().value_or(place({}, site, uptime()));
  std::vector<RunningJob> jobs = jobsOf(dir, state);
  if (!common.json) {
    printNode(checkHealth(common.source), state, site, common.screen);
    printUse(std::move(jobs), dir, site.topology.cpus, !node_only, common.screen);
    if (!node_only && isRealRoot()) printExempt(config);
  } else if (node_only) {
    const Json cores = dir.mayReadRuns() ? Json(measureUse(jobs, site.topology.cpus)) : Json();
    Json summary = nodeSummary(checkHealth(common.source), state, site);
    summary["cpu_use"] = cores;
    printJson(summary);
  } else {
    if (!jobs.empty() && !dir.mayReadRuns())
      throw Error("only root may see the jobs' records", "run as root, or add --node");
    printRecords(jobs);
  }
  return 0;
}

}  // namespace runslot
