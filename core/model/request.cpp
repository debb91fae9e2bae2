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
          newest(memory_nodes, update.memory_nodes),
          cpuset_is_shared};
}

std::optional<std::string> storedName(const std::optional<std::string>& text) {
  constexpr std::size_t longest = 1024;
  if (!text) return text;
  return Json::parse(dump(text->substr(0, longest))).get<std::string>();
}

std::string scheddOf(const std::optional<std::string>& global_id) {
  return global_id ? global_id->substr(0, global_id->find('#')) : "";
}

std::optional<std::string> clusterOf(const std::optional<std::string>& job_id) {
  return job_id ? job_id->substr(0, job_id->find('.')) : job_id;
}

std::optional<Path> slotFolder(const Path& scratch) {
  if (!scratch.is_absolute() || scratch != scratch.lexically_normal()) return std::nullopt;
  for (const Path& folder : {scratch, scratch.parent_path()}) {
    const std::string name = folder.filename();
    if (name.starts_with("dir_") && parseNumber<unsigned>(name.substr(4))) return folder;
  }
  return std::nullopt;
}

bool isEngineId(std::string_view id) {
  return id.size() == 64 && id.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string newKey() {
  return fmt::format("{:0{}x}{}", now().since_epoch / 1ms, kKeyTimeDigits, randomHex(12));
}

std::string displayName(std::string_view id, const std::optional<std::string>& name) {
  return name.value_or(std::string(id.substr(0, 12)));
}

std::string shortId(std::string_view key) { return std::string(key.substr(kKeyTimeDigits)); }

Nanos ageOfKey(std::string_view key) {
  const auto made = parseNumber<std::int64_t>(key.substr(0, kKeyTimeDigits), 16).value_or(0);
  return now().since_epoch - made * 1ms;
}

RUNSLOT_JSON_DEFINE(Job, scheduler, id, owner, slot, global_id, group, memory_bytes,
                    in_backfill_slot, name, image, batch);
RUNSLOT_JSON_DEFINE(Resources, shares, quota_usec, period_usec, cpuset, memory_limit_bytes,
                    real_time, needs_mirror, memory_nodes, cpuset_is_shared);

}  // namespace runslot
