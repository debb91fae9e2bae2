#include "core/model/request.h"

#include "core/base/random.h"

namespace runslot {
namespace {

constexpr int kKeyTimeDigits = 12;

}  // namespace

Resources Resources::updatedBy(const Resources& update) const {
  const auto newest = []<typename T>(const T& before, const T& after) {
    return after == T{} ? before : after;
  };
  return {newest(shares, update.shares),
          newest(quota_usec, update.quota_usec),
          newest(period_usec, update.period_usec),
          newest(cpuset, update.cpuset),
          newest(memory_limit_bytes, update.memory_limit_bytes),
          {newest(real_time.runtime_usec, update.real_time.runtime_usec),
           newest(real_time.period_usec, update.real_time.period_usec)},
          needs_mirror || update.needs_mirror,
          newest(memory_nodes, update.memory_nodes)};
}

std::string newKey() {
  return fmt::format("{:0{}x}{}", now().since_epoch / 1ms, kKeyTimeDigits, randomHex(12));
}

std::string shortId(std::string_view key) { return std::string(key.substr(kKeyTimeDigits)); }

Nanos ageOfKey(std::string_view key) {
  const auto made = parseNumber<std::int64_t>(key.substr(0, kKeyTimeDigits), 16).value_or(0);
  return now().since_epoch - made * 1ms;
}

RUNSLOT_JSON_DEFINE(Job, scheduler, id, owner, slot, global_id, group, memory_bytes,
                    in_backfill_slot);
RUNSLOT_JSON_DEFINE(Resources, shares, quota_usec, period_usec, cpuset, memory_limit_bytes,
                    real_time, needs_mirror, memory_nodes);

}  // namespace runslot
