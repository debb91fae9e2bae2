#pragma once

#include <sys/socket.h>

#include <array>
#include <optional>

#include "core/base/fd.h"
#include "core/base/text.h"

// Sockets between the processes of one host.
namespace runslot {

inline constexpr int kLongestBacklog = 128;

// A listening socket that carries whole messages, and to which any user may connect. A file of that
// name is replaced.
[[nodiscard]] UniqueFd listenAt(const Path& file);

struct Connection {
  UniqueFd socket;
  ucred peer{};  // as the kernel knows it
};

// Never waits.
[[nodiscard]] std::optional<Connection> acceptConnection(const UniqueFd& listener);

// A TCP connection that sends each write at once. Throws if it is not accepted within 0.1 s.
[[nodiscard]] UniqueFd connectToLoopback(bool is_ipv6, std::uint16_t port);

[[nodiscard]] std::array<UniqueFd, 2> socketPair(int type = SOCK_STREAM);

void sendDescriptor(const UniqueFd& socket, int fd);
// Invalid if the other end closes without sending one.
[[nodiscard]] UniqueFd receiveDescriptor(const UniqueFd& socket);

}  // namespace runslot
