#include "core/supervisor/gpu_reader.h"

#include <sys/prctl.h>

#include <csignal>

#include "core/base/log.h"
#include "core/base/sockets.h"
#include "core/base/subprocess.h"

namespace runslot {
namespace {

int jobsWith(const Gpu& gpu, const NodeState& node, std::string_view own_key) {
  return 1 + static_cast<int>(
                 std::count_if(node.grants.begin(), node.grants.end(), [&](const Grant& grant) {
                   return grant.run != own_key &&
                          std::count(grant.gpus.begin(), grant.gpus.end(), gpu.address) > 0;
                 }));
}

bool isOfAJob(pid_t pid) {
  return ownerOfCgroup(readIfPresent(fmt::format("/proc/{}/cgroup", pid)).value_or(""))
      .run.has_value();
}

void noteOwners(GpuSample& sample, const std::set<pid_t>& own) {
  const NvmlReading& nvml = *sample.nvml;
  const auto note = [&](const auto& processes) {
    if (!processes) return;
    for (const auto& process : *processes) {
      if (own.contains(process.pid)) {
        sample.own.insert(process.pid);
      } else if (isOfAJob(process.pid)) {
        sample.of_other_jobs.insert(process.pid);
      }
    }
  };
  note(nvml.utilization);
  note(nvml.compute);
  note(nvml.graphics);
}

// Sends a line for each reading of each GPU, until the other end is closed.
void readGpus(const StateDir& dir, const Run& run, const UniqueFd& socket) {
  const auto send = [&](const GpuSample& sample) {
    const std::string line = dump(sample) + '\n';
    return ::send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line);
  };
  std::vector<std::optional<NvmlGpu>> drivers;
  for (const Gpu& gpu : run.watched_gpus) {
    auto& nvml = drivers.emplace_back(NvmlGpu::open(gpu.address));
    // The first reading only says where the counters stand.
    if (nvml && !send({.gpu = drivers.size() - 1, .nvml = nvml->read()})) return;
  }
  const Nanos began = uptime();
  std::vector<pid_t> pids;
  for (Nanos last = began;;) {
    std::this_thread::sleep_for(std::clamp<Nanos>((last - began) / 12, 500ms, 5s));
    const Nanos before = std::exchange(last, uptime());
    // A process that has ended since the reading before may have worked in between.
    std::set<pid_t> own(pids.begin(), pids.end());
    pids = run.envelope.cgroup.pids();
    own.insert(pids.begin(), pids.end());
    const NodeState node = dir.loadNode().value_or(NodeState{});
    for (std::size_t index = 0; index < drivers.size(); ++index) {
      const Gpu& gpu = run.watched_gpus[index];
      GpuSample sample{
          .gpu = index, .since = before, .until = last, .jobs = jobsWith(gpu, node, run.key)};
      if (drivers[index]) {
        sample.nvml = drivers[index]->read();
        noteOwners(sample, own);
      } else {
        sample.drm = readDrmClients(gpu.address, own);
      }
      // A driver may forget a process at its exit, and the job's last moments would look idle.
      if (!run.envelope.cgroup.populated()) break;
      if (!send(sample)) return;
    }
  }
}

}  // namespace

GpuReader::GpuReader(const StateDir& dir, const Run& run) {
  std::array ends = socketPair();
  const pid_t pid = forkDetached("runslot-gpus", {ends[1].get()});
  if (pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::_exit(attempt("read a job's GPUs", [&] { readGpus(dir, run, ends[1]); }) ? 0 : 1);
  }
  socket_ = std::move(ends[0]);
  reader_ = Process::of(pid);
}

// Nobody waits for its end, which a driver can hold up.
GpuReader::~GpuReader() { reader_.signal(SIGKILL); }

std::vector<GpuSample> GpuReader::collect(const Run& run) {
  std::array<char, 1024> text{};
  for (ssize_t size = 0;
       (size = ::recv(socket_.get(), text.data(), text.size(), MSG_DONTWAIT)) > 0;)
    unread_.append(text.data(), static_cast<std::size_t>(size));
  const std::string whole = unread_.substr(0, unread_.rfind('\n') + 1);
  unread_.erase(0, whole.size());
  std::vector<GpuSample> samples;
  for (const auto line : split(whole, '\n')) {
    auto sample = parseStored<GpuSample>(line);
    if (!sample) continue;
    sample->active =
        run.start && !run.suspension.inForce() && sample->since >= run.start->time.uptime;
    samples.push_back(std::move(*sample));
  }
  return samples;
}

}  // namespace runslot
