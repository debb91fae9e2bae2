#include "core/base/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>

#include "core/base/error.h"

namespace runslot {
namespace {

// One byte, with room for one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

UniqueFd listenAt(const Path& file) {
  UniqueFd listener(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  file.native().copy(address.sun_path, sizeof address.sun_path - 1);
  ::unlink(file.c_str());
  if (::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::chmod(file.c_str(), 0666) != 0 || ::listen(listener.get(), kLongestBacklog) != 0)
    throwErrno("listen at", file);
  return listener;
}

std::optional<Connection> acceptConnection(const UniqueFd& listener) {
  Connection connection{
      UniqueFd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK))};
  socklen_t size = sizeof connection.peer;
  if (::getsockopt(connection.socket.get(), SOL_SOCKET, SO_PEERCRED, &connection.peer, &size) != 0)
    return std::nullopt;
  return connection;
}

UniqueFd connectToLoopback(bool is_ipv6, std::uint16_t port) {
  UniqueFd socket(::socket(is_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{.tv_usec = 100'000};
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const auto reaches = [&](const auto& address) {
    return ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
           0;
  };
  if (!(is_ipv6 ? reaches(sockaddr_in6{AF_INET6, htons(port), 0, in6addr_loopback})
                : reaches(sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}})))
    throwErrno("connect to", fmt::format("the local port {}", port));
  return socket;
}

std::array<UniqueFd, 2> socketPair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throwErrno("create", "a socket");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

void sendDescriptor(const UniqueFd& socket, int fd) {
  DescriptorMessage message;
  const cmsghdr rights{
      .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(message.control.data(), &rights, sizeof rights);
  std::memcpy(message.control.data() + CMSG_LEN(0), &fd, sizeof fd);
  if (::sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) < 0)
    throwErrno("send", "a descriptor");
}

UniqueFd receiveDescriptor(const UniqueFd& socket) {
  DescriptorMessage message;
  int fd = -1;
  if (::recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC) > 0 &&
      message.header.msg_controllen >= CMSG_LEN(sizeof fd))
    std::memcpy(&fd, message.control.data() + CMSG_LEN(0), sizeof fd);
  return UniqueFd(fd);
}

}  // namespace runslot
