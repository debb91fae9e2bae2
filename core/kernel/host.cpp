#include "core/kernel/host.h"

#include <pwd.h>
#include <sys/utsname.h>

#include <set>

#include "core/base/files.h"

namespace runslot {
namespace {

CpuSet systemCpus(std::string_view list) {
  const Path file = Path("/sys/devices/system/cpu") / list;
  return CpuSet::parse(readIfPresent(file).value_or(""), file.native());
}

}  // namespace

const std::string& bootId() {
  static const std::string id(trim(readFile("/proc/sys/kernel/random/boot_id")));
  return id;
}

std::string userName(uid_t uid) {
  const passwd* entry = ::getpwuid(uid);
  return entry != nullptr ? entry->pw_name : fmt::to_string(uid);
}

std::string hostName() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

CpuSet onlineCpus() { return systemCpus("online"); }
CpuSet presentCpus() { return systemCpus("present"); }
CpuSet isolatedCpus() { return systemCpus("isolated"); }

std::string describeProcessor(std::string_view cpuinfo, int cpus_present) {
  std::set<std::string> models;
  for (auto line : split(cpuinfo, '\n')) {
    const auto key = trim(takeUntil(line, ':'));
    if (key == "model name" || key == "cpu") models.emplace(trim(line));  // x86, POWER
    if (key == "model" || key == "CPU implementer" || key == "CPU part") {
      models.insert(fmt::format("{} {}", key, trim(line)));
    }
  }
  return fmt::format("{} x {}", cpus_present, fmt::join(models, ", "));
}

std::string processorIdentity() {
  return describeProcessor(readFile("/proc/cpuinfo"), presentCpus().size());
}

Nanos nodeBusyTime() {
  const std::string text = readFile("/proc/stat");
  std::string_view rest = text;
  const auto fields = split(takeUntil(rest, '\n'), ' ');
  std::int64_t ticks = 0;
  for (const std::size_t field : {1U, 2U, 3U, 6U, 7U}) {  // user, nice, system, irq, softirq
    ticks += parseNumber<std::int64_t>(fields.at(field)).value_or(0);
  }
  return Nanos(1s) / ::sysconf(_SC_CLK_TCK) * ticks;
}

// The kernel only samples busy time, but measures idle time exactly. Time that a hypervisor steals
// counts as not busy.
BusyTimes parseBusyTimes(std::string_view proc_stat, Nanos time) {
  const Nanos tick = Nanos(1s) / ::sysconf(_SC_CLK_TCK);
  BusyTimes times;
  while (proc_stat.starts_with("cpu")) {
    const auto fields = split(takeUntil(proc_stat, '\n'), ' ');
    const auto cpu = parseNumber<int>(fields[0].substr(3));
    if (!cpu || fields.size() < 9) continue;
    Nanos& busy = times[*cpu] = time;
    for (const std::size_t field : {4U, 5U, 8U})  // idle, iowait, steal
      busy -= tick * parseNumber<std::int64_t>(fields[field]).value_or(0);
  }
  return times;
}

BusyTimes readBusyTimes(const CpuSet& only) {
  BusyTimes times = readBusyTimes();
  std::erase_if(times, [&](const auto& cpu) { return !only.contains(cpu.first); });
  return times;
}

BusyTimes readBusyTimes() {
  // Read our clock right beside the kernel's figures, and not after whatever this call has to wait
  // for.
  const UniqueFd fd = openFile("/proc/stat", O_RDONLY);
  const Nanos time = uptime();
  return parseBusyTimes(readAll(fd.get(), "/proc/stat"), time);
}

}  // namespace runslot
