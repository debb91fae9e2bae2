#include "core/store/scores.h"

#include "core/base/files.h"
#include "core/base/lock.h"
#include "core/kernel/host.h"

namespace runslot {
namespace {

struct ScoreFile {
  std::string processor;
  Scores scores;
};
RUNSLOT_JSON_DEFINE(ScoreFile, processor, scores);

// Reading /proc/cpuinfo takes tens of milliseconds on a large node, so it is done once a boot.
std::string rememberedProcessor(const Path& state_dir) {
  const std::string stamp = fmt::format("{} {}\n", bootId(), presentCpus());
  const Path file = state_dir / "processor";
  if (const auto known = readIfPresent(file); known && known->starts_with(stamp))
    return known->substr(stamp.size());
  std::string identity = processorIdentity();
  const Lock turn(state_dir / "runs.lock", "processor", 1s);
  replaceFile(file, stamp + identity);
  return identity;
}

}  // namespace

std::optional<double> findScore(const Path& file, std::string_view name, const Path& state_dir) {
  const ScoreFile stored = readStored<ScoreFile>(file).value_or(ScoreFile{});
  for (const auto& [known, score] : stored.scores) {
    if (sameWord(known, name) && score.value.is_number() && score.value > 0 &&
        stored.processor == rememberedProcessor(state_dir))
      return score.value.get<double>();
  }
  return std::nullopt;
}

Scores loadScores(const Path& file) {
  const auto stored = readStored<ScoreFile>(file);
  return stored && stored->processor == processorIdentity() ? stored->scores : Scores{};
}

void publishScores(const Path& file, const std::map<std::string, Json>& values, bool noisy) {
  ScoreFile stored{processorIdentity(), loadScores(file)};
  for (const auto& [name, value] : values) {
    std::erase_if(stored.scores,
                  [&name = name](const auto& old) { return sameWord(old.first, name); });
    stored.scores[name] = {value, rfc3339(now().since_epoch), noisy};
  }
  makeFolder(file.parent_path(), 0755);
  replaceFile(file, dump(stored, 2) + '\n', {0644, Keep::synced});
}

Strings missingScores(const Strings& required, const Scores& scores) {
  Strings missing = required;
  for (const auto& score : scores) {
    std::erase_if(missing, [&](const std::string& name) { return sameWord(name, score.first); });
  }
  return missing;
}

}  // namespace runslot
