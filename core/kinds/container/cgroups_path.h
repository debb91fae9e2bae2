#pragma once

#include "core/kernel/envelope.h"

namespace runslot {

enum class Driver { cgroupfs, systemd };

// The driver that a cgroupsPath is written for.
[[nodiscard]] Driver driverOf(std::string_view cgroups_path);

struct EnvelopePlace {
  std::string cgroups_path;  // the caller's
  std::string id;
  Driver driver = Driver::cgroupfs;
  bool crun = false;  // crun resolves a relative path from the root, runc from its own cgroup
};

// The envelope between the cgroup that the caller named and its parent. Pure.
[[nodiscard]] Envelope locateEnvelope(const CgroupView& view, const EnvelopePlace& place,
                                      std::string_view run);

}  // namespace runslot
