#include "core/kernel/cgroups.h"

#include <sys/stat.h>

#include <csignal>
#include <set>

#include "core/base/files.h"

namespace runslot {
namespace {

// In a container without a cgroup namespace, what is mounted is a branch of the hierarchy. Reading
// mountinfo is slow on a node with many containers, so it is the last resort.
Path belowMount(const Path& mount, bool v2, const Path& cgroup) {
  const bool is_whole = v2 ? !present(mount / "cgroup.type") : present(mount / "release_agent");
  if (cgroup == "/" || is_whole) return cgroup.relative_path();
  std::error_code missing;
  const Path real = canonical(mount, missing);
  Path branch = "/";
  const std::string table = readIfPresent("/proc/self/mountinfo").value_or("");
  for (const auto line : split(table, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() > 4 && fields[4] == real.native()) branch = fields[3];
  }
  return cgroup.lexically_relative(branch);
}

std::string below(const std::string& folder, const std::string& name) {
  return name.empty() || name == "." ? folder : fmt::format("{}/{}", folder, name);
}

std::string_view folderName(const Cgroup& cgroup, const std::string& controller) {
  const auto found = cgroup.folders.find(cgroup.v2 ? kUnified : controller);
  return found == cgroup.folders.end() ? std::string_view() : found->second;
}

}  // namespace

Path Cgroup::folder(const std::string& controller) const { return folderName(*this, controller); }

std::optional<std::string> Cgroup::read(const std::string& controller,
                                        std::string_view file) const {
  const auto in = folderName(*this, controller);
  return in.empty() ? std::nullopt : readIfPresent(fmt::format("{}/{}", in, file));
}

std::optional<std::uint64_t> Cgroup::readCount(const std::string& controller,
                                               std::string_view file) const {
  return parseNumber<std::uint64_t>(trim(read(controller, file).value_or("")));
}

std::optional<int> Cgroup::weight() const {
  return parseNumber<int>(trim(read("cpu", v2 ? "cpu.weight" : "cpu.shares").value_or("")));
}

void Cgroup::write(const std::string& controller, std::string_view file,
                   std::string_view value) const {
  const auto in = folderName(*this, controller);
  if (in.empty()) {
    throw Error(fmt::format("the cgroup controller {} is not mounted", controller),
                "mount it under /sys/fs/cgroup, and check the kernel's cgroup_disable option");
  }
  writeControl(fmt::format("{}/{}", in, file), value);
}

Cgroup Cgroup::child(const std::string& name) const {
  Cgroup result = *this;
  for (auto& [controller, path] : result.folders) path = below(path, name);
  return result;
}

Cgroup Cgroup::parent() const {
  Cgroup result = *this;
  for (auto& [controller, path] : result.folders)
    path.resize(std::min(path.rfind('/'), path.size()));
  return result;
}

bool Cgroup::exists() const {
  return tree ? tree->reaper.stat() || present(tree->file)
              : read("cpu", v2 ? "cgroup.type" : "cpu.shares").has_value();
}

std::string Cgroup::nameIn(const Cgroup& root) const {
  return fmt::format("/{}", folder("cpu").lexically_relative(root.folder("cpu")));
}

std::vector<pid_t> Cgroup::pids(const std::string& controller) const {
  if (tree) return tree->pids();
  std::vector<pid_t> found;
  for (const Path& each : cgroupTree(folder(controller))) {
    const std::string list = readIfPresent(each / "cgroup.procs").value_or("");
    for (const auto line : split(list, '\n')) {
      // v2 lists a process of another PID namespace as 0.
      if (const pid_t pid = parseNumber<pid_t>(line).value_or(0); pid > 0) found.push_back(pid);
    }
  }
  return found;
}

bool Cgroup::populated(const std::string& controller) const {
  if (tree) return tree->populated();
  if (!v2) return !pids(controller).empty();
  return read(kUnified, "cgroup.events").value_or("").find("populated 1") != std::string::npos;
}

void Cgroup::signalAll(int number) const {
  for (const pid_t pid : pids()) ::kill(pid, number);
}

void Cgroup::killAll() const {
  if (v2 && present(folder(kUnified) / "cgroup.kill")) return write(kUnified, "cgroup.kill", "1");
  // Before Linux 5.14 a process can fork between the listing and its death, so we list again.
  std::set<pid_t> killed;
  for (bool found = true; std::exchange(found, false);) {
    for (const pid_t pid : pids())
      found = (killed.insert(pid).second && ::kill(pid, SIGKILL) == 0) || found;
  }
}

void Cgroup::moveHere(pid_t pid) const {
  // On v1, systemd at times puts a unit's processes back into that unit's other cgroups. So the
  // process first leaves its unit, in the hierarchies where systemd looks for it.
  std::vector<std::pair<std::string, std::string>> order(folders.begin(), folders.end());
  std::stable_partition(order.begin(), order.end(), [](const auto& folder) {
    return folder.first == kUnified || folder.first.ends_with("systemd");
  });
  for (const auto& [controller, path] : order) {
    // The process keeps its limits on devices and tasks. A v1 cpuset takes none until it has CPUs.
    if (controller == "devices" || controller == "pids" ||
        (controller == "cpuset" && !present(path)))
      continue;
    makeFolder(path, 0755);
    // Moving only the calling thread spares v1 a wait of about 10 ms for a global lock.
    writeControl(
        fmt::format("{}{}", path, pid == 0 && controller != kUnified ? "/tasks" : "/cgroup.procs"),
        fmt::to_string(pid));
  }
}

bool Cgroup::freezes() const {
  return read("freezer", v2 ? "cgroup.freeze" : "freezer.self_freezing") == "1\n";
}

bool Cgroup::frozen() const {
  if (!v2) return read("freezer", "freezer.state") == "FROZEN\n";
  return read(kUnified, "cgroup.events").value_or("").find("frozen 1") != std::string::npos;
}

void Cgroup::setFrozen(bool freeze) const {
  // Under systemd too: the file survives a reload, and `systemctl thaw` would undo a user's pause.
  if (v2) return write("freezer", "cgroup.freeze", freeze ? "1" : "0");
  write("freezer", "freezer.state", freeze ? "FROZEN" : "THAWED");
}

void Cgroup::pressFreeze() const {
  if (frozen()) return;
  // On v1 a task never freezes if it waits for a frozen task, as a thread in exec waits for the
  // others to end. A brief thaw lets it get past that.
  if (!v2 && freezes()) {
    if (waitUntil(20ms, [&] { return frozen(); })) return;
    setFrozen(false);
    std::this_thread::sleep_for(2ms);
  }
  setFrozen(true);
}

CpuSet Cgroup::allowedCpus() const {
  for (Path at = folder("cpuset"); at.has_relative_path(); at = at.parent_path()) {
    const auto list = readIfPresent(at / (v2 ? "cpuset.cpus.effective" : "cpuset.effective_cpus"));
    if (list && !trim(*list).empty()) return CpuSet::parse(*list);
  }
  return {};
}

RUNSLOT_JSON_DEFINE(Cgroup, v2, folders, tree);

std::vector<Path> cgroupTree(const Path& top, std::size_t most) {
  if (top.empty()) return {};
  std::vector<Path> tree{top};
  for (std::size_t next = 0; next < tree.size(); ++next) {
    // A folder has two links, and one more for each folder in it. That is quicker than a listing.
    if (struct stat status{}; ::stat(tree[next].c_str(), &status) == 0 && status.st_nlink == 2)
      continue;
    for (const std::string& name : listFolder(tree[next], Entries::folders)) {
      if (tree.size() == most) return tree;
      tree.push_back(tree[next] / name);
    }
  }
  return tree;
}

CgroupView viewCgroups(const Path& process, const Path& mounts) {
  CgroupView view;
  view.root.v2 = view.own.v2 = present(mounts / "cgroup.controllers");
  const std::string table = readFile(process / "cgroup");
  for (auto line : split(table, '\n')) {
    takeUntil(line, ':');
    const auto controllers = takeUntil(line, ':');
    if (view.root.v2 && !controllers.empty()) continue;
    for (auto name : split(controllers.empty() ? kUnified : controllers, ',')) {
      if (name.starts_with("name=")) name.remove_prefix(5);
      const Path mount = view.root.v2 ? mounts : mounts / name;
      if (!present(mount / "cgroup.procs")) continue;
      view.root.folders[std::string(name)] = mount;
      view.own.folders[std::string(name)] = below(mount, belowMount(mount, view.root.v2, line));
    }
  }
  return view;
}

std::string cgroupPathOf(const Cgroup& root, std::string_view name) {
  constexpr std::string_view mounts = "/sys/fs/cgroup/";
  const bool in_full = name.starts_with(mounts);
  auto parts = split(in_full ? name.substr(mounts.size()) : name, '/');
  // On v1 the next folder names a hierarchy, such as "cpu,cpuacct".
  if (in_full && !root.v2 && !parts.empty() &&
      root.folders.contains(std::string(parts[0].substr(0, parts[0].find(',')))))
    parts.erase(parts.begin());
  std::erase(parts, ".");
  return fmt::to_string(fmt::join(parts, "/"));
}

std::optional<Cgroup> findCgroup(const CgroupView& view, std::string_view name,
                                 const std::string& controller) {
  const std::string path = cgroupPathOf(view.root, name);
  if (path.empty()) return std::nullopt;
  for (const Cgroup* top : {name.starts_with('/') ? &view.root : &view.own, &view.root}) {
    Cgroup cgroup = top->child(path);
    if (cgroup.read(controller, "cgroup.procs")) return cgroup;
  }
  return std::nullopt;
}

Strings missingCgroups(const Strings& names) {
  Strings missing = names;
  std::erase_if(missing, [view = viewCgroups()](const std::string& name) {
    return findCgroup(view, name, "freezer").has_value();
  });
  return missing;
}

}  // namespace runslot
