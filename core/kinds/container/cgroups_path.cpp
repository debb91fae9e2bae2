#include "core/kinds/container/cgroups_path.h"

#include <algorithm>
#include <cstring>

namespace runslot {
namespace {

[[noreturn]] void rejectCgroupsPath(const EnvelopePlace& place, std::string_view why,
                                    const std::string& remedy) {
  throw Error(fmt::format("linux.cgroupsPath {} {}", inQuotes(place.cgroups_path), why), remedy);
}

Envelope locateFolder(const CgroupView& view, const EnvelopePlace& place, std::string_view run) {
  const std::string& given = place.cgroups_path.empty() ? place.id : place.cgroups_path;
  auto parts = split(given, '/');
  std::erase(parts, ".");
  if (parts.empty() || std::count(parts.begin(), parts.end(), "..") > 0 ||
      printable(given) != given) {
    rejectCgroupsPath(place, "does not name a cgroup of the container's own",
                      "give a path that ends in a name and has no \"..\"");
  }
  Envelope envelope;
  envelope.leaf_name = parts.back();
  const std::string name = envelopeFolderName(run);
  parts.back() = name;
  const Path inner = fmt::to_string(fmt::join(parts, "/"));

  const bool relative = !given.starts_with('/') && !place.crun;
  if (relative && !view.root.v2) {
    // Our own cgroup differs between hierarchies, so no absolute path would say the same.
    envelope.cgroup = view.own.child(inner);
    envelope.cgroups_path = inner / envelope.leaf_name;
    return envelope;
  }
  const bool beside_us = relative && view.own.folders != view.root.folders;
  envelope.cgroup = (beside_us ? view.own.parent() : view.root).child(inner);
  const Path from_root =
      beside_us ? envelope.cgroup.folder(kUnified).lexically_relative(view.root.folder(kUnified))
                : inner;
  envelope.cgroups_path = "/" / from_root / envelope.leaf_name;
  return envelope;
}

Envelope locateSlice(const CgroupView& view, const EnvelopePlace& place, std::string_view run) {
  const std::string given = place.cgroups_path.empty()
                                ? fmt::format(":{}:{}", place.crun ? "crun" : "runc", place.id)
                                : place.cgroups_path;
  std::string_view name = given;
  std::string_view parent = takeUntil(name, ':');
  const std::string_view prefix = takeUntil(name, ':');
  if (parent.empty()) parent = "system.slice";
  if (std::count(given.begin(), given.end(), ':') != 2 || !parent.ends_with(".slice") ||
      name.empty() || given.find('/') != std::string::npos || printable(given) != given) {
    rejectCgroupsPath(place, "does not suit the systemd driver",
                      "write it as \"system.slice:prefix:name\"");
  }
  if (name.ends_with(".slice")) {
    rejectCgroupsPath(place, "makes the container itself a slice", "give it a scope's name");
  }
  parent.remove_suffix(std::string_view(".slice").size());

  const auto in_unit_names = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("-_.\\", c) != nullptr;
  };
  constexpr std::size_t longest_parent = 200;  // of systemd's 255, which our own levels share
  if (parent.size() > longest_parent || !std::all_of(parent.begin(), parent.end(), in_unit_names)) {
    rejectCgroupsPath(
        place, "does not name a slice below which runslot can make one",
        fmt::format("use at most {} letters, digits and - _ . for its name", longest_parent));
  }
  Envelope envelope = sliceBelow(view.root, parent, run);
  envelope.leaf_name = fmt::format("{}-{}.scope", prefix, name);
  envelope.cgroups_path = fmt::format("{}:{}:{}", envelope.slice, prefix, name);
  return envelope;
}

}  // namespace

Driver driverOf(std::string_view cgroups_path) {
  const bool unit = std::count(cgroups_path.begin(), cgroups_path.end(), ':') == 2 &&
                    !cgroups_path.starts_with('/');
  return unit ? Driver::systemd : Driver::cgroupfs;
}

Envelope locateEnvelope(const CgroupView& view, const EnvelopePlace& place, std::string_view run) {
  return place.driver == Driver::systemd ? locateSlice(view, place, run)
                                         : locateFolder(view, place, run);
}

}  // namespace runslot
