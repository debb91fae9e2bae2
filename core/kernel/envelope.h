#pragma once

#include <optional>
#include <string>

#include "core/kernel/controllers.h"
#include "core/kernel/quota.h"

namespace runslot {

// The cgroup that we put around a job. It carries the grant, and keeps the totals after the job's
// own cgroup, the leaf, is gone. It is one of four kinds: a folder of ours, a systemd slice, a
// cgroup that we have adopted, or that of a private pool, which may be no cgroup at all.
struct Envelope {
  Cgroup cgroup;
  std::string leaf_name;     // empty where the job runs in the envelope itself
  std::string slice;         // its systemd unit, if it is one
  std::string cgroups_path;  // the linux.cgroupsPath that puts a container in it
  bool adopted = false;      // the runtime made it, and the job was in it already
  // Set in a private pool: the controllers that were delegated to it, if any.
  std::optional<Strings> controllers;

  [[nodiscard]] bool lacks(std::string_view controller) const {
    return controllers && std::count(controllers->begin(), controllers->end(), controller) == 0;
  }
  [[nodiscard]] bool heldByAffinity() const { return lacks("cpuset"); }

  [[nodiscard]] bool hasLeaf() const { return !leaf_name.empty(); }
  [[nodiscard]] Cgroup leaf() const { return cgroup.child(leaf_name); }
  // Under systemd, crun puts the job's processes one level below the leaf, and pauses them there.
  [[nodiscard]] bool hasInnerLevel() const {
    return underSystemd() && hasLeaf() && leaf().child("container").exists();
  }
  [[nodiscard]] Cgroup innermost() const {
    return hasInnerLevel() ? leaf().child("container") : leaf();
  }
  // systemd removes the leaf as soon as it is empty, and may take long to answer.
  [[nodiscard]] bool underSystemd() const { return !slice.empty(); }
};
RUNSLOT_JSON_DECLARE(Envelope);

// An envelope's name holds the run's key. With a container's id in it, cAdvisor would take it for
// the container.
[[nodiscard]] std::string envelopeFolderName(std::string_view run);
// `parent` is a slice's name without ".slice".
[[nodiscard]] Envelope sliceBelow(const Cgroup& root, std::string_view parent,
                                  std::string_view run);

// What the text of /proc/PID/cgroup says of a process.
struct CgroupOwner {
  std::optional<std::string> run;        // whose envelope it is in
  std::optional<std::string> container;  // the id that Docker or Podman gave it
};
[[nodiscard]] CgroupOwner ownerOfCgroup(std::string_view cgroups);

// A limit that is absent is left unchanged.
struct Limits {
  std::optional<int> weight;  // in the units of the hierarchy: cpu.weight, or cpu.shares on v1
  std::optional<CpuSet> cpus;
  // Goes on the job's own cgroup, so that the job sees it and its throttling is counted there.
  std::optional<Quota> quota;
  bool quota_is_cap = false;                 // it is our policy, so the envelope gets a backstop
  std::optional<std::int64_t> memory_bytes;  // only where no runtime sets it
  bool idle = false;                         // cpu.idle, or where that is missing the least weight
};

// The quota that the job's own cgroup can be given.
[[nodiscard]] Quota jobQuota(const Envelope& envelope, const Limits& limits);

}  // namespace runslot
