#pragma once

#include "core/condor/job_ad.h"

// The lines that APEL's HTCondor parser reads, with the fields that HTCondor-CE's own exporter
// writes.
namespace runslot {

// What HTCondor-CE's config says of scaling. An empty one is not set.
struct ApelSettings {
  std::string scale_default = "1.0";
  std::string scaling_attribute = "MachineAttrApelScaling0";
  std::string spec_attribute;
  std::string ce_id;
};

// The ClassAd expression for a job's scale. It is its node's benchmark over the one that APEL's
// `client_config` has for the CE, or else its node's own factor, or else the default.
[[nodiscard]] std::string apelScale(const ApelSettings& settings, std::string_view client_config);

// With the CPU time of all of the job's runs. Nothing if the ad has no scale.
[[nodiscard]] std::optional<std::string> apelLine(const JobAd& ad,
                                                  const std::vector<JobAd>& epochs);

}  // namespace runslot
