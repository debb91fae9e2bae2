#include "cli/doctor/findings.h"
#include "cli/setup/plan.h"
#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"

namespace runslot {
namespace {

bool leadsToUs(const Json& runtime) {
  return lookupAs<std::string>(runtime, "path").value_or("").ends_with("runslot-runtime");
}

}  // namespace

void checkDocker(Findings& findings) {
  const auto docker = findProgram("docker");
  if (!docker) return;
  findings.check("docker", [&] {
    const Captured answer = capture({*docker, "info", "--format", "{{json .}}"}, 20s, "",
                                    inherited({"DOCKER_HOST", "DOCKER_API_VERSION", "HOME"}));
    const Json info = Json::parse(answer.out, nullptr, false);
    if (!lookup(info, "Runtimes").is_object())
      return findings.warn("Docker does not answer", "start Docker, if this node should use it");
    const std::string name = info.value("DefaultRuntime", "");
    const std::string engine = fmt::format("Docker {}, {} driver", info.value("ServerVersion", ""),
                                           info.value("CgroupDriver", ""));
    for (const Json& runtime : info["Runtimes"]) {
      if (leadsToUs(runtime) && !findProgram(runtime["path"].get<std::string>())) {
        throw Error(fmt::format("Docker names {}, which is gone", dump(runtime["path"])),
                    "run `runslot setup docker`, and reload Docker");
      }
    }
    if (leadsToUs(info["Runtimes"].value(name, Json())))
      return findings.pass(fmt::format("{}, runslot is the default runtime", engine));
    if (leadsToUs(lookup(info, "Runtimes/runslot")) &&
        condorSetting("DOCKER_EXTRA_ARGUMENTS", "STARTER").find("runslot") != std::string::npos) {
      return findings.pass(fmt::format("{}, runslot runs HTCondor's jobs only", engine));
    }
    findings.warn(fmt::format("Docker's containers go to {}, and not through runslot", name),
                  "run `runslot setup docker`, then `systemctl reload docker`");
  });
}

void checkContainerd(Findings& findings) {
  if (!findProgram("kubelet") && !findProgram("k3s") && !present("/var/lib/kubelet")) return;
  findings.check("containerd", [&] {
    const auto runtime = containerdRuntime({});
    if (!runtime)
      return findings.warn("pods do not go through runslot",
                           "run `runslot setup containerd`, and restart containerd");
    if (!findProgram(runtime->program.native())) {
      throw Error(fmt::format("containerd names {}, which is gone", runtime->program),
                  "run `runslot setup containerd`, and restart containerd");
    }
    findings.pass(
        fmt::format("its config has the runtime runslot, for {}",
                    runtime->is_default ? "every pod" : "the pods that name its RuntimeClass"));
  });
}

}  // namespace runslot
