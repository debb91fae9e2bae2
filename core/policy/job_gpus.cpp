#include "core/policy/job_gpus.h"

#include <algorithm>

namespace runslot {
namespace {

constexpr std::size_t kMostGpuNames = 64;
constexpr std::size_t kLongestGpuName = 128;

// HTCondor gives a job without GPUs the name 10000, unless the site has chosen another.
bool meansNoGpu(std::string_view name) {
  constexpr std::array<std::string_view, 6> words{"", "none", "void", "10000", "-1", "NoDevFiles"};
  return std::count(words.begin(), words.end(), name) > 0;
}

// "nvidia.com/gpu=0" is "0", "/dev/dri/card0" is "card0", and "MIG-GPU-1a2b/1/0" is "GPU-1a2b".
std::string_view bareGpuName(std::string_view name) {
  name.remove_prefix(name.find('=') + 1);
  if (name.starts_with("MIG-GPU-")) return takeUntil(name, '/').substr(4);
  return name.substr(name.rfind('/') + 1);
}

// Of "1", "CUDA1", and "1:0", which is a MIG device of that GPU.
std::optional<int> nvidiaIndexIn(std::string_view name) {
  if (name.starts_with("CUDA")) name.remove_prefix(4);
  const auto index = parseNumber<int>(takeUntil(name, ':'));
  return name.empty() || parseNumber<int>(name) ? index : std::nullopt;
}

// condor_gpu_discovery calls a device "OCL1" if OpenCL found it, and "GPU1" if HIP did.
std::optional<int> amdIndexIn(std::string_view name) {
  return name.starts_with("OCL") || name.starts_with("GPU") ? parseNumber<int>(name.substr(3))
                                                            : std::nullopt;
}

bool answersTo(const Gpu& gpu, std::string_view name) {
  if (name.starts_with("GPU-")) return sameWord(gpu.uuid.substr(0, name.size()), name);
  if (name.starts_with("MIG-")) return gpu.has_mig_instances;
  if (const auto index = amdIndexIn(name)) return gpu.amd_index == index;
  if (const auto index = nvidiaIndexIn(name)) return gpu.nvidia_index == index;
  return sameWord(gpu.address, name) ||
         std::count(gpu.device_files.begin(), gpu.device_files.end(), name) > 0;
}

std::optional<std::string> whyNoGpuIs(std::string_view name, const std::vector<const Gpu*>& found) {
  if (found.empty()) return fmt::format("{} is no GPU of this node", inQuotes(name));
  const auto elsewhere = [&](const Gpu* gpu) { return gpu->numa_node != found[0]->numa_node; };
  // Only NVIDIA's library knows which GPU a MIG UUID belongs to. For placement, any GPU on the same
  // NUMA node will do.
  if (bareGpuName(name).starts_with("MIG-") ? std::none_of(found.begin(), found.end(), elsewhere)
                                            : found.size() == 1)
    return std::nullopt;
  return fmt::format("{} could be any of {} GPUs", inQuotes(name), found.size());
}

}  // namespace

std::optional<std::string> GpuMatch::note() const {
  if (problems.empty()) return std::nullopt;
  const auto shown = std::min<std::ptrdiff_t>(std::ssize(problems), 3);
  const auto more = std::ssize(problems) - shown;
  return fmt::format("{}{}", fmt::join(problems.begin(), problems.begin() + shown, "; "),
                     more > 0 ? fmt::format("; and {} more", more) : "");
}

Strings gpuNamesIn(std::string_view list) {
  Strings names;
  list = list.substr(0, kMostGpuNames * kLongestGpuName);
  while (!list.empty() && names.size() < kMostGpuNames) {
    const std::string_view name = trim(takeUntil(list, ',')).substr(0, kLongestGpuName);
    const bool is_new = std::count(names.begin(), names.end(), name) == 0;
    if (is_new && !meansNoGpu(name)) names.emplace_back(name);
  }
  return names;
}

bool isNvidiaName(std::string_view name) {
  name = bareGpuName(name);
  return name.starts_with("GPU-") || name.starts_with("MIG-") || name.starts_with("nvidia");
}

GpuMatch matchGpus(const Strings& names, const std::vector<Gpu>& on_node) {
  GpuMatch match;
  bool has_all = false;
  std::vector<Gpu> with_mig;  // if its MIG device may be on any of several
  for (const std::string& name : names) {
    has_all = has_all || bareGpuName(name) == "all";
    std::vector<const Gpu*> found;
    for (const Gpu& gpu : on_node) {
      if (answersTo(gpu, bareGpuName(name))) found.push_back(&gpu);
    }
    if (bareGpuName(name).starts_with("MIG-") && found.size() > 1 && with_mig.empty()) {
      for (const Gpu* gpu : found) with_mig.push_back(*gpu);
    }
    const auto is_first = [&](const Gpu& gpu) { return gpu.address == found[0]->address; };
    if (auto problem = whyNoGpuIs(name, found)) {
      match.problems.push_back(std::move(*problem));
    } else if (std::none_of(match.gpus.begin(), match.gpus.end(), is_first)) {
      match.gpus.push_back(*found[0]);
    }
  }
  if (has_all && on_node.empty()) return {};
  if (has_all || (match.gpus.size() > 1 && match.gpus.size() == on_node.size())) {
    const auto is_apart = [&](const Gpu& gpu) { return gpu.numa_node != on_node[0].numa_node; };
    const bool has_choice = std::any_of(on_node.begin(), on_node.end(), is_apart);
    return {.problems = Strings(has_choice ? 1 : 0, "it has every GPU, and so prefers none"),
            .usable = on_node,
            .sees_all = has_all};
  }
  // The job's MIG device is part of whichever GPU the job turns out to have memory on.
  match.sees_all = !with_mig.empty();
  match.usable = match.sees_all ? with_mig : match.gpus;
  for (const Gpu& gpu : match.gpus) {
    if (!gpu.cpus.empty()) continue;
    match.problems.push_back(
        gpu.numa_node
            ? fmt::format("{} is on NUMA node {}, which has no CPUs", gpu.name, *gpu.numa_node)
            : fmt::format("the firmware gives {} no NUMA node", gpu.name));
  }
  return match;
}

}  // namespace runslot
