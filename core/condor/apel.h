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

// The sources of a job's scale, best first: its node's benchmark over the CE's in APEL's
// `client_config`, its node's own factor, and the site's default.
[[nodiscard]] Computed apelScales(const ApelSettings& settings, std::string_view client_config);

struct ApelScale {
  std::optional<double> factor;
  bool passed_over = false;  // an earlier choice had a senseless value
};
// The first of those sources with a plausible value. A submitter can preset the attributes behind
// them.
[[nodiscard]] ApelScale apelScaleOf(const JobAd& ad);

// With the CPU time of all of the job's runs.
[[nodiscard]] std::string apelLine(const JobAd& ad, const std::vector<JobAd>& epochs, double scale);

}  // namespace runslot
