#pragma once

#include <optional>
#include <string>

#include "core/kernel/envelope.h"
#include "core/kernel/process.h"
#include "core/model/policy.h"

namespace runslot {

enum class Kind { container, plain, command };
constexpr auto namesOf(Kind /*tag*/) { return nameList("container", "plain", "command"); }

// Whom a job runs for, as rules see it.
struct Subject {
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::string scheduler = "none";
  Kind kind = Kind::container;
  double cpus = 0;           // its request; 0 is none
  std::uint64_t shares = 0;  // these replace `cpus` where they give a whole number of CPUs
  std::optional<std::string> owner;
  std::optional<std::string> image;
};

// What its caller says of a job, where that is known.
struct Job {
  std::optional<std::string> scheduler;
  std::optional<std::string> id;
  std::optional<std::string> owner;
  std::optional<std::string> slot;
  std::optional<std::string> global_id;
  std::optional<std::string> group;
  std::optional<std::uint64_t> memory_bytes;  // that of its slot
  bool in_backfill_slot = false;
  std::optional<std::string> name;
  std::optional<std::string> image;
  std::optional<std::string> batch;  // the set of like jobs; HTCondor's is in its id instead
};
RUNSLOT_JSON_DECLARE(Job);

// A job's own text as it is stored: valid UTF-8, of about 1 KiB at most.
[[nodiscard]] std::optional<std::string> storedName(const std::optional<std::string>& text);

// "14" for HTCondor's job "14.0".
[[nodiscard]] std::optional<std::string> clusterOf(const std::optional<std::string>& job_id);
// "ap1.example.org" for the global id "ap1.example.org#14.0#1772000000".
[[nodiscard]] std::string scheddOf(const std::optional<std::string>& global_id);

// EXECUTE/dir_N, whether HTCondor's scratch folder is that or lies in it.
[[nodiscard]] std::optional<Path> slotFolder(const Path& scratch);

// Whether it is 64 hex digits, as Docker, Podman and containerd make up for a container.
[[nodiscard]] bool isEngineId(std::string_view id);

// What to call a job: its name, or else the start of its id, as Docker shows it.
[[nodiscard]] std::string displayName(std::string_view id,
                                      const std::optional<std::string>& name = std::nullopt);

// Where a container's request was read. A ceiling is a quota that came alone, and from no
// scheduler.
enum class RequestSource { none, shares, quota, ceiling, cpuset };

// The CPUs that a job wants.
struct CpuRequest {
  double cpus = 0;  // 0 is no request
  double weighs_as_cpus = 1;
  bool is_cpuset = false;  // it wants exactly the CPUs of its cpuset
  RequestSource source = RequestSource::none;
  std::optional<Placement> placement;  // set if the caller's rule implies a placement
};

// The bounds that its caller has set, which no grant widens. Zero or empty means unset.
struct Resources {
  std::uint64_t shares = 0;     // only for the record
  std::int64_t quota_usec = 0;  // negative lifts an earlier one
  std::int64_t period_usec = 0;
  CpuSet cpuset;
  std::int64_t memory_limit_bytes = 0;  // negative likewise
  RealTime real_time;
  bool needs_mirror = false;  // it has settings that act only when the envelope has them too

  CpuSet memory_nodes;  // the NUMA nodes that its memory comes from
  // The caller gives this same cpuset to many jobs, so it is neither a request nor a reason to
  // refuse.
  bool cpuset_is_shared = false;

  [[nodiscard]] Quota quota() const {
    return {std::max<std::int64_t>(quota_usec, 0),
            period_usec > 0 ? period_usec : Quota{}.period_usec};
  }
  [[nodiscard]] Resources updatedBy(const Resources& update) const;
  bool operator==(const Resources&) const = default;
};
RUNSLOT_JSON_DECLARE(Resources);

// What a job asks for beyond CPUs, in its own words. The site's policy decides on each.
struct Asks {
  std::optional<std::string> perf;
  std::optional<std::string> exclusive;
  std::optional<std::string> window_token;
  std::optional<std::string> backfill;
  std::string_view perf_setting = "RUNSLOT_PERF";  // how it asked, for messages
};

// A job of any kind, as it arrives.
struct JobRequest {
  std::string key;  // from newKey()
  std::string id;
  Subject subject;
  Job job;
  CpuRequest cpus;
  Resources resources;
  Asks asks;
  Strings gpus;  // as it names them
  Envelope envelope;
  bool passes_gate = false;       // it must run even while the node is closed
  bool may_be_admitted = false;   // a window with --admit takes it in
  Process creator;                // the process that is setting the job up
  std::optional<Process> parent;  // the job is killed when this process ends
  Json details = Json::object();  // what its kind keeps for itself
};

// Names a run. Unique, and sorts by age.
[[nodiscard]] std::string newKey();
// The random half of a run's key, as the id of a job that has none of its own.
[[nodiscard]] std::string shortId(std::string_view key);
// By the wall clock.
[[nodiscard]] Nanos ageOfKey(std::string_view key);

}  // namespace runslot
