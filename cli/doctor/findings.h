#pragma once

#include <string>
#include <vector>

#include "core/store/config_source.h"

namespace runslot {

enum class Level { ok, warning, error };
constexpr auto namesOf(Level /*tag*/) { return nameList("ok", "warning", "error"); }

struct Diagnosis {
  std::string check;
  Level level = Level::ok;
  std::string message;
  std::optional<std::string> remedy;
};

class Findings {
 public:
  // Runs one check. An error that it throws is its finding.
  template <typename Step>
  void check(const std::string& name, Step step) {
    name_ = name;
    try {
      step();
    } catch (const Error& error) {
      fail(error.problem(), error.remedy());
    } catch (const std::exception& error) {
      fail(error.what(), "check the path in this message");
    }
  }

  void pass(const std::string& message) { all_.push_back({name_, Level::ok, message, {}}); }
  void warn(const std::string& message, const std::string& remedy) {
    all_.push_back({name_, Level::warning, message, remedy});
  }
  void fail(const std::string& message, const std::string& remedy) {
    all_.push_back({name_, Level::error, message, remedy});
  }

  [[nodiscard]] const std::vector<Diagnosis>& all() const { return all_; }

 private:
  std::string name_;
  std::vector<Diagnosis> all_;
};

void checkKernel(Findings& findings, const Config& config);
void checkStores(Findings& findings, const Config& config);
void checkShares(Findings& findings, const Config& config);
void checkStrays(Findings& findings);
void checkStrangers(Findings& findings, const Config& config);
void checkDocker(Findings& findings);
void checkContainerd(Findings& findings);
void checkCondor(Findings& findings, const Config& config);
void checkPlainJobs(Findings& findings, const Config& config);

// Each runs a real job: a container through the wrapper, or a plain job through HTCondor's starter.
// With `apart`, the trial leaves the node's own state alone.
void tryContainer(Findings& findings, const ConfigSource& source, bool apart);
void tryPlainJob(Findings& findings, const ConfigSource& source, bool apart);

}  // namespace runslot
