#pragma once

#include "core/kernel/cgroups.h"

namespace runslot {

// The cpuset of someone else's cgroup, which we narrow for a while. It need not exist.
struct ConfinedCpuset {
  // The cgroup's settings before we narrowed it.
  struct Settings {
    CpuSet cpus;                         // empty is all
    std::optional<std::string> drop_in;  // from an admin's `systemctl set-property --runtime`
  };

  bool v2 = false;
  std::string folder;
  std::string unit;  // set where systemd would undo what we wrote to the folder

  // `path` is below the root.
  [[nodiscard]] static ConfinedCpuset at(const Cgroup& root, const std::string& path);

  // Changes when the cgroup is made anew. Zero while there is none.
  [[nodiscard]] std::uint64_t incarnation() const;

  [[nodiscard]] Settings read() const;
  // A unit keeps these through a reload, and gets them whenever it starts.
  void narrow(const CpuSet& cpus, const Settings& before) const;
  void putBack(const Settings& before) const;
};
RUNSLOT_JSON_DECLARE(ConfinedCpuset::Settings);
RUNSLOT_JSON_DECLARE(ConfinedCpuset);

// The systemd unit that has this cgroup, such as "user.slice/user-0.slice". Empty if no unit has
// it.
[[nodiscard]] std::string unitAt(std::string_view path);

}  // namespace runslot
