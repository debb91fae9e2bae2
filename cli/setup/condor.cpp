#include "cli/setup/plan.h"
#include "core/base/subprocess.h"
#include "core/condor/handover.h"
#include "core/condor/node_ad.h"
#include "core/policy/config.h"

namespace runslot {

SetupPlan planCondor(const SetupRequest& request) {
  const std::string reload = "Run `condor_reconfig` to apply it. Running jobs go on.";
  if (request.undo) return {{{kCondorConfigFile, std::nullopt}}, {reload}};
  const bool own_runtime = request.htcondor_only || dockerUsesUsOnRequestOnly(request);
  const Path config = request.config_file == kDefaultConfigFile ? Path() : request.config_file;
  return {{{kCondorConfigFile, condorConfig(sibling("runslot"), config, own_runtime)}}, {reload}};
}

}  // namespace runslot
