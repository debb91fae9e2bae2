#pragma once

#include "core/base/fd.h"
#include "core/kernel/envelope.h"

namespace runslot {

// cgroup v1 counts OOM kills on the leaf alone, which systemd removes as soon as it is empty. This
// reads the count when the kernel announces a kill, while the victim is still there.
class OomWatch {
 public:
  explicit OomWatch(const Envelope& envelope);

  // Readable when it is time to look.
  [[nodiscard]] int fd() const { return events_.get(); }
  void look();
  [[nodiscard]] std::optional<std::uint64_t> kills() const { return kills_; }

 private:
  Cgroup leaf_;
  UniqueFd events_;
  std::optional<std::uint64_t> kills_;
};

}  // namespace runslot
