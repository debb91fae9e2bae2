#include "core/kernel/mirror.h"

#include "core/base/log.h"
#include "core/kernel/envelope_driver.h"
#include "core/kernel/units.h"

namespace runslot {
namespace {

struct MirroredFile {
  const char* controller;
  const char* name;
  const char* property = nullptr;  // under which systemd keeps it through a reload
};

// A cgroup has only the files of its own cgroup version and kernel.
constexpr std::array<MirroredFile, 14> kMirroredFiles{{
    {"memory", "memory.min", "MemoryMin"},
    {"memory", "memory.low", "MemoryLow"},
    {"io", "io.weight", "IOWeight"},
    {"io", "io.bfq.weight"},
    {"io", "io.latency"},
    {"dmem", "dmem.min"},
    {"dmem", "dmem.low"},
    {"cpu", "cpu.idle"},
    {"cpu", "cpu.uclamp.min"},
    {"blkio", "blkio.weight", "BlockIOWeight"},
    {"blkio", "blkio.weight_device"},
    {"blkio", "blkio.leaf_weight"},
    {"blkio", "blkio.bfq.weight"},
    {"blkio", "blkio.bfq.weight_device"},
}};

// The first line's last word: "4096", "max" or "default 100".
std::uint64_t propertyValue(std::string_view text) {
  const std::string_view line = takeUntil(text, '\n');
  return parseNumber<std::uint64_t>(line.substr(line.rfind(' ') + 1)).value_or(UINT64_MAX);
}

void tellSystemd(const Envelope& envelope, const Cgroup& source) {
  std::vector<UnitCall> calls{{.unit = envelope.slice}};
  for (const auto& [controller, name, property] : kMirroredFiles) {
    const auto text = property != nullptr ? source.read(controller, name) : std::nullopt;
    if (text && text != envelope.cgroup.read(controller, name))
      calls[0].numbers[property] = propertyValue(*text);
  }
  if (calls[0].numbers.empty()) calls.clear();
  if (source.v2 && source.read("cpu", "cpu.idle") == "1\n") calls.push_back(idleSlice(envelope));
  if (!calls.empty()) callSystemd(calls, kLongestSystemdCall);
}

}  // namespace

void mirrorLeafSettings(const Envelope& envelope, bool stays_idle) {
  if (!envelope.hasLeaf()) return;
  const Cgroup source = envelope.leaf();
  // Call systemd first, since it then writes its defaults to the files for which it has no
  // property.
  if (envelope.underSystemd())
    attempt("give systemd a container's settings", [&] { tellSystemd(envelope, source); });
  for (const MirroredFile& file : kMirroredFiles) {
    if (stays_idle && file.name == std::string_view("cpu.idle")) continue;
    const auto text = source.read(file.controller, file.name);
    if (!text || text == envelope.cgroup.read(file.controller, file.name)) continue;
    attempt(fmt::format("copy {}", file.name), [&] {
      // One line for each device, and one write for each line.
      for (const auto line : split(*text, '\n'))
        envelope.cgroup.write(file.controller, file.name, line);
    });
  }
}

void mirrorLeafWeight(const Envelope& envelope) {
  if (!envelope.hasLeaf()) return;
  const auto weight = envelope.leaf().weight();
  std::vector<Adjustment> change{{envelope, {.weight = weight}}};
  if (weight > 0) adjustEnvelopes(change, kLongestSystemdCall);
}

}  // namespace runslot
