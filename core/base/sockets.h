#pragma once

#include <sys/socket.h>

#include <array>
#include <optional>

#include "core/base/fd.h"
#include "core/base/text.h"

// Local sockets that carry whole messages.
namespace runslot {

inline constexpr int kLongestBacklog = 128;

// Any user may connect. A file of that name is replaced.
[[nodiscard]] UniqueFd listenAt(const Path& file);

struct Connection {
  UniqueFd socket;
  ucred peer{};  // as the kernel knows it
};

// Never waits.
[[nodiscard]] std::optional<Connection> acceptConnection(const UniqueFd& listener);

[[nodiscard]] std::array<UniqueFd, 2> socketPair(int type = SOCK_STREAM);

void sendDescriptor(const UniqueFd& socket, int fd);
// Invalid if the other end closes without sending one.
[[nodiscard]] UniqueFd receiveDescriptor(const UniqueFd& socket);

}  // namespace runslot
