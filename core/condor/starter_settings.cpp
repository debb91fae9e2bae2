#include "core/condor/starter_settings.h"

#include <sys/stat.h>

#include "core/base/files.h"
#include "core/base/json.h"
#include "core/base/lock.h"
#include "core/base/subprocess.h"

namespace runslot {
namespace {

constexpr Nanos kLongestAnswer = 60s;

struct Answers {
  Strings sources;  // the files that HTCondor reads
  std::string stamp;
  Nanos asked{};
  std::map<std::string, std::string> values;
};
RUNSLOT_JSON_DEFINE(Answers, sources, stamp, asked, values);

std::string askHTCondor(const StarterSettings& settings, const std::string& word) {
  Strings argv{findProgram("condor_config_val").value_or("condor_config_val"), "-subsystem",
               "STARTER"};
  if (!settings.local_name.empty()) argv.insert(argv.end(), {"-local-name", settings.local_name});
  argv.push_back(word);
  const Captured result = capture(argv, kLongestAnswer, "", settings.environment);
  if (result.code == 0) return std::string(trim(result.out));
  if (result.err.find("Not defined") != std::string::npos) return "";
  throw Error("condor_config_val failed", std::string(trim(result.err)));
}

// Changes with the environment, with each file, and with each folder that could get another file.
// A source that is a program's output can change at any time.
std::string stampOf(const StarterSettings& settings, const Strings& sources) {
  std::string text;
  for (const std::string& entry : settings.environment) {
    if (entry.find("_AFFINITY=") == std::string::npos) text += entry + '\n';  // one for each job
  }
  for (const Path source : sources) {
    if (source.native().ends_with('|')) text += fmt::to_string(uptime().count());
    for (const Path& each : {source, source.parent_path()}) {
      struct stat status {};
      ::stat(each.c_str(), &status);
      text +=
          fmt::format("{} {} {}\n", status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
  }
  return digest(text);
}

}  // namespace

std::string StarterSettings::valueOf(const std::string& name) const {
  makeFolder(cache, 0700);
  const Path file = cache / digest(local_name);
  // Of many starters that begin at once, only one asks.
  const Lock turn(fmt::format("{}.lock", file), 3 * kLongestAnswer);
  Answers answers = readStored<Answers>(file).value_or(Answers{});
  if (answers.stamp != stampOf(*this, answers.sources) || uptime() - answers.asked > 1h) {
    answers = {.asked = uptime()};
    const std::string list = askHTCondor(*this, "-config");
    for (const auto line : split(list, '\n')) {
      if (!trim(line).ends_with(':')) answers.sources.emplace_back(trim(line));
    }
    answers.stamp = stampOf(*this, answers.sources);
  }
  if (!answers.values.contains(name)) {
    answers.values[name] = askHTCondor(*this, name);
    replaceFile(file, dump(answers));
  }
  return answers.values[name];
}

}  // namespace runslot
