#include "core/kernel/drm_usage.h"

#include "core/base/files.h"

namespace runslot {
namespace {

// A job chooses how many it has.
constexpr std::size_t kMostDescriptorsRead = 4096;

// Of a value such as "12 ns" or "192 KiB".
double amountIn(const auto& client, const std::string& key) {
  const auto found = client.find(key);
  if (found == client.end()) return 0;
  std::string_view value = found->second;
  const double number = parseNumber<double>(takeUntil(value, ' ')).value_or(0);
  return number * (value == "KiB" ? 1 << 10 : value == "MiB" ? 1 << 20 : 1);
}

// A driver gives a region's use under one of these, or under several that say the same.
std::uint64_t deviceMemoryOf(const auto& client) {
  std::map<std::string, double> regions;
  for (const auto& [key, value] : client) {
    for (const std::string_view prefix : {"drm-resident-", "drm-memory-"}) {
      const std::string region = key.starts_with(prefix) ? key.substr(prefix.size()) : "";
      if (region.starts_with("vram") || region.starts_with("local"))
        regions[region] = amountIn(client, key);
    }
  }
  double bytes = 0;
  for (const auto& region : regions) bytes += region.second;
  return static_cast<std::uint64_t>(bytes);
}

}  // namespace

DrmGpu::DrmGpu(std::string address, Path root)
    : address_(std::move(address)), root_(std::move(root)) {
  // With these drivers, a job that has no client has surely not used the GPU.
  std::error_code none;
  const Path driver =
      read_symlink(root_ / "sys/bus/pci/devices" / address_ / "driver", none).filename();
  reports_ = driver == "amdgpu" || driver == "i915" || driver == "xe";
}

GpuReading DrmGpu::read(const std::set<pid_t>& own, double seconds) {
  Clients before = std::exchange(clients_, clientsOf(own));
  std::map<std::string, double> engines;  // the share of the time in which each worked for the job
  std::uint64_t memory = 0;
  for (const auto& [id, client] : clients_) {
    const Client& earlier = before[id];
    const auto grown = [&, &client = client](const std::string& key) {
      return std::max(amountIn(client, key) - amountIn(earlier, key), 0.0);
    };
    for (const auto& entry : client) {
      const std::string& key = entry.first;
      if (key.starts_with("drm-engine-") && !key.starts_with("drm-engine-capacity-")) {
        engines[key] += grown(key) / 1e9 / seconds;
      } else if (key.starts_with("drm-total-cycles-")) {
        const std::string used = "drm-cycles-" + key.substr(key.rfind('-') + 1);
        engines[used] += earlier.empty() ? 0 : grown(used) / std::max(grown(key), 1.0);
      }
    }
    memory += deviceMemoryOf(client);
  }
  reports_ = reports_ || !engines.empty();
  GpuReading reading{.joules = joulesIn(seconds)};
  if (!reports_ || bypassed_) return reading;
  reading.busy = 0;
  for (const auto& engine : engines)
    reading.busy = std::max(*reading.busy, std::min(engine.second, 1.0));
  reading.memory_bytes = memory;
  return reading;
}

DrmGpu::Clients DrmGpu::clientsOf(const std::set<pid_t>& own) {
  Clients clients;
  std::size_t count = 0;
  for (const pid_t pid : own) {
    const Path process = root_ / "proc" / fmt::to_string(pid);
    for (const std::string& fd : listFolder(process / "fd")) {
      if (++count > kMostDescriptorsRead) {
        bypassed_ = true;
        return clients;
      }
      std::error_code gone;
      const Path file = read_symlink(process / "fd" / fd, gone);
      bypassed_ = bypassed_ || file == "/dev/kfd";
      // A container may have the device under any name.
      if (!file.native().starts_with("/dev/")) continue;
      const std::string text = readIfPresent(process / "fdinfo" / fd).value_or("");
      Client client;
      for (auto line : split(text, '\n')) {
        const std::string key(takeUntil(line, ':'));
        client[key] = trim(line);
      }
      // Processes that share a descriptor are one client.
      if (client["drm-pdev"] == address_) clients[client["drm-client-id"]] = client;
    }
  }
  return clients;
}

// Intel's drivers count microjoules, and AMD's gives microwatts.
std::optional<double> DrmGpu::joulesIn(double seconds) {
  const Path sensors = root_ / "sys/bus/pci/devices" / address_ / "hwmon";
  const auto micros = [&](const char* file) -> std::optional<double> {
    try {
      for (const std::string& sensor : listFolder(sensors)) {
        if (const auto found =
                parseNumber<double>(trim(readIfPresent(sensors / sensor / file).value_or(""))))
          return *found / 1e6;
      }
    } catch (const Error&) {  // as while the GPU sleeps
    }
    return std::nullopt;
  };
  const auto before = std::exchange(joules_, micros("energy1_input"));
  if (joules_)
    return before && joules_ >= before ? std::optional(*joules_ - *before) : std::nullopt;
  auto watts = micros("power1_average");
  if (!watts) watts = micros("power1_input");
  return watts ? std::optional(*watts * seconds) : std::nullopt;
}

}  // namespace runslot
