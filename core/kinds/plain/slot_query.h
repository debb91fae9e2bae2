#pragma once

#include "core/base/subprocess.h"
#include "core/condor/identity.h"
#include "core/kinds/plain/starter.h"

namespace runslot {

// Asks the startd whose job a starter has, which only the startd knows. It may be slow to answer,
// so nothing here waits for it.
class SlotQuery {
 public:
  explicit SlotQuery(const Starter& starter) : starter_(starter) {}

  // Only the first call does anything.
  void begin();
  // Begins afresh unless it has its answer, since a startd that was swamped may answer by now.
  void renew();
  // Whether the query has begun, and has neither been answered nor timed out.
  [[nodiscard]] bool pending() const { return call_.has_value(); }
  // While the query is pending, call advance() when this descriptor is readable, and at least once
  // a second.
  [[nodiscard]] int fd() const { return call_ ? call_->fd() : -1; }
  // True if the answer has just come.
  bool advance();

  [[nodiscard]] const SlotAd& answer() const { return answer_; }

 private:
  void ask();

  const Starter& starter_;
  std::optional<BackgroundCall> call_;
  int tries_ = 0;
  Nanos deadline_{};
  SlotAd answer_;
};

}  // namespace runslot
