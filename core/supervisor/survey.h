#pragma once

#include "core/base/background.h"
#include "core/kernel/file_use.h"
#include "core/kernel/threads.h"

namespace runslot {

// One look at each of a job's threads and processes.
struct Survey {
  Nanos active{};  // of the job, when it was made
  std::optional<Nanos> cpu;
  ThreadReadings threads;
  std::optional<FileUse> files;
};

// Makes surveys in a thread of their own, since a job can block the reader of its /proc files. A
// job also chooses how long one takes, so they are spaced out to a fixed cost.
class Surveyor {
 public:
  // Begins one if it is time to. `cpu` is all that the job's cgroup has used.
  void consider(const Cgroup& cgroup, Nanos active, Nanos cpu, const ThreadReadings& before);
  // The one that was begun, if it is ready within `patience`.
  [[nodiscard]] std::optional<Survey> take(Nanos patience);

 private:
  Background<Survey> survey_;
  std::optional<Nanos> last_;
  Nanos cpu_{};
  std::size_t files_read_ = 0;
};

}  // namespace runslot
