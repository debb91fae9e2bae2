#include "core/kinds/plain/slot_query.h"

#include "core/base/log.h"

namespace runslot {
namespace {

// A swamped startd drops a query after 20 s.
constexpr int kMostQueries = 3;
constexpr Nanos kLongestQuery = 30s;

}  // namespace

void SlotQuery::begin() {
  if (tries_ == 0) ask();
}

void SlotQuery::renew() {
  if (!answer_.job.id) tries_ = pending() ? 1 : 0;
  begin();
}

void SlotQuery::ask() {
  call_.reset();
  if (++tries_ > kMostQueries || !starter_.slot || starter_.startd.empty()) return;
  deadline_ = uptime() + kLongestQuery;
  attempt("ask the startd for a slot's job", [&] {
    call_.emplace(slotQuery(starter_.startd, *starter_.slot), "", starter_.environment);
  });
}

bool SlotQuery::advance() {
  if (!call_) return false;
  if (waitReadable(call_->fd(), 0s)) {
    const SlotAd ad = parseSlotAd(call_->result().out, *starter_.slot);
    call_.reset();
    if (!starter_.process.alive()) return false;  // the slot may have its next job by now
    if (!(answer_ = ad).job.id) ask();
  } else if (uptime() >= deadline_) {
    ask();
  }
  return answer_.job.id.has_value();
}

}  // namespace runslot
