#include "core/kernel/gpus.h"

#include <sys/stat.h>

#include <map>

#include "core/base/files.h"

namespace runslot {
namespace {

constexpr const char* kNvidiaFolder = "proc/driver/nvidia";

// A virtio GPU is a child of its PCI device.
std::optional<Path> pciDeviceOf(const Path& link) {
  std::error_code gone;
  for (Path at = canonical(link, gone); at.has_relative_path(); at = at.parent_path()) {
    if (present(at / "numa_node")) return at;
  }
  return std::nullopt;
}

void locate(Gpu& gpu, const Path& root) {
  const auto contents = [&](const std::string& file) {
    return std::string(trim(readIfPresent(root / file).value_or("")));
  };
  auto node =
      parseNumber<int>(contents(fmt::format("sys/bus/pci/devices/{}/numa_node", gpu.address)));
  // Where there is only one node, the firmware has no need to name it.
  if (node < 0) node = parseNumber<int>(contents("sys/devices/system/node/online"));
  if (!node) return;
  gpu.numa_node = node;
  gpu.cpus =
      CpuSet::tryParse(contents(fmt::format("sys/devices/system/node/node{}/cpulist", *node)))
          .value_or(CpuSet{});
}

// ROCm counts the GPUs in the order of its kernel driver's nodes, which include the CPUs.
void numberAmdGpus(std::vector<Gpu>& gpus, const Path& root) {
  const Path nodes = root / "sys/class/kfd/kfd/topology/nodes";
  const std::size_t count = listFolder(nodes).size();
  int index = 0;
  for (std::size_t node = 0; node < count; ++node) {
    const auto minor =
        countAfter(readIfPresent(nodes / fmt::to_string(node) / "properties"), "drm_render_minor");
    if (!(minor > 0U)) continue;
    for (Gpu& gpu : gpus) {
      if (gpu.name == fmt::format("renderD{}", *minor)) gpu.amd_index = index;
    }
    ++index;
  }
}

}  // namespace

RUNSLOT_JSON_DEFINE(Gpu, address, name, numa_node, cpus);

std::vector<Gpu> listGpus(const Path& root) {
  std::map<std::string, Gpu> by_address;
  for (int index = 0; const std::string& address : listFolder(root / kNvidiaFolder / "gpus")) {
    by_address[address] = {.name = fmt::format("GPU {}", index), .nvidia_index = index};
    ++index;
  }
  const Path drm = root / "sys/class/drm";
  for (const std::string& name : listFolder(drm)) {
    const auto device =
        name.starts_with("renderD") ? pciDeviceOf(drm / name / "device") : std::nullopt;
    if (!device) continue;
    Gpu& gpu = by_address[device->filename()];
    if (gpu.name.empty()) gpu.name = name;
    gpu.device_files = listFolder(drm / name / "device/drm");
  }
  std::vector<Gpu> gpus;
  for (auto& [address, gpu] : by_address) {
    gpu.address = address;
    locate(gpus.emplace_back(std::move(gpu)), root);
  }
  if (!gpus.empty()) numberAmdGpus(gpus, root);
  return gpus;
}

void askNvidiaDriver(std::vector<Gpu>& gpus, const Path& root) {
  const Path driver = root / kNvidiaFolder;
  for (Gpu& gpu : gpus) {
    const std::string text =
        readIfPresent(driver / "gpus" / gpu.address / "information").value_or("");
    for (auto line : split(text, '\n')) {
      const auto key = takeUntil(line, ':');
      if (key == "GPU UUID") gpu.uuid = trim(line);
      if (key != "Device Minor") continue;
      gpu.device_files.push_back(fmt::format("nvidia{}", trim(line)));
      gpu.has_mig_instances =
          !listFolder(driver / fmt::format("capabilities/gpu{}/mig", trim(line))).empty();
    }
  }
}

std::optional<std::string> gpuDeviceFile(std::int64_t major, std::int64_t minor) {
  constexpr int nvidia = 195;
  constexpr int first_nvidia_control = 254;  // nvidia-modeset, and then nvidiactl
  constexpr int drm = 226;
  constexpr int first_render_node = 128;
  if (minor < 0) return std::nullopt;
  if (major == nvidia && minor < first_nvidia_control) return fmt::format("nvidia{}", minor);
  if (major != drm) return std::nullopt;
  return fmt::format("{}{}", minor < first_render_node ? "card" : "renderD", minor);
}

std::optional<std::set<std::string>> openGpuFiles(const std::set<pid_t>& pids) {
  std::set<std::string> files;
  std::size_t count = 0;
  for (const pid_t pid : pids) {
    const Path folder = fmt::format("/proc/{}/fd", pid);
    for (const std::string& fd : listFolder(folder)) {
      if (++count > kMostDescriptorsRead) return std::nullopt;
      struct statx file {};
      // The flag keeps a network file system from asking its server.
      if (::statx(AT_FDCWD, (folder / fd).c_str(), AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0 ||
          !S_ISCHR(file.stx_mode))
        continue;
      if (const auto name = gpuDeviceFile(file.stx_rdev_major, file.stx_rdev_minor))
        files.insert(*name);
    }
  }
  return files;
}

}  // namespace runslot
