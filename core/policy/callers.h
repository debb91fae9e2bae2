#pragma once

#include <map>
#include <span>

#include "core/model/request.h"

// The programs that send containers, and what each means by what it sends.
namespace runslot {

using Texts = std::map<std::string, std::string, std::less<>>;

// What a container's engine knows of it, and leaves out of its spec.
struct EngineNames {
  std::optional<std::string> name;
  std::optional<std::string> image;
  Texts labels;
};

// The evidence of who sent a container. No value is empty.
struct Origin {
  Texts variables;
  Texts annotations;
  Strings mount_sources;
  std::string cgroups_path;
  std::string hostname;
  std::string program;
  EngineNames engine;

  [[nodiscard]] std::optional<std::string> variable(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> annotation(std::string_view name) const;
};

enum class SharesAre {
  cpus_by_site,  // a request, if they are a whole number of times `shares_per_cpu`
  cpus_by_1024,  // likewise, of 1024
  any_request,   // always the request, with 1024 for a CPU and 2 for none
  weight,
};

enum class QuotaIs {
  request,
  ceiling,  // a request, but jobs that ask for nothing may still use its CPUs
  bound,    // no request
};

struct Caller {
  std::string_view scheduler;
  std::string_view rule;  // how its request is read, in words
  SharesAre shares;
  QuotaIs quota;
  bool (*has_sign)(const Origin&);
  // Looks for a sign that a job can neither add nor remove. Null if the caller leaves none.
  bool (*has_proof)(const Origin&);
  // Fills in the job's names beyond those that its engine knows.
  void (*name)(const Origin&, Job&);
  // Whether the container's cpuset is the one that the caller gives to every job without CPUs of
  // its own.
  bool (*shares_cpuset)(const Origin&) = [](const Origin&) { return false; };
  // Where the caller keeps that cpuset, below the root of cgroup v1 and of v2. A job can mislead
  // `shares_cpuset`, but cannot change these cgroups.
  std::string_view shared_cgroup_v1;
  std::string_view shared_cgroup_v2;
  // The variable that names a folder of the job's owner, if the caller names no owner itself.
  std::string_view owners_folder_variable;
};

// The last row matches every container.
[[nodiscard]] std::span<const Caller> callers();
[[nodiscard]] const Caller& callerNamed(const std::optional<std::string>& scheduler);

// A job can set any variable. So this is the first caller with a proof, and only if there is none,
// the first with a sign.
[[nodiscard]] const Caller& callerOf(const Origin& origin);

[[nodiscard]] Job jobOf(const Caller& caller, const Origin& origin);

// Whether the container only holds a pod's namespaces.
[[nodiscard]] bool isSandbox(const Origin& origin);

// The CPUs that a container asks for, from fields that only its caller sets.
[[nodiscard]] CpuRequest requestOf(const Caller& caller, const Resources& resources,
                                   std::uint64_t shares_per_cpu);

}  // namespace runslot
