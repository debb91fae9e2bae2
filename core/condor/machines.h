#pragma once

#include <compare>
#include <map>
#include <string_view>

#include "core/base/text.h"
#include "core/condor/version.h"

namespace runslot {

// What a job asks for, or a slot offers.
struct Shape {
  double cpus = 1;
  double memory_mib = 0;
  double gpus = 0;
  auto operator<=>(const Shape&) const = default;
};

// The slots of a pool, as they are when empty.
class Machines {
 public:
  [[nodiscard]] static Machines ofOneNode(double cpus, double memory_mib,
                                          std::optional<CondorVersion> condor = {});

  // The words that make condor_status print the lines that `takeLine` reads.
  [[nodiscard]] static Strings query();
  void takeLine(std::string_view line);

  [[nodiscard]] bool empty() const { return counts_.empty(); }
  // How many such jobs the pool could run at once, if it ran no others.
  [[nodiscard]] double atOnce(const Shape& job) const;
  // The most memory that a job with these CPUs and GPUs can get.
  [[nodiscard]] double mostMemoryFor(const Shape& job) const;
  [[nodiscard]] const std::optional<CondorVersion>& oldestCondor() const { return oldest_condor_; }

 private:
  struct Slot {
    Shape offer;
    bool partitionable = false;
    auto operator<=>(const Slot&) const = default;
  };

  std::map<Slot, double> counts_;
  std::optional<CondorVersion> oldest_condor_;
};

}  // namespace runslot
