#include "core/condor/apel.h"

#include "cli/commands.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"

namespace runslot {
namespace {

// A host without HTCondor-CE has that package's defaults.
Computed scalesOfThisHost() {
  const auto tool = findProgram("condor_ce_config_val");
  if (!tool) return apelScales({}, "");
  const auto setting = [&](const char* name) {
    const Captured answer = capture({*tool, name}, 60s);
    if (answer.code == 0) return std::string(trim(answer.out));
    if (answer.err.find("Not defined") != std::string::npos) return std::string();
    throw Error(fmt::format("condor_ce_config_val cannot tell {}", name),
                printable(trim(answer.err)));
  };
  const ApelSettings settings{setting("APEL_SCALE_DEFAULT"), setting("APEL_SCALING_ATTR"),
                              setting("APEL_SPEC_ATTR"), setting("APEL_CE_ID")};
  if (settings.ce_id.empty()) return apelScales({}, "");  // it lacks the package for APEL
  return apelScales(settings, readIfPresent("/etc/apel/client.cfg").value_or(""));
}

}  // namespace

int exportToApel(const SourceOptions& source, const Query& query) {
  std::string constraint = constraintOf({});
  if (query.since)
    constraint += fmt::format(" && EnteredCurrentStatus >= {}", sinceEpochOf(*query.since) / 1s);
  if (query.until)
    constraint += fmt::format(" && EnteredCurrentStatus < {}", sinceEpochOf(*query.until) / 1s);
  Schedds schedds = scheddsOf(source);
  Strings lines;
  std::int64_t unscaled = 0;
  Strings senseless;
  schedds.readJobs(
      constraint, {},
      [&](const JobAd& ad, const std::vector<JobAd>& epochs) {
        const ApelScale scale = apelScaleOf(ad);
        if (scale.passed_over) senseless.push_back(ad.text(JobAttribute::global_id).value_or("?"));
        if (scale.factor) {
          lines.push_back(apelLine(ad, epochs, *scale.factor));
        } else {
          ++unscaled;
        }
      },
      scalesOfThisHost());

  // APEL would take a partial day for the whole day.
  Strings gaps = query.since ? schedds.rotatedPast(*query.since) : Strings{};
  gaps.insert(gaps.end(), schedds.gaps().begin(), schedds.gaps().end());
  for (const std::string& gap : gaps) tell(gap);
  if (!gaps.empty()) throw Error("nothing is exported, since jobs would be missing", "see above");
  std::for_each(lines.rbegin(), lines.rend(), [](const std::string& line) { print(line); });
  if (!senseless.empty()) {
    tell(fmt::format(
        "ignored a senseless scale in the ad of {}, such as {}, and used the site's next source "
        "for it; check whether the job's owner or its node set that value",
        counted(static_cast<double>(senseless.size()), "job"), printable(senseless.front())));
  }
  if (unscaled == 0) return 0;
  return tellGaps(
      {fmt::format("no scale is known for {}, which are left out; set APEL_SCALE_DEFAULT in "
                   "HTCondor-CE's config",
                   counted(static_cast<double>(unscaled), "job"))});
}

}  // namespace runslot
