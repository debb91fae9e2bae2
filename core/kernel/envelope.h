#pragma once

#include <optional>
#include <string>

#include "core/kernel/cgroups.h"

namespace runslot {

enum class Driver { cgroupfs, systemd };

// The cgroup that we put between the caller's parent and the runtime's leaf. It carries the limits,
// and keeps the totals after the leaf is gone.
struct Envelope {
  Cgroup cgroup;
  std::string leaf_name;
  std::string slice;         // its systemd unit, if it is one
  std::string cgroups_path;  // sends the runtime into it
  // The container was already in its cgroup when we met it, so `cgroup` is the runtime's own.
  bool adopted = false;

  [[nodiscard]] Cgroup leaf() const { return cgroup.child(leaf_name); }
};
RUNSLOT_JSON_DECLARE(Envelope);

struct EnvelopePlace {
  std::string cgroups_path;  // the caller's
  std::string id;
  Driver driver = Driver::cgroupfs;
  bool crun = false;  // it resolves a relative path from the root, runc from its own cgroup
};

// Pure. The name holds the run's key and not the container's id, which cAdvisor would recognise.
[[nodiscard]] Envelope locateEnvelope(const CgroupView& view, const EnvelopePlace& place,
                                      std::string_view run);

// What the text of /proc/PID/cgroup says of a process.
struct Whereabouts {
  std::optional<std::string> run;        // whose envelope it is in
  std::optional<std::string> container;  // the id that Docker or Podman gave it
};
[[nodiscard]] Whereabouts whereaboutsIn(std::string_view cgroups);

struct Quota {
  std::int64_t usec = 0;
  std::int64_t period_usec = 100'000;
  bool operator==(const Quota&) const = default;
};

// What is absent is left alone.
struct Limits {
  std::optional<int> weight;  // in the units of the hierarchy: cpu.weight, or cpu.shares on v1
  std::optional<CpuSet> cpus;
  std::optional<Quota> quota;  // 0 usec lifts it
};

struct Adjustment {
  Envelope envelope;
  Limits limits;
};

// Throws, naming the controller, unless the kernel can enforce a grant there.
void requireControllers(const CgroupView& view);

void createEnvelope(const Envelope& envelope, const Limits& limits);

// The first move of a process between cgroups waits for an RCU grace period, about 10 ms, and moves
// that follow it closely do not. On v1 this makes one in the background, so that the wait passes
// while the runtime starts up. On v2 the envelope, having a child, takes no process.
void primeCgroupMoves(const Envelope& envelope);
// Says which of them failed. An envelope that is gone counts as done.
[[nodiscard]] std::vector<bool> adjustEnvelopes(const std::vector<Adjustment>& adjustments);

// The leaf's weight, which the runtime has converted in its own way.
[[nodiscard]] std::optional<int> leafWeight(const Envelope& envelope);

// Takes an empty leaf with it, and throws if a process is left.
void removeEnvelope(const Envelope& envelope);

}  // namespace runslot
