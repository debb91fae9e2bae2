#include <regex>

#include "cli/setup/plan.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/policy/config.h"

namespace runslot {
namespace {

constexpr const char* kPodmanDropIns = "/etc/containers/containers.conf.d";
constexpr const char* kOwnDropIn = "zz-runslot.conf";
// A folder of our own: `podman build` and Buildah read the usual ones whatever hooks_dir says, and
// fail on a hook for the precreate stage.
constexpr const char* kHooksFolder = "/etc/runslot/hooks.d";
// Where release 0.1.0 put it.
constexpr const char* kFormerHookFile = "/etc/containers/oci/hooks.d/runslot.json";

// The hooks_dir that Podman would use without our drop-in. The last file to set it wins.
Strings hookFolders(const SetupRequest& request) {
  std::vector<Path> files{"/usr/share/containers/containers.conf",
                          "/etc/containers/containers.conf"};
  for (const std::string& name : listFolder(request.place(kPodmanDropIns))) {
    if (name.ends_with(".conf") && name != kOwnDropIn) files.push_back(Path(kPodmanDropIns) / name);
  }
  Strings folders{"/usr/share/containers/oci/hooks.d"};
  const std::regex comment("#.*");
  const std::regex setting(R"(\bhooks_dir\s*=\s*\[([^\]]*)\])");
  const std::regex item(R"(["']([^"']+)["'])");
  for (const Path& file : files) {
    const std::string text = std::regex_replace(request.read(file).value_or(""), comment, "");
    if (std::smatch list; std::regex_search(text, list, setting)) {
      folders.assign(std::sregex_token_iterator(list[1].first, list[1].second, item, 1), {});
    }
  }
  return folders;
}

}  // namespace

SetupPlan planPodman(const SetupRequest& request) {
  const Path hook_file = Path(kHooksFolder) / "runslot.json";
  const Path drop_in = Path(kPodmanDropIns) / kOwnDropIn;
  const std::string reload =
      "Nothing needs a reload. Podman reads its hooks each time that a container starts.";
  if (request.undo)
    return {{{drop_in, std::nullopt}, {hook_file, std::nullopt}, {kFormerHookFile, std::nullopt}},
            reload};

  Strings args{"runslot-hook", "precreate"};
  if (request.config_file != kDefaultConfigFile)
    args.push_back(fmt::format("--runslot-config={}", request.config_file));
  const Json hook{{"version", "1.0.0"},
                  {"hook", {{"path", sibling("runslot-hook")}, {"args", args}}},
                  {"when", {{"always", true}}},
                  {"stages", {"precreate"}}};
  SetupPlan plan{{{hook_file, dump(hook, 2) + '\n'}}, reload};
  if (Strings folders = hookFolders(request);
      std::count(folders.begin(), folders.end(), kHooksFolder) == 0) {
    folders.emplace_back(kHooksFolder);
    plan.changes.push_back(
        {drop_in, fmt::format("# Written by `runslot setup podman`.\n[engine]\nhooks_dir = {}\n",
                              dump(folders))});
  } else {
    plan.changes.push_back({drop_in, std::nullopt});  // an old one would hide the admin's setting
  }
  plan.changes.push_back({kFormerHookFile, std::nullopt});
  return plan;
}

SetupPlan upgradePodman(SetupRequest request) {
  const auto hook = readStored(request.place(kFormerHookFile));
  if (!hook || lookup(*hook, "hook/path") != sibling("runslot-hook").native()) return {};
  request.config_file = configFileIn(lookupAs<Strings>(*hook, "hook/args").value_or(Strings{}));
  return planPodman(request);
}

}  // namespace runslot
