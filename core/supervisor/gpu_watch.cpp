#include "core/supervisor/gpu_watch.h"

#include <sys/prctl.h>

#include <csignal>

#include "core/base/log.h"
#include "core/base/sockets.h"
#include "core/base/subprocess.h"
#include "core/kernel/drm_usage.h"
#include "core/kernel/nvml.h"

namespace runslot {
namespace {

int jobsWith(const Gpu& gpu, const NodeState& node, std::string_view own_key) {
  return 1 + static_cast<int>(
                 std::count_if(node.grants.begin(), node.grants.end(), [&](const Grant& grant) {
                   return grant.run != own_key &&
                          std::count(grant.gpus.begin(), grant.gpus.end(), gpu.address) > 0;
                 }));
}

// Sends a message for each reading of each GPU, until the other end is closed.
void readGpus(const StateDir& dir, const Run& run, const UniqueFd& socket) {
  std::vector<std::pair<std::optional<NvmlGpu>, DrmGpu>> drivers;
  for (const Gpu& gpu : run.watched_gpus) {
    auto& nvml = drivers.emplace_back(NvmlGpu::open(gpu.address), gpu.address).first;
    if (nvml) std::ignore = nvml->read({});
  }
  const Nanos began = uptime();
  std::vector<pid_t> pids;
  for (Nanos last = began;;) {
    std::this_thread::sleep_for(std::clamp<Nanos>((last - began) / 12, 500ms, 5s));
    const Nanos before = std::exchange(last, uptime());
    const double seconds = toSeconds(last - before);
    // A process that has ended since the reading before may have worked in between.
    std::set<pid_t> own(pids.begin(), pids.end());
    pids = run.envelope.cgroup.pids();
    own.insert(pids.begin(), pids.end());
    const NodeState node = dir.loadNode().value_or(NodeState{});
    for (std::size_t index = 0; index < drivers.size(); ++index) {
      auto& [nvml, drm] = drivers[index];
      GpuReading reading = nvml ? nvml->read(own) : drm.read(own, seconds);
      // A driver may forget a process at its exit, and the job's last moments would look idle.
      if (!run.envelope.cgroup.populated()) break;
      reading.seconds = seconds;
      reading.jobs = jobsWith(run.watched_gpus[index], node, run.key);
      const std::string message = dump({{"gpu", index}, {"since", before}, {"reading", reading}});
      if (::send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL) < 0) return;
    }
  }
}

}  // namespace

GpuWatch::GpuWatch(const StateDir& dir, const Run& run) : meters_(run.watched_gpus.size()) {
  std::array ends = socketPair(SOCK_SEQPACKET);
  const pid_t pid = forkDetached("runslot-gpus", {ends[1].get()});
  if (pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::_exit(attempt("read a job's GPUs", [&] { readGpus(dir, run, ends[1]); }) ? 0 : 1);
  }
  socket_ = std::move(ends[0]);
  reader_ = Process::of(pid);
}

// Nobody waits for its end, which a driver can hold up.
GpuWatch::~GpuWatch() { reader_.signal(SIGKILL); }

void GpuWatch::collect(const Run& run) {
  const bool active = run.start && !run.suspension.inForce();
  std::array<char, 1024> text{};
  for (ssize_t size = 0;
       (size = ::recv(socket_.get(), text.data(), text.size(), MSG_DONTWAIT)) > 0;) {
    const auto message = parseStored({text.data(), static_cast<std::size_t>(size)});
    if (message && active && message->at("since").get<Nanos>() >= run.start->time.uptime)
      meters_.at(message->at("gpu")).add(message->at("reading"));
  }
}

}  // namespace runslot
