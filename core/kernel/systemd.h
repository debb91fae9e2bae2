#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/json.h"

namespace runslot {

enum class UnitVerb { start, set, stop };

// One request to systemd, with its properties by D-Bus type.
struct UnitCall {
  UnitVerb verb = UnitVerb::set;
  std::string unit;
  std::map<std::string, std::uint64_t> numbers;
  std::map<std::string, std::string> texts;
  Strings switches;  // turned on
  std::vector<std::uint8_t> allowed_cpus;
  bool clears_allowed_cpus = false;
};

[[nodiscard]] bool systemdRuns();

inline constexpr Nanos kLongestSystemdCall = 25s;

enum class SystemdRoute {
  // systemd's own socket, which needs no bus daemon.
  direct,
  // The system bus, and the direct route if that fails. It spares systemd a new connection, which
  // costs it more than a slice does. But a stalled bus daemon holds the call up, or delivers it
  // late.
  system_bus,
};

// Makes the calls in order, and waits for their jobs. A unit that is gone is no error.
void callSystemd(const std::vector<UnitCall>& calls, Nanos patience,
                 SystemdRoute route = SystemdRoute::direct);

// Returns once systemd has finished whatever it was doing. Throws if it does not answer.
void pingSystemd(Nanos patience);

}  // namespace runslot
