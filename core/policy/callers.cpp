#include "core/policy/callers.h"

namespace runslot {
namespace {

using Text = std::optional<std::string>;

constexpr std::uint64_t kSharesOfOneCgroup = 1024;
constexpr std::uint64_t kLeastShares = 2;

Text valueIn(const Texts& texts, std::string_view name) {
  const auto found = texts.find(name);
  return found == texts.end() ? std::nullopt : Text(found->second);
}

Text either(const Text& first, const Text& second) { return first ? first : second; }

Text joined(const Text& outer, const Text& inner) {
  return outer && inner ? Text(*outer + '/' + *inner) : std::nullopt;
}

// A pod can bring annotations of its own, so only the annotations of the engine that runs it count.
Text podAnnotation(const Origin& origin, std::string_view containerd, std::string_view crio) {
  const bool is_crio = origin.cgroups_path.find("crio") != std::string::npos;
  return origin.annotation(is_crio ? crio : containerd);
}

bool isPod(const Origin& origin) {
  return origin.annotation("io.kubernetes.cri.sandbox-id") ||
         origin.annotation("io.kubernetes.pod.uid");
}

void namePod(const Origin& origin, Job& job) {
  job.name = podAnnotation(origin, "io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name");
  job.image =
      podAnnotation(origin, "io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName");
  job.owner =
      podAnnotation(origin, "io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace");
  job.batch = joined(job.owner, podAnnotation(origin, "io.kubernetes.cri.container-name",
                                              "io.kubernetes.container.name"));
}

// Nomad's Docker driver mounts DATA/alloc/ID/alloc in every task. A task can choose only the mount
// point.
bool hasAllocationFolder(const Origin& origin) {
  return std::any_of(origin.mount_sources.begin(), origin.mount_sources.end(),
                     [](const std::string& source) {
                       constexpr std::size_t uuid_size = 36;
                       return source.ends_with("/alloc") &&
                              Path(source).parent_path().filename().native().size() == uuid_size;
                     });
}

void nameNomadTask(const Origin& origin, Job& job) {
  job.owner = origin.variable("NOMAD_NAMESPACE");
  // Each run of a periodic or a dispatched job is a job with a name of its own.
  job.batch =
      joined(either(origin.variable("NOMAD_JOB_PARENT_ID"), origin.variable("NOMAD_JOB_NAME")),
             origin.variable("NOMAD_TASK_NAME"));
}

void nameOther(const Origin& origin, Job& job) {
  job.batch = joined(valueIn(origin.engine.labels, "com.docker.compose.project"),
                     valueIn(origin.engine.labels, "com.docker.compose.service"));
}

bool always(const Origin& /*origin*/) { return true; }
void nameNothing(const Origin& /*origin*/, Job& /*job*/) {}

constexpr auto kCallers = std::to_array<Caller>({
    {.scheduler = "htcondor",
     .rule = "shares over shares_per_cpu, or else the quota or the cpuset",
     .shares = SharesAre::cpus_by_site,
     .quota = QuotaIs::request,
     .has_sign =
         [](const Origin& origin) {
           return origin.variable("_CONDOR_SLOT") ||
                  slotFolder(origin.variable("_CONDOR_SCRATCH_DIR").value_or(""));
         },
     .name = nameNothing},

    {.scheduler = "kubernetes",
     .rule = "shares over 1024, and the quota is only a bound",
     .shares = SharesAre::any_request,
     .quota = QuotaIs::bound,
     .has_sign = isPod,
     .has_proof =
         [](const Origin& origin) {
           return isPod(origin) && origin.cgroups_path.find("kubepods") != std::string::npos;
         },
     .name = namePod,
     .shares_cpuset = always},

    {.scheduler = "nextflow",
     .rule = "shares over 1024, or else the quota or the cpuset",
     .shares = SharesAre::cpus_by_1024,
     .quota = QuotaIs::request,
     .has_sign =
         [](const Origin& origin) { return origin.variable("NXF_TASK_WORKDIR").has_value(); },
     .name = nameNothing,
     // By default, Nextflow does not pass its user on to Docker.
     .owners_folder_variable = "NXF_TASK_WORKDIR"},

    {.scheduler = "nomad",
     .rule = "the cores that it has reserved, and shares are only a weight",
     .shares = SharesAre::weight,
     .quota = QuotaIs::bound,
     .has_sign = [](const Origin& origin) { return origin.variable("NOMAD_ALLOC_ID").has_value(); },
     .has_proof = hasAllocationFolder,
     .name = nameNomadTask,
     .shares_cpuset = [](const Origin& origin) { return !origin.variable("NOMAD_CPU_CORES"); },
     .shared_cgroup_v1 = "nomad/share",
     .shared_cgroup_v2 = "nomad.slice/share.slice"},

    {.scheduler = "gitlab",
     .rule = "the quota or the cpuset, and shares are only a weight",
     .shares = SharesAre::weight,
     .quota = QuotaIs::request,
     .has_sign = [](const Origin& origin) { return origin.variable("CI_JOB_ID").has_value(); },
     // Build.ProjectUniqueName() in the runner's common/build.go.
     .has_proof =
         [](const Origin& origin) {
           return matchesPattern("runner-*-project-*-concurrent-*", origin.hostname);
         },
     .name =
         [](const Origin& origin, Job& job) {
           job.owner = origin.variable("CI_PROJECT_PATH");
           job.batch = origin.variable("CI_JOB_NAME");
         }},

    {.scheduler = "slurm",
     .rule = "shares over shares_per_cpu, or else the quota or the cpuset",
     .shares = SharesAre::cpus_by_site,
     .quota = QuotaIs::request,
     .has_sign = [](const Origin& origin) { return origin.variable("SLURM_JOB_ID").has_value(); },
     .name =
         [](const Origin& origin, Job& job) {
           job.owner = origin.variable("SLURM_JOB_USER");
           job.batch = origin.variable("SLURM_JOB_NAME");
         }},

    {.scheduler = "none",
     .rule = "shares over shares_per_cpu, or else the quota, as a ceiling, or the cpuset",
     .shares = SharesAre::cpus_by_site,
     .quota = QuotaIs::ceiling,
     .has_sign = always,
     .name = nameOther},
});

CpuRequest requestOfPod(const Resources& resources) {
  const auto shares = static_cast<double>(resources.shares);
  CpuRequest request{.weighs_as_cpus = shares > 0 ? shares / kSharesOfOneCgroup : 1,
                     .placement = Placement::shared};
  if (resources.shares <= kLeastShares) return request;
  // The kubelet rounds thousandths of a CPU down to shares (MilliCPUToShares).
  const std::uint64_t bounded = std::min(resources.shares, CpuSet::kLimit * kSharesOfOneCgroup);
  const std::uint64_t milli = (bounded * 1000 + kSharesOfOneCgroup - 1) / kSharesOfOneCgroup;
  request.cpus = static_cast<double>(milli) / 1000;
  request.source = RequestSource::shares;
  if (resources.shares % kSharesOfOneCgroup != 0) return request;
  // The kubelet's static policy chooses such a container's CPUs, and may then set no quota.
  request.is_cpuset = resources.cpuset.size() == request.cpus;
  const bool may_burst = !request.is_cpuset && resources.quota().cpus() != request.cpus;
  request.placement = may_burst ? Placement::elastic : Placement::pinned;
  return request;
}

}  // namespace

Text Origin::variable(std::string_view name) const { return valueIn(variables, name); }
Text Origin::annotation(std::string_view name) const { return valueIn(annotations, name); }

std::span<const Caller> callers() { return kCallers; }

const Caller& callerNamed(const Text& scheduler) {
  return *std::find_if(kCallers.begin(), kCallers.end() - 1,
                       [&](const Caller& caller) { return scheduler == caller.scheduler; });
}

const Caller& callerOf(const Origin& origin) {
  for (const Caller& caller : kCallers) {
    if (caller.has_proof != nullptr && caller.has_proof(origin)) return caller;
  }
  return *std::find_if(kCallers.begin(), kCallers.end(),
                       [&](const Caller& caller) { return caller.has_sign(origin); });
}

Job jobOf(const Caller& caller, const Origin& origin) {
  Job job{.name = either(origin.annotation("nerdctl/name"), origin.engine.name),
          .image = origin.engine.image};
  if (&caller != &kCallers.back()) job.scheduler = caller.scheduler;
  caller.name(origin, job);
  if (!job.batch) job.batch = job.image;
  if (!job.batch && !origin.program.empty()) job.batch = Path(origin.program).filename();
  return job;
}

bool isSandbox(const Origin& origin) {
  return callerOf(origin).scheduler == "kubernetes" &&
         podAnnotation(origin, "io.kubernetes.cri.container-type",
                       "io.kubernetes.cri-o.ContainerType") == "sandbox";
}

CpuRequest requestOf(const Caller& caller, const Resources& resources,
                     std::uint64_t shares_per_cpu) {
  if (caller.shares == SharesAre::any_request) return requestOfPod(resources);
  const auto shares = static_cast<double>(resources.shares);
  const std::uint64_t unit =
      caller.shares == SharesAre::cpus_by_site ? shares_per_cpu : kSharesOfOneCgroup;
  if (caller.shares != SharesAre::weight && resources.shares > 0 && resources.shares % unit == 0) {
    const double cpus = shares / static_cast<double>(unit);
    return {.cpus = cpus, .weighs_as_cpus = cpus, .source = RequestSource::shares};
  }
  CpuRequest request;
  if (caller.quota != QuotaIs::bound && resources.quota_usec > 0) {
    const bool has_weight = resources.shares != 0 && resources.shares != kSharesOfOneCgroup;
    const bool is_ceiling = caller.quota == QuotaIs::ceiling && !has_weight;
    request = {.cpus = resources.quota().cpus(),
               .source = is_ceiling ? RequestSource::ceiling : RequestSource::quota};
  } else if (!resources.cpuset.empty() && !resources.cpuset_is_shared) {
    request = {.cpus = static_cast<double>(resources.cpuset.size()),
               .is_cpuset = true,
               .source = RequestSource::cpuset};
  }
  if (resources.shares > 0) {
    request.weighs_as_cpus = shares / kSharesOfOneCgroup;
  } else if (request.cpus > 0) {
    request.weighs_as_cpus = request.cpus;
  }
  return request;
}

}  // namespace runslot
