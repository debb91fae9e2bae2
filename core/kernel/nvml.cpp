#include "core/kernel/nvml.h"

#include "core/base/library.h"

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

struct NvmlRates {  // nvmlUtilization_t, in per cent
  unsigned cores, memory;
};

constinit SharedLibrary libnvml("libnvidia-ml.so.1");
using ListProcesses = Imported<int(void*, unsigned*, NvmlProcess*)>;
constinit Imported<int()> nvml_init(libnvml, "nvmlInit_v2");
constinit Imported<int()> nvml_shutdown(libnvml, "nvmlShutdown");
constinit Imported<int(const char*, void**)> nvml_device(libnvml,
                                                         "nvmlDeviceGetHandleByPciBusId_v2");
constinit ListProcesses nvml_compute_processes(libnvml, "nvmlDeviceGetComputeRunningProcesses_v2");
constinit ListProcesses nvml_graphics_processes(libnvml,
                                                "nvmlDeviceGetGraphicsRunningProcesses_v2");
constinit Imported<int(void*, NvmlSample*, unsigned*, std::uint64_t)> nvml_utilization(
    libnvml, "nvmlDeviceGetProcessUtilization");
constinit Imported<int(void*, NvmlRates*)> nvml_rates(libnvml, "nvmlDeviceGetUtilizationRates");
constinit Imported<int(void*, std::uint64_t*)> nvml_energy(libnvml,
                                                           "nvmlDeviceGetTotalEnergyConsumption");
constinit Imported<int(void*, unsigned*, unsigned*)> nvml_mig_mode(libnvml, "nvmlDeviceGetMigMode");

// NVML counts its initializations, and stays open until it has had as many shutdowns.
constinit bool nvml_is_open = false;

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

std::optional<std::vector<NvmlReading::Memory>> processesOf(void* device, ListProcesses& list) {
  const auto processes = listBy<NvmlProcess>(
      [&](NvmlProcess* room, unsigned* count) { return list(device, count, room); });
  if (!processes) return std::nullopt;
  std::vector<NvmlReading::Memory> memory;
  for (const NvmlProcess& process : *processes) {
    memory.push_back({static_cast<pid_t>(process.pid)});
    if (process.bytes != UINT64_MAX) memory.back().bytes = process.bytes;
  }
  return memory;
}

std::optional<std::vector<NvmlReading::Utilization>> utilizationOf(void* device,
                                                                   Nanos since_epoch) {
  const auto samples = listBy<NvmlSample>([&](NvmlSample* room, unsigned* count) {
    return nvml_utilization(device, room, count, static_cast<std::uint64_t>(since_epoch / 1us));
  });
  if (!samples) return std::nullopt;
  std::vector<NvmlReading::Utilization> utilization;
  for (const NvmlSample& each : *samples)
    utilization.push_back({static_cast<pid_t>(each.pid), each.cores, each.encoder, each.decoder});
  return utilization;
}

}  // namespace

std::optional<NvmlGpu> NvmlGpu::open(const std::string& address) {
  void* device = nullptr;
  try {
    nvml_is_open = nvml_is_open || nvml_init() == kNvmlSuccess;
    if (!nvml_is_open || nvml_device(address.c_str(), &device) != kNvmlSuccess) return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
  return NvmlGpu(device);
}

void NvmlGpu::closeAll() {
  if (std::exchange(nvml_is_open, false)) nvml_shutdown();
}

NvmlReading NvmlGpu::read() {
  NvmlReading reading{.compute = processesOf(device_, nvml_compute_processes),
                      .graphics = processesOf(device_, nvml_graphics_processes)};
  if (unsigned mig = 0, after_reset = 0; nvml_mig_mode(device_, &mig, &after_reset) == kNvmlSuccess)
    reading.mig = mig != 0;
  // An empty list of processes says nothing, unless the whole GPU can be asked too.
  if (NvmlRates rates{}; !reading.mig && nvml_rates(device_, &rates) == kNvmlSuccess) {
    reading.device_percent = rates.cores;
    reading.utilization =
        utilizationOf(device_, std::exchange(asked_since_epoch_, now().since_epoch));
  }
  if (std::uint64_t millijoules = 0; nvml_energy(device_, &millijoules) == kNvmlSuccess)
    reading.millijoules = millijoules;
  return reading;
}

RUNSLOT_JSON_DEFINE(NvmlReading::Utilization, pid, cores, encoder, decoder);
RUNSLOT_JSON_DEFINE(NvmlReading::Memory, pid, bytes);
RUNSLOT_JSON_DEFINE(NvmlReading, mig, utilization, device_percent, compute, graphics, millijoules);

}  // namespace runslot
