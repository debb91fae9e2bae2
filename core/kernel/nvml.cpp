#include "core/kernel/nvml.h"

#include "core/base/files.h"
#include "core/base/library.h"
#include "core/kernel/envelope.h"

namespace runslot {
namespace {

// The part of the library's interface that we use, so that its header is not needed to build.
// tests/job/nvml.cpp has the same from NVIDIA's own header.
constexpr int kNvmlSuccess = 0;
constexpr int kNvmlNotFound = 6;
constexpr int kNvmlTooSmall = 7;

struct NvmlProcess {  // nvmlProcessInfo_v2_t
  unsigned pid;
  std::uint64_t bytes;
  unsigned gpu_instance, compute_instance;
};
struct NvmlSample {  // nvmlProcessUtilizationSample_t, in per cent
  unsigned pid;
  std::uint64_t microseconds;
  unsigned cores, memory, encoder, decoder;
};

constinit SharedLibrary libnvml("libnvidia-ml.so.1");
using ListProcesses = Imported<int(void*, unsigned*, NvmlProcess*)>;
constinit Imported<int()> nvml_init(libnvml, "nvmlInit_v2");
constinit Imported<int(const char*, void**)> nvml_device(libnvml,
                                                         "nvmlDeviceGetHandleByPciBusId_v2");
constinit ListProcesses nvml_compute_processes(libnvml, "nvmlDeviceGetComputeRunningProcesses_v2");
constinit ListProcesses nvml_graphics_processes(libnvml,
                                                "nvmlDeviceGetGraphicsRunningProcesses_v2");
constinit Imported<int(void*, NvmlSample*, unsigned*, std::uint64_t)> nvml_utilization(
    libnvml, "nvmlDeviceGetProcessUtilization");
constinit Imported<int(void*, std::uint64_t*)> nvml_energy(libnvml,
                                                           "nvmlDeviceGetTotalEnergyConsumption");
constinit Imported<int(void*, unsigned*, unsigned*)> nvml_mig_mode(libnvml, "nvmlDeviceGetMigMode");

// Nothing if the call fails. With too little room, a call says how much it needs.
template <typename Item, typename Call>
std::optional<std::vector<Item>> listBy(Call call) {
  std::vector<Item> items(128);
  for (int tries = 0; tries < 3; ++tries) {
    auto count = static_cast<unsigned>(items.size());
    const int result = call(items.data(), &count);
    if (result == kNvmlNotFound) count = 0;
    items.resize(result == kNvmlTooSmall ? count + 16 : count);
    if (result == kNvmlSuccess || result == kNvmlNotFound) return items;
    if (result != kNvmlTooSmall) break;
  }
  return std::nullopt;
}

bool isOfAJob(pid_t pid) {
  return ownerOfCgroup(readIfPresent(fmt::format("/proc/{}/cgroup", pid)).value_or(""))
      .run.has_value();
}

}  // namespace

std::optional<NvmlGpu> NvmlGpu::open(const std::string& address) {
  void* device = nullptr;
  try {
    if (nvml_init() != kNvmlSuccess || nvml_device(address.c_str(), &device) != kNvmlSuccess)
      return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
  return NvmlGpu(device);
}

GpuReading NvmlGpu::read(const std::set<pid_t>& own) {
  GpuReading reading{.memory_bytes = memoryOf(own)};
  unsigned mig = 0;
  if (unsigned after_reset = 0; nvml_mig_mode(device_, &mig, &after_reset) != kNvmlSuccess) mig = 0;
  if (mig == 0) addBusyTime(reading, own);
  // A MIG device's name may not say which GPU it is part of, so the job may be on another.
  if (mig != 0 && reading.memory_bytes == 0U) reading.memory_bytes.reset();

  std::uint64_t millijoules = 0;
  const auto before = std::exchange(joules_, std::nullopt);
  if (nvml_energy(device_, &millijoules) == kNvmlSuccess)
    joules_ = static_cast<double>(millijoules) / 1e3;
  if (before && joules_ >= before) reading.joules = *joules_ - *before;
  return reading;
}

// The driver gives each process's average since the time that it is told.
void NvmlGpu::addBusyTime(GpuReading& reading, const std::set<pid_t>& own) {
  const auto since =
      static_cast<std::uint64_t>(std::exchange(asked_since_epoch_, now().since_epoch) / 1us);
  const auto samples = listBy<NvmlSample>([&](NvmlSample* room, unsigned* count) {
    return nvml_utilization(device_, room, count, since);
  });
  if (!samples) return;
  std::map<pid_t, std::pair<double, int>> sums;
  for (const NvmlSample& sample : *samples) {
    const unsigned percent = std::max({sample.cores, sample.encoder, sample.decoder});
    if (sample.pid == 0 || percent > 100) continue;  // some drivers leave such entries
    auto& [sum, count] = sums[static_cast<pid_t>(sample.pid)];
    sum += percent / 100.0;
    ++count;
  }
  double busy = 0;
  double others = 0;
  for (const auto& [pid, sum] : sums)
    (own.contains(pid) ? busy
     : isOfAJob(pid)   ? others
                       : reading.unknown_busy) += sum.first / sum.second;
  reading.busy = std::min(busy, 1.0);
  reading.others_busy = others;
}

std::optional<std::uint64_t> NvmlGpu::memoryOf(const std::set<pid_t>& own) const {
  std::map<unsigned, std::uint64_t> by_process;  // one can be in both lists
  for (ListProcesses* list : {&nvml_compute_processes, &nvml_graphics_processes}) {
    const auto processes = listBy<NvmlProcess>(
        [&](NvmlProcess* room, unsigned* count) { return (*list)(device_, count, room); });
    if (!processes && list == &nvml_compute_processes) return std::nullopt;
    for (const NvmlProcess& process : processes.value_or(std::vector<NvmlProcess>{})) {
      if (!own.contains(static_cast<pid_t>(process.pid))) continue;
      if (process.bytes == UINT64_MAX) return std::nullopt;
      by_process[process.pid] = process.bytes;
    }
  }
  std::uint64_t bytes = 0;
  for (const auto& process : by_process) bytes += process.second;
  return bytes;
}

}  // namespace runslot
