#include <set>

#include "cli/commands.h"
#include "cli/live/node_clock.h"
#include "cli/text/exposition.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/ledger/repair.h"
#include "core/repair/health.h"
#include "core/store/node_cpus.h"
#include "core/store/spool.h"
#include "core/store/state_format.h"
#include "core/usage/record.h"

namespace runslot {
namespace {

void addCounters(Exposition& out, std::map<std::string, double> sums) {
  out.family("runs_total", "Runs that have ended.");
  for (const Status status : {Status::finished, Status::failed, Status::lost})
    out.sample("status", nameOf(status), sums[fmt::format("runs:{}", nameOf(status))]);
  out.family("refused_creates_total", "Jobs that runslot turned away.");
  for (const char* reason :
       {"ask", "cpuset", "duplicate", "error", "escaped", "full", "perf", "window"}) {
    out.sample("reason", reason, sums[fmt::format("refused:{}", reason)]);
  }
  for (const auto& [name, help] :
       {std::pair{"cpu_seconds", "CPU time that ended runs used."},
        {"granted_cpu_seconds", "CPUs granted to ended runs, times their active time."},
        {"granted_runs_cpu_seconds", "CPU time of the ended runs that had a grant."},
        {"wall_seconds", "Wall time of ended runs."},
        {"suspended_seconds", "Time that ended runs were paused or frozen."},
        {"throttled_seconds", "Time that a quota held ended runs back."},
        {"oom_kills", "Processes of ended runs that were killed for lack of memory."},
        {"delivered_score_seconds", "The score of ended runs' CPUs, times their active time."},
        {"runs_without_score", "Ended runs that started while the node had no score."},
        {"gpu_seconds", "GPUs of ended runs, times their active time."},
        {"unmeasured_gpu_seconds", "GPU time of ended runs for which the busy time is unknown."},
        {"gpu_busy_seconds", "Time in which GPUs worked for ended runs."},
        {"joules", "An estimate of the energy of ended runs."},
        {"overflows", "Ended runs that had to share CPUs because the node was full."},
        {"windows", "Benchmark windows that have ended."},
        {"window_seconds", "Time that benchmark windows had the node."}}) {
    out.single(fmt::format("{}_total", name), help, sums[name]);
  }
}

void addGauges(Exposition& out, const Health& health, const std::vector<Grant>& grants) {
  const StateDir dir(health.config.state_dir);
  const auto count = [&](auto which) {
    return static_cast<double>(std::count_if(grants.begin(), grants.end(), which));
  };
  out.family("build_info", "The installed release.");
  out.sample("version", RUNSLOT_VERSION, 1);
  out.family("containers", "Jobs that hold a grant now.");
  for (const std::string_view name : namesOf(Placement{})) {
    out.sample("placement", name,
               count([&](const Grant& grant) { return nameOf(grant.placed()) == name; }));
  }
  out.single("overflow_containers", "Jobs that wait for CPUs of their own.",
             count([](const Grant& grant) { return grant.overflow; }));
  out.family("cpus", "Grantable CPUs.");
  out.sample("state", "free", health.free.size());
  out.sample("state", "owned", health.grantable.size() - health.free.size());
  out.single("records_waiting", "Records that the ledger has not taken yet.",
             static_cast<double>(listFolder(dir.spool()).size()));
  out.single("node_open", "1 unless a window or a missing score holds jobs back.",
             health.closure() ? 0 : 1);
  out.single("node_healthy", "1 unless creating a container would fail.", health.fault ? 0 : 1);
  out.single("node_healthy_for_plain_jobs", "1 unless a plain job could not get its grant.",
             health.plain_fault ? 0 : 1);
  out.family("mode", "1 for the mode that is in force, where no rule says otherwise.");
  for (const std::string_view name : namesOf(Mode{}))
    out.sample("mode", name, nameOf(health.config.policy.mode) == name ? 1 : 0);
  out.family("score", "A benchmark's published result.");
  for (const auto& [name, score] : health.scores) {
    if (score.value.is_number()) out.sample("name", name, score.value);
    if (score.value.is_boolean()) out.sample("name", name, score.value == true ? 1 : 0);
  }
  out.single("metrics_time_seconds", "When these metrics were read, in seconds since 1970.",
             std::floor(toSeconds(now().since_epoch)));
}

void addLiveJobs(Exposition& out, const Strings& labels, const std::map<Strings, LiveSums>& sums) {
  using Field = Figure LiveSums::*;
  for (const auto& [name, field, help] :
       {std::tuple<const char*, Field, const char*>{"jobs", &LiveSums::jobs,
                                                    "Jobs that have started and not ended."},
        {"granted_cpus", &LiveSums::granted_cpus, "CPUs granted to running jobs."},
        {"used_cpus", &LiveSums::used_cpus,
         "CPUs that running jobs used, on average since the last reading."},
        {"jobs_waiting_for_cpu", &LiveSums::jobs_waiting_for_cpu,
         "Running jobs that waited for a CPU, on average since the last reading."},
        {"cpu_seconds", &LiveSums::cpu_seconds, "CPU time that running jobs have used so far."},
        {"memory_bytes", &LiveSums::memory_bytes, "Memory of running jobs, without page cache."},
        {"requested_memory_bytes", &LiveSums::requested_memory_bytes,
         "Memory that running jobs asked for."},
        {"score", &LiveSums::score, "The score of running jobs' CPUs."},
        {"gpus", &LiveSums::gpus, "GPUs of running jobs, each counted once."},
        {"unmeasured_gpus", &LiveSums::unmeasured_gpus,
         "GPUs of running jobs whose busy time is unknown."},
        {"busy_gpus", &LiveSums::busy_gpus,
         "Busy GPUs of running jobs, on average since each job's start."},
        {"gpu_idle_seconds", &LiveSums::gpu_idle_seconds,
         "The longest time for which a running job's GPU has now been idle."}}) {
    out.family(fmt::format("running_{}", name), help);
    for (const auto& [values, sum] : sums) {
      if (sum.*field) out.sample(labels, values, *rounded(sum.*field, 1e6));
    }
  }
}

// What one reading leaves for the next. It lies beside the ledger, and so outlasts a reboot.
struct LastReading {
  std::string ledger;  // its identity
  double used_cpu_seconds = 0;
  JobMeters jobs;
  NodeClock node;
  std::int64_t checked_seq = 0;  // each reading looks for damage in the next runs
};
RUNSLOT_JSON_DEFINE(LastReading, ledger, used_cpu_seconds, jobs, node, checked_seq);

void addUsage(Exposition& out, const Config& config, const std::vector<Grant>& grants) {
  const Path file = config.ledger.file.parent_path() / "metrics.json";
  // Only root can read the runs. Other users get no such series, since zeros would look like a
  // drop.
  const bool root = ::geteuid() == 0;
  LastReading reading =
      root ? readStored<LastReading>(file).value_or(LastReading{}) : LastReading{};
  const JobMeters before = std::exchange(reading.jobs, {});
  const auto jobs = root ? readLiveJobs(StateDir(config.state_dir), grants, before, reading.jobs)
                         : std::vector<LiveJob>{};
  std::map<std::string, double> cpu_seconds;
  for (const LiveJob& job : jobs) cpu_seconds[job.key] = job.reading.cpu_seconds;
  const std::set<std::string> unique(config.metrics_labels.begin(), config.metrics_labels.end());
  const Strings labels(unique.begin(), unique.end());
  if (root) addLiveJobs(out, labels, sumLiveJobs(jobs, labels));

  const auto add_from_ledger = [&] {
    History ledger = openHistory(StateDir(config.state_dir), config.ledger);
    addCounters(out, ledger.lifetimeSums());
    // After a crash, a job's record can have less CPU time than we last saw. Prometheus would take
    // any drop for a counter reset.
    const double floor = reading.ledger == ledger.identity() ? reading.used_cpu_seconds : 0;
    reading.ledger = ledger.identity();
    reading.used_cpu_seconds = std::max(*rounded(ledger.usedCpuSeconds(cpu_seconds), 1e6), floor);
    if (root) {
      out.single("used_cpu_seconds_total", "CPU time of running and ended jobs.",
                 reading.used_cpu_seconds);
      reading.node.advance(loadNodeCpus(StateDir(config.state_dir)).cpus(), before, jobs, grants,
                           ledger);
      out.family("node_cpu_seconds_total", "The time of all CPUs, by where it went.");
      const Json parts = reading.node.total;
      for (const auto& part : parts.items())
        out.sample("use", part.key(), *rounded(part.value().get<double>(), 1e3));
      if (reading.node.joules)
        out.single("node_joules_total", "What the node's power meter has counted.",
                   std::round(*reading.node.joules));
    }
    reading.checked_seq = checkRunsAfter(config.ledger.file, reading.checked_seq);
  };
  bool readable = true;
  try {
    readOrRepair(StateDir(config.state_dir), config.ledger, add_from_ledger);
  } catch (const Error& error) {
    tell(error.what());
    readable = false;
  }
  out.single("ledger_readable", "1 if the ledger could be read.", readable ? 1 : 0);
  if (!root) return;
  out.single("corrupt_ledgers", "Corrupt ledgers that were set aside, and not yet removed.",
             static_cast<double>(ledgersSetAside(config.ledger.file).size()));
  attempt("keep a reading of the metrics", [&] {
    makeFolder(file.parent_path(), 0755);
    replaceFile(file, dump(reading), {0600, Keep::unsynced});
  });
}

}  // namespace

int metrics(const Common& common, const std::optional<std::string>& output) {
  const Config config = openNode(common.source, Repair::if_seen);
  const StateDir dir(config.state_dir);
  std::optional<Lock> turn;
  if (output || (::geteuid() == 0 && present(dir.root()))) {
    if (!hasOtherFormat(dir.root())) dir.prepare();
    turn.emplace(dir.lockName("metrics", 10s));
  }
  Exposition out;
  const std::vector<Grant> grants = dir.loadNode().value_or(NodeState{}).grants;
  addGauges(out, checkHealth(common.source), grants);
  addUsage(out, config, grants);
  if (output) {
    replaceFile(*output, out.text(), {0644, Keep::unsynced});
  } else {
    print(out.text());
  }
  return 0;
}

}  // namespace runslot
