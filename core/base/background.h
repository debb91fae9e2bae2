#pragma once

#include <malloc.h>

#include <future>
#include <optional>

#include "core/base/clock.h"

namespace runslot {

// One piece of work at a time, in a thread of its own. It is for reading what can block for ever,
// so nobody waits for the thread to end, and the work must own all that it uses.
template <typename Result>
class Background {
 public:
  [[nodiscard]] bool pending() const { return result_.valid(); }

  template <typename Work>
  void begin(Work work) {
    ::mallopt(M_ARENA_MAX, 1);  // the thread would get a heap of its own
    std::packaged_task<Result()> task(std::move(work));
    auto result = task.get_future();
    std::thread(std::move(task)).detach();
    result_ = std::move(result);
  }

  // The result, if it is ready within `patience`. Throws what the work threw.
  [[nodiscard]] std::optional<Result> take(Nanos patience) {
    if (!pending() || result_.wait_for(patience) != std::future_status::ready) return std::nullopt;
    return result_.get();
  }

 private:
  std::future<Result> result_;
};

}  // namespace runslot
