#pragma once

#include "core/run/foreign_time.h"

namespace runslot {

// The processes outside any job that delay jobs on their own CPUs.
struct Strangers {
  struct Busy {
    std::string cgroup;
    double cores = 0;  // on any CPU
  };

  double cores = 0;           // on owned CPUs, while their owners waited
  std::vector<Busy> busiest;  // of the cgroups that may run there; at most three

  // "1.50 CPUs; the busiest are /user.slice (1.20), ..."
  [[nodiscard]] std::string toString() const;
};

// Measures strangers from its construction on. It needs root.
class StrangerMeter {
 public:
  explicit StrangerMeter(std::vector<Run> runs);

  // Gives nullopt if strangers took less than a tenth of a CPU.
  [[nodiscard]] std::optional<Strangers> findings() const;

 private:
  struct Reading {
    Nanos time{};
    std::map<std::string, std::optional<Nanos>> foreign;   // by run
    std::map<std::string, std::map<pid_t, Nanos>> delays;  // by run and thread
    std::map<Path, Nanos> own_use;  // by cgroup, without that of the cgroups below it
  };
  [[nodiscard]] Reading read() const;
  [[nodiscard]] bool givesWay(const Path& name) const;

  std::vector<Run> runs_;
  CpuSet owned_;
  Cgroup root_;
  Reading first_;
};

}  // namespace runslot
