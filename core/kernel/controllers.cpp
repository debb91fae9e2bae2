#include "core/kernel/controllers.h"

#include <sys/xattr.h>

#include <map>

#include "core/base/files.h"

namespace runslot {
namespace {

bool lists(std::string_view names, std::string_view name) {
  const auto words = split(trim(names), ' ');
  return std::find(words.begin(), words.end(), name) != words.end();
}

[[noreturn]] void missingController(std::string_view name, const Path& where, bool v2) {
  throw Error(fmt::format("cannot enforce a CPU grant: no {} controller in {}", name, where),
              v2 ? fmt::format("enable +{} in the parent's cgroup.subtree_control", name)
                 : fmt::format("mount it at /sys/fs/cgroup/{}", name));
}

// A v1 cpuset is born empty, and takes no task or child until it has CPUs and memory nodes.
void inheritV1Cpuset(const Path& folder) {
  if (!trim(readIfPresent(folder / "cpuset.mems").value_or("")).empty()) return;
  inheritV1Cpuset(folder.parent_path());
  makeFolder(folder, 0755);
  for (const char* file : {"cpuset.cpus", "cpuset.mems"}) {
    if (!trim(readFile(folder / file)).empty()) continue;
    writeControl(folder / file, readFile(folder.parent_path() / file));
  }
}

// When a v1 cpuset shrinks, the sets below it have to shrink too, and the kernel forgets what they
// were. So we keep "CHOSEN WRITTEN" in an extended attribute, which goes with the cgroup.
constexpr const char* kChoiceAttribute = "trusted.runslot.cpus";

// The CPUs that a cgroup's maker chose for it. Nothing if it just has all of its parent's.
std::optional<CpuSet> chosenCpus(const Path& folder, const CpuSet& now, const CpuSet& parent) {
  std::string text(4096, '\0');
  const ssize_t size = ::getxattr(folder.c_str(), kChoiceAttribute, text.data(), text.size());
  std::string_view rest(text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  auto chosen = CpuSet::tryParse(takeUntil(rest, ' '));
  if (size > 0 && CpuSet::tryParse(rest) == now) return chosen;
  return now == parent ? std::nullopt : std::optional(now);
}

void rememberChoice(const Path& folder, const std::optional<CpuSet>& chosen, const CpuSet& written,
                    const CpuSet& parent) {
  if (!chosen || (*chosen == written && written != parent)) {
    ::removexattr(folder.c_str(), kChoiceAttribute);
  } else {
    const std::string text = fmt::format("{} {}", *chosen, written);
    ::setxattr(folder.c_str(), kChoiceAttribute, text.data(), text.size(), 0);
  }
}

}  // namespace

void requireControllers(const CgroupView& view) {
  const auto unified = view.root.v2 ? view.root.read(kUnified, "cgroup.controllers") : std::nullopt;
  for (const char* name : {"cpu", "cpuset"}) {
    if (unified ? !lists(*unified, name) : !view.root.folders.contains(name)) {
      missingController(name, "/sys/fs/cgroup", view.root.v2);
    }
  }
}

void enableController(const Path& folder, std::string_view name) {
  makeFolder(folder, 0755);
  const auto available = readIfPresent(folder / "cgroup.controllers");
  if (!available) missingController(name, folder, true);
  if (lists(*available, name)) return;
  enableController(folder.parent_path(), name);
  // Check this ourselves: the kernel would accept cpu and cpuset in a parent with processes, and so
  // spoil that parent for any container. Only the root, which has no cgroup.type, is exempt.
  const Path parent = folder.parent_path();
  if (present(parent / "cgroup.type") && !readFile(parent / "cgroup.procs").empty()) {
    throw ParentHasProcesses(
        fmt::format("cannot enable the {} controller below {}, which has processes of its own",
                    name, parent),
        "move them into a child cgroup");
  }
  writeControl(parent / "cgroup.subtree_control", fmt::format("+{}", name));
}

void makeV1Cpuset(const Path& folder, const CpuSet& cpus) {
  inheritV1Cpuset(folder.parent_path());
  makeFolder(folder, 0755);
  writeControl(folder / "cpuset.cpus", cpus.toString());
  writeControl(folder / "cpuset.mems", readFile(folder.parent_path() / "cpuset.mems"));
}

// A child's set must lie within its parent's at every moment, so all grow first and shrink after.
void moveV1Cpuset(const Path& top, const Path& leaf, const CpuSet& cpus) {
  struct Move {
    CpuSet from;
    CpuSet to;
  };
  std::map<Path, Move> moves;  // parents sort first
  for (const Path& folder : cgroupTree(top)) {
    const auto list = readIfPresent(folder / "cpuset.cpus");
    const auto parent = moves.find(folder.parent_path());
    if (!list || (folder != top && parent == moves.end())) continue;  // it has just been removed
    Move move{CpuSet::parse(*list), cpus};
    if (folder != top && folder != leaf) {
      const Move& above = parent->second;
      const auto chosen = chosenCpus(folder, move.from, above.from);
      const bool fits = chosen && (chosen->empty() || chosen->intersects(above.to));
      move.to = fits ? *chosen & above.to : above.to;
      rememberChoice(folder, chosen, move.to, above.to);
    }
    if (!move.to.within(move.from))
      writeControl(folder / "cpuset.cpus", (move.from | move.to).toString());
    moves[folder] = std::move(move);
  }
  for (auto each = moves.rbegin(); each != moves.rend(); ++each) {
    const auto& [folder, move] = *each;
    if (!move.from.within(move.to))
      writeControl(folder / "cpuset.cpus", fmt::format("{}\n", move.to));
  }
}

void removeCgroupTree(const Path& top) {
  if (::rmdir(top.c_str()) == 0 || !present(top)) return;
  const std::vector<Path> tree = cgroupTree(top);
  for (auto folder = tree.rbegin(); folder != tree.rend(); ++folder) {
    // A task that has just died holds its cgroup for a moment longer.
    const auto removed = [&] { return ::rmdir(folder->c_str()) == 0 || errno == ENOENT; };
    if (!waitUntil(200ms, removed) && !removed()) throwErrno("remove", *folder);
  }
}

}  // namespace runslot
