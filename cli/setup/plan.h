#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/setup/containerd_config.h"
#include "core/policy/config.h"

// Each integration works out what it would write; `setup` alone writes it.
namespace runslot {

// The drop-in of runslot's config that keeps Docker's earlier default runtime in the chain. It is
// read last, since a site's own files may have copied the default "runtime".
inline constexpr const char* kRuntimeDropIn = "zz-docker-runtime.json";

struct SetupRequest {
  Path root = "/";
  Path config_file;  // as the node will see it, like every path here
  bool undo = false;
  bool htcondor_only = false;
  std::optional<bool> as_default;  // for containerd; absent keeps the earlier choice
  std::optional<bool> all_jobs;    // absent keeps what an earlier `setup` chose

  [[nodiscard]] Path place(const Path& file) const { return root / file.relative_path(); }
  [[nodiscard]] std::optional<std::string> read(const Path& file) const;
};

// The config that these arguments of the wrapper or the hook select.
[[nodiscard]] inline Path configFileIn(const Strings& arguments) {
  constexpr std::string_view flag = "--runslot-config=";
  for (const std::string& argument : arguments) {
    if (argument.starts_with(flag)) return argument.substr(flag.size());
  }
  return kDefaultConfigFile;
}

struct FileChange {
  Path file;
  std::optional<std::string> text;  // absent removes the file
};

struct SetupPlan {
  std::vector<FileChange> changes;  // in an order that is safe to stop in
  std::string how_to_apply;         // printed only if there are changes
  Strings advice;
};

[[nodiscard]] SetupPlan planDocker(const SetupRequest& request);
[[nodiscard]] SetupPlan planPodman(const SetupRequest& request);
[[nodiscard]] SetupPlan planContainerd(const SetupRequest& request);
[[nodiscard]] SetupPlan planCondor(const SetupRequest& request);

// What an earlier release's `setup` wrote for this installation, as this release would write it.
[[nodiscard]] SetupPlan upgradeDocker(SetupRequest request);
[[nodiscard]] SetupPlan upgradePodman(SetupRequest request);
[[nodiscard]] SetupPlan upgradeCondor(const SetupRequest& request);

// What `planDocker` and `planContainerd` add to a file, for configuration management.
[[nodiscard]] std::string containerdFragment(const SetupRequest& request);
[[nodiscard]] std::string dockerFragment(const SetupRequest& request);
// The runtime "runslot" in containerd's config, if there is one.
[[nodiscard]] std::optional<RuntimeEntry> containerdRuntime(const SetupRequest& request);
[[nodiscard]] bool dockerUsesUsOnRequestOnly(const SetupRequest& request);

}  // namespace runslot
