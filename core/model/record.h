#pragma once

#include <map>

#include "core/kernel/mapped_files.h"
#include "core/kernel/power_meter.h"
#include "core/model/policy.h"
#include "core/model/request.h"

namespace runslot {

enum class Status { running, finished, failed, lost };
constexpr auto namesOf(Status /*tag*/) { return nameList("running", "finished", "failed", "lost"); }

enum class Verdict { fits, wasteful, starved };
constexpr auto namesOf(Verdict /*tag*/) { return nameList("fits", "wasteful", "starved"); }

enum class MemoryVerdict { fits, wasteful, tight, oom };
constexpr auto namesOf(MemoryVerdict /*tag*/) {
  return nameList("fits", "wasteful", "tight", "oom");
}

// Why a job's need for memory is not known.
enum class NeedUnknown { unsampled, cache, stalled, killed, heap };
constexpr auto namesOf(NeedUnknown /*tag*/) {
  return nameList("unsampled", "cache", "stalled", "killed", "heap");
}

// Why a job was slow, or left its grant unused.
enum class Cause {
  none,
  serial,
  threads,
  affinity,
  io,
  memory,
  throttled,
  strangers,
  suspended,
  idle,
  gpu,
  feeding
};
constexpr auto namesOf(Cause /*tag*/) {
  return nameList("none", "serial", "threads", "affinity", "io", "memory", "throttled", "strangers",
                  "suspended", "idle", "gpu", "feeding");
}

enum class HeldBy { cgroup, affinity };
constexpr auto namesOf(HeldBy /*tag*/) { return nameList("cgroup", "affinity"); }

enum class GpuVerdict { fits, wasteful, idle };
constexpr auto namesOf(GpuVerdict /*tag*/) { return nameList("fits", "wasteful", "idle"); }

// What one run got and used. docs/record.md defines each field. What could not be measured is
// absent. Each member has a line in the table in fields.cpp.
struct Record {
  using Figure = std::optional<double>;
  using Count = std::optional<std::uint64_t>;
  using Text = std::optional<std::string>;

  struct Names {
    Text scheduler, id, owner, slot;
    std::optional<bool> delivered;
    Text global_id, group;
    bool self_test = false;
    Text name, image, batch;
  };
  struct Device {
    std::string name, address;
    std::optional<int> numa_node;
    std::optional<bool> near;
  };
  struct Granted {
    Mode mode{};
    Figure cpus;
    int weight = 0;
    Count shares;
    Placement placement{};
    CpuSet cpuset;
    bool capped = false;
    std::optional<PerfMode> perf;
    Text fallback;
    bool promoted = false;
    Figure shared_seconds;
    std::vector<Device> devices;
    Text devices_note;
    Figure requested_cpus;
    HeldBy held_by{};
  };
  struct Cpu {
    Figure seconds, user_seconds, system_seconds, setup_seconds, average, peak, efficiency,
        throttled_seconds, waiting_seconds, instructions_per_cycle, foreign_seconds,
        foreign_delay_seconds, demand, borrowed_seconds;
  };
  struct Memory {
    Count peak_bytes, peak_anon_bytes, limit_bytes, oom_kills, requested_bytes;
    Figure efficiency;
    std::optional<MemoryVerdict> verdict;
    Count needed_bytes, peak_swap_bytes;
    std::optional<NeedUnknown> need_unknown;
    Figure waiting_seconds;
    std::optional<HeapRuntime> sized_by;
  };
  struct Io {
    Count read_bytes, write_bytes;
    Figure waiting_seconds;
  };
  struct Advice {
    Figure cpus;
    Count memory_bytes;
  };
  struct Worth {
    Text name;
    Figure per_cpu, hours;
  };
  struct GpuUse {
    std::string name;
    Figure busy_seconds, idle_seconds;
    Count peak_memory_bytes;
    Figure joules;
    std::optional<GpuVerdict> verdict;
    Figure recent_busy;
  };
  struct Energy {
    Figure joules;
    std::optional<MeterKind> source;
  };
  struct Counter {
    Count count;
    double coverage;
  };
  struct Steps {
    double step_seconds;
    std::vector<double> cores;
  };
  using Counters = std::map<std::string, std::optional<Counter>>;

  int schema = 1;
  std::string run, id, host;
  std::uint32_t uid = 0;
  Kind kind = Kind::container;
  Names job;
  Status status = Status::running;
  std::optional<int> exit_code;
  Text started, ended;
  std::string recorded;
  Figure wall_seconds, suspended_seconds;
  Text window;
  Granted grant;
  Cpu cpu;
  Memory memory;
  Io io;
  std::optional<Counters> counters;
  std::optional<Steps> timeline;
  std::optional<Verdict> verdict;
  std::optional<Cause> cause;
  Advice advice;
  Worth score;
  std::vector<GpuUse> gpus;
  Energy energy;

  [[nodiscard]] Figure requestedCpus() const {
    return grant.requested_cpus ? grant.requested_cpus : grant.cpus;
  }
  [[nodiscard]] Figure activeSeconds() const {
    return wall_seconds ? Figure(*wall_seconds - suspended_seconds.value_or(0)) : std::nullopt;
  }
  // Absent unless the busy time of every GPU is known.
  [[nodiscard]] Figure gpuBusySeconds() const;
  [[nodiscard]] Figure gpuEfficiency() const;
  // The energy including the GPUs', unless the meter of the whole node has counted theirs already.
  [[nodiscard]] Figure joules() const;
};
RUNSLOT_JSON_DECLARE(Record);
RUNSLOT_JSON_DECLARE(Record::GpuUse);
void to_json(Json& out, const Record::Granted& from);
void to_json(Json& out, const Record::Advice& from);

}  // namespace runslot
