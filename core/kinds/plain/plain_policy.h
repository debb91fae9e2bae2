#pragma once

#include "core/kernel/envelope.h"
#include "core/policy/config.h"

// What has to be decided about a plain job when its starter begins, and the job is still unknown.
namespace runslot {

// The seccomp filter that a starter gets, and hands down to its job.
enum class PerfFilter {
  none,
  deny,
  ask,  // the job's mode is not certain yet, so the supervisor decides on each call
};

struct StarterPlan {
  bool takes_part = false;  // some plain job would not be in mode off
  bool enforces = false;    // some would be in mode enforce
  PerfFilter filter = PerfFilter::none;
};

[[nodiscard]] StarterPlan planStarter(const Config& config);

struct PlainPlace {
  Envelope envelope;
  std::string base_cgroup;  // the BASE_CGROUP that makes the starter put the job in it
};

// Where the envelope goes, for a starter in `view.own`. With `beside_unit` it is a sibling of the
// starter's systemd unit, and so of Docker's containers, whose weights then compare with its own.
// Otherwise it is in the site's BASE_CGROUP, where the job would be without us.
[[nodiscard]] PlainPlace placePlainJob(const CgroupView& view, const std::string& site_base,
                                       bool beside_unit, std::string_view run);

}  // namespace runslot
