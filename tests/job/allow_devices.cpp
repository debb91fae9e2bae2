// Lets a cgroup v2 open every device, behind the back of its runtime, as a GPU hook does for one.
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

namespace {

long bpf(int command, bpf_attr& call) { return ::syscall(SYS_bpf, command, &call, sizeof call); }

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto cgroup = static_cast<std::uint32_t>(::open(argv[1], O_RDONLY));
  std::array<std::uint32_t, 8> programs{};
  bpf_attr query{};
  query.query.target_fd = cgroup;
  query.query.attach_type = BPF_CGROUP_DEVICE;
  query.query.prog_ids = reinterpret_cast<std::uintptr_t>(programs.data());
  query.query.prog_cnt = programs.size();
  if (bpf(BPF_PROG_QUERY, query) != 0) return 1;
  for (std::uint32_t index = 0; index < query.query.prog_cnt; ++index) {
    bpf_attr find{};
    find.prog_id = programs[index];
    bpf_attr detach{};
    detach.target_fd = cgroup;
    detach.attach_bpf_fd = static_cast<std::uint32_t>(bpf(BPF_PROG_GET_FD_BY_ID, find));
    detach.attach_type = BPF_CGROUP_DEVICE;
    if (bpf(BPF_PROG_DETACH, detach) != 0) return 1;
  }
  return 0;
}
