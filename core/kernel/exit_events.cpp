#include "core/kernel/exit_events.h"

#include <arpa/inet.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <cstring>

#include "core/base/error.h"

namespace runslot {
namespace {

// The kernel's proc_event for an exit. EL9's linux/cn_proc.h, which defines it, is not valid C++.
struct ExitEvent {
  std::uint32_t what, cpu;
  std::uint64_t timestamp_ns;
  pid_t process_pid, process_tgid;
  std::uint32_t exit_code, exit_signal;
  pid_t parent_pid, parent_tgid;
};

constexpr std::uint32_t kExitEvent = 0x80000000;  // PROC_EVENT_EXIT
constexpr std::size_t kEventOffset = NLMSG_HDRLEN + sizeof(cn_msg);

sock_filter statement(int code, std::size_t value) {
  return {static_cast<std::uint16_t>(code), 0, 0, static_cast<std::uint32_t>(value)};
}

sock_filter load(std::size_t offset) {
  return statement(BPF_LD | BPF_W | BPF_ABS, kEventOffset + offset);
}

// A filter loads words in the byte order of the network.
sock_filter jumpIfEqual(std::uint32_t value, std::size_t if_so, std::uint8_t if_not) {
  return {BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint8_t>(if_so), if_not, htonl(value)};
}

// The events carry the pids of the host, and go only to its network namespace.
bool isOnHost() {
  constexpr ino_t first_pid_namespace = 0xEFFFFFFC;
  struct stat status {};
  return ::stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == first_pid_namespace;
}

}  // namespace

bool needsExitEvents() {
  utsname kernel{};
  ::uname(&kernel);
  return ::strverscmp(kernel.release, "6.15") < 0 && ::geteuid() == 0 && isOnHost();
}

UniqueFd listenForExits() {
  UniqueFd socket(
      ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR));
  if (!socket) throwErrno("open", "the process connector");
  filterExits(socket, {});
  const int room = 4 << 20;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);

  const std::uint32_t listen = 1;  // PROC_CN_MCAST_LISTEN
  std::array<char, kEventOffset + sizeof listen> message{};
  const nlmsghdr header{.nlmsg_len = sizeof message, .nlmsg_type = NLMSG_DONE};
  const cn_msg address{.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof listen};
  std::memcpy(message.data(), &header, sizeof header);
  std::memcpy(message.data() + NLMSG_HDRLEN, &address, sizeof address);
  std::memcpy(message.data() + kEventOffset, &listen, sizeof listen);
  const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&group), sizeof group) != 0 ||
      ::send(socket.get(), message.data(), message.size(), 0) < 0)
    throwErrno("listen to", "the process connector");
  return socket;
}

void filterExits(const UniqueFd& socket, const std::vector<pid_t>& pids) {
  const sock_filter drop = statement(BPF_RET | BPF_K, 0);
  const sock_filter load_process = load(offsetof(ExitEvent, process_tgid));
  // Each thread has an exit event. We take the main thread's, and any other thread's that has a
  // status, since the main thread may have exited long before the process.
  std::vector<sock_filter> program{load(offsetof(ExitEvent, what)),
                                   jumpIfEqual(kExitEvent, 1, 0),
                                   drop,
                                   load(offsetof(ExitEvent, exit_code)),
                                   jumpIfEqual(0, 0, 5),
                                   load(offsetof(ExitEvent, process_pid)),
                                   statement(BPF_MISC | BPF_TAX, 0),
                                   load_process,
                                   {BPF_JMP | BPF_JEQ | BPF_X, 1, 0, 0},
                                   drop,
                                   load_process};
  // A jump reaches 255 instructions, so each group of that many pids has its own "accept"
  // instruction.
  for (std::size_t index = 0; index < pids.size(); ++index) {
    const std::size_t left = std::min(254 - index % 255, pids.size() - 1 - index);
    program.push_back(
        jumpIfEqual(static_cast<std::uint32_t>(pids[index]), left, left == 0 ? 1 : 0));
    if (left == 0) program.push_back(statement(BPF_RET | BPF_K, UINT32_MAX));
  }
  program.push_back(drop);
  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  if (::setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) != 0)
    throwErrno("filter", "the process connector");
}

std::map<pid_t, int> takeExits(const UniqueFd& socket) {
  std::map<pid_t, int> statuses;
  std::array<char, kEventOffset + sizeof(ExitEvent)> message{};
  // ENOBUFS says once that events were dropped, and the others still follow.
  for (ssize_t size = 0;
       (size = ::recv(socket.get(), message.data(), message.size(), 0)) > 0 || errno == ENOBUFS;) {
    ExitEvent event{};
    std::memcpy(&event, message.data() + kEventOffset, sizeof event);
    if (size > 0) statuses[event.process_tgid] = static_cast<int>(event.exit_code);
  }
  return statuses;
}

}  // namespace runslot
