#include "core/kinds/container/container.h"

#include "core/kinds/container/gpu_names.h"

namespace runslot {
namespace {

using Type = Json::value_t;

[[noreturn]] void rejectField(std::string_view path, std::string_view expected) {
  throw Error(fmt::format("the spec's {} is not {}", fmt::join(split(path, '/'), "."), expected),
              "correct it to follow the OCI runtime specification");
}

// Null if it or anything above it is absent or null, as Go writes an empty list.
const Json& field(const Json& root, std::string_view path, Type type) {
  if (const auto slash = path.rfind('/'); slash != std::string_view::npos) {
    field(root, path.substr(0, slash), Type::object);
  }
  const Json& value = lookup(root, path);
  const bool fits = type == Type::number_integer ? value.is_number_integer() : value.type() == type;
  if (!fits && !value.is_null()) {
    rejectField(path, type == Type::number_integer
                          ? "a whole number"
                          : fmt::format("a JSON {}", Json(type).type_name()));
  }
  return value;
}

std::string textAt(const Json& root, std::string_view path) {
  const Json& value = field(root, path, Type::string);
  return value.is_null() ? "" : value.get<std::string>();
}

std::int64_t numberAt(const Json& root, std::string_view path, std::int64_t least,
                      std::int64_t most) {
  const Json& value = field(root, path, Type::number_integer);
  if (value.is_null()) return 0;
  const bool huge = value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX;
  if (huge || value.get<std::int64_t>() < least || value.get<std::int64_t>() > most) {
    rejectField(path, fmt::format("between {} and {}", least, most));
  }
  return value;
}

const Json& listAt(const Json& root, std::string_view path, Type of) {
  const Json& list = field(root, path, Type::array);
  for (const Json& item : list) {
    if (item.type() != of) rejectField(path, fmt::format("a list of {}s", Json(of).type_name()));
  }
  return list;
}

Origin originOf(const Json& spec, EngineNames names) {
  Origin origin{.cgroups_path = textAt(spec, "linux/cgroupsPath"),
                .hostname = textAt(spec, "hostname"),
                .engine = std::move(names)};
  // Of two variables with one name, runtimes take the last.
  for (const Json& item : listAt(spec, "process/env", Type::string)) {
    std::string_view rest = item.get_ref<const std::string&>();
    const std::string name(takeUntil(rest, '='));
    origin.variables[name] = trim(rest);
  }
  for (const auto& item : field(spec, "annotations", Type::object).items()) {
    if (!item.value().is_string()) rejectField("annotations/" + item.key(), "a JSON string");
    origin.annotations[item.key()] = trim(item.value().get_ref<const std::string&>());
  }
  for (const Json& mount : listAt(spec, "mounts", Type::object))
    origin.mount_sources.push_back(textAt(mount, "source"));
  for (Texts* texts : {&origin.variables, &origin.annotations})
    std::erase_if(*texts, [](const auto& text) { return text.second.empty(); });
  if (const Json& args = listAt(spec, "process/args", Type::string); !args.empty())
    origin.program = args.front();
  return origin;
}

// Memory nodes only steer the choice of CPUs, so refusing a bad list is left to the runtime.
CpuSet nodesIn(std::string_view list) { return CpuSet::tryParse(list).value_or(CpuSet{}); }

// The nodes in `mems` that the spec's memory policy binds to or prefers.
CpuSet withinMemoryPolicy(const Json& spec, const CpuSet& mems) {
  const Json& flags = lookup(spec, "linux/memoryPolicy/flags");
  if (std::count(flags.begin(), flags.end(), "MPOL_F_RELATIVE_NODES") > 0) return mems;
  const CpuSet nodes = nodesIn(textAt(spec, "linux/memoryPolicy/nodes"));
  return mems.empty() ? nodes : nodes.intersects(mems) ? nodes & mems : mems;
}

// cgroup v2's own files, which a runtime writes last.
void readUnified(const Json& resources, Resources& into) {
  if (const std::string cpus = textAt(resources, "unified/cpuset.cpus"); !cpus.empty()) {
    into.cpuset = CpuSet::parse(cpus, "the spec's cpuset.cpus");
  }
  if (const std::string mems = textAt(resources, "unified/cpuset.mems"); !mems.empty())
    into.memory_nodes = nodesIn(mems);
  const std::string max = textAt(resources, "unified/cpu.max");
  const auto words = split(trim(max), ' ');
  if (words.empty()) return;
  const auto usec = words[0] == "max" ? std::optional(-1) : parseNumber<int>(words[0]);
  const auto period = words.size() > 1 ? parseNumber<int>(words[1]) : 0;
  if (!usec || !period || *period < 0 || *period > 1'000'000)
    rejectField("unified/cpu.max", "a quota and a period");
  into.quota_usec = *usec;
  into.period_usec = *period;
}

// The runtime validates these settings itself, so any value other than none or zero counts.
bool hasMirroredSettings(const Json& resources) {
  constexpr std::array paths{"memory/reservation",   "blockIO/weight", "blockIO/leafWeight",
                             "blockIO/weightDevice", "cpu/idle",       "unified"};
  return std::any_of(paths.begin(), paths.end(), [&](const char* path) {
    const Json& value = lookup(resources, path);
    return !value.empty() && value != 0;
  });
}

void checkRewrittenParts(const Json& spec) {
  for (const char* path : {"hooks/prestart", "hooks/poststop", "linux/seccomp/syscalls"}) {
    listAt(spec, path, Type::object);
  }
  if (lookup(spec, "linux/seccomp").is_object()) textAt(spec, "linux/seccomp/defaultAction");
  for (const Json& rule : lookup(spec, "linux/seccomp/syscalls")) {
    listAt(rule, "names", Type::string);
    textAt(rule, "action");
  }
  for (const char* set : {"bounding", "effective", "permitted", "inheritable", "ambient"}) {
    listAt(spec, fmt::format("process/capabilities/{}", set), Type::string);
  }
}

}  // namespace

Resources readResources(const Json& resources) {
  if (!resources.is_object() && !resources.is_null())
    rejectField("linux/resources", "a JSON object");
  constexpr std::int64_t longest_quota = (std::int64_t{1} << 44) - 1;  // the kernel's maximum
  Resources read{
      .shares = static_cast<std::uint64_t>(numberAt(resources, "cpu/shares", 0, INT64_MAX)),
      .quota_usec = numberAt(resources, "cpu/quota", INT64_MIN, longest_quota),
      .period_usec = numberAt(resources, "cpu/period", 0, 1'000'000),
      .cpuset = CpuSet::parse(textAt(resources, "cpu/cpus"), "the container's cpuset"),
      .memory_limit_bytes = numberAt(resources, "memory/limit", INT64_MIN, INT64_MAX),
      .real_time = {numberAt(resources, "cpu/realtimeRuntime", INT64_MIN, INT64_MAX),
                    numberAt(resources, "cpu/realtimePeriod", 0, INT64_MAX)},
      .needs_mirror = hasMirroredSettings(resources),
      .memory_nodes = nodesIn(textAt(resources, "cpu/mems")),
  };
  readUnified(resources, read);
  const auto too_short = [](std::int64_t usec) { return usec > 0 && usec < 1000; };
  if (too_short(read.quota_usec) || too_short(read.period_usec)) {
    throw Error(fmt::format("the kernel takes no CPU quota of {} microseconds in {}",
                            read.quota_usec, read.quota().period_usec),
                "make both at least 1000");
  }
  return read;
}

Container readContainer(const Json& spec, EngineNames names) {
  if (!spec.is_object()) rejectField("top level", "a JSON object");
  checkRewrittenParts(spec);
  Container container{
      .origin = originOf(spec, std::move(names)),
      .uid = static_cast<std::uint32_t>(numberAt(spec, "process/user/uid", 0, UINT32_MAX)),
      .gid = static_cast<std::uint32_t>(numberAt(spec, "process/user/gid", 0, UINT32_MAX)),
      .resources = readResources(field(spec, "linux/resources", Type::object))};
  const Origin& origin = container.origin;
  container.job = jobOf(callerOf(origin), origin);
  container.resources.memory_nodes = withinMemoryPolicy(spec, container.resources.memory_nodes);
  const auto variable = [&](std::string_view name) { return origin.variable(name).value_or(""); };
  const auto ask = [&](std::string_view name, std::string_view annotation) {
    const auto noted = origin.annotation(annotation);
    return noted ? noted : origin.variable(name);
  };
  container.asks = {
      ask("RUNSLOT_PERF", "io.runslot.perf"), ask("RUNSLOT_EXCLUSIVE", "io.runslot.exclusive"),
      ask("RUNSLOT_WINDOW", "io.runslot.window"), ask("RUNSLOT_BACKFILL", "io.runslot.backfill")};
  container.gpus =
      gpuNamesInSpec(spec, variable(kAssignedGpusVariable), variable("NVIDIA_VISIBLE_DEVICES"));
  for (const Json& space : listAt(spec, "linux/namespaces", Type::object)) {
    if (textAt(space, "type") == "pid") container.own_pid_namespace = textAt(space, "path").empty();
  }
  if (container.job.scheduler == "htcondor")
    container.condor = {variable("_CONDOR_SLOT"), variable("_CONDOR_SCRATCH_DIR"), origin.hostname};
  container.resources.cpuset_is_shared = container.caller().shares_cpuset(origin);
  container.condor_self_test =
      !container.job.scheduler &&
      isCondorSelfTest(lookupAs<Strings>(spec, "process/args").value_or(Strings{}));
  return container;
}

Subject Container::subject() const {
  Subject subject{.uid = uid,
                  .gid = gid,
                  .scheduler = std::string(caller().scheduler),
                  .owner = job.owner,
                  .image = job.image};
  // Each rule may count the shares in its own way.
  Resources rest = resources;
  if (caller().shares == SharesAre::cpus_by_site) subject.shares = std::exchange(rest.shares, 0);
  subject.cpus = requestOf(caller(), rest, 1).cpus;
  return subject;
}

Mode Container::modeIn(const Config& config) const {
  return isSandbox(origin) ? Mode::off : config.policyFor(subject()).mode;
}

bool setsOnlyTheGrant(Json resources) {
  resources = withBoundsInForce(std::move(resources), {});
  for (const char* key : {"shares", "quota", "period"}) resources["cpu"].erase(key);
  const auto unset = [](const Json& part) { return part.empty(); };
  return std::all_of(resources.begin(), resources.end(), unset);
}

Json withBoundsInForce(Json resources, const Quota& quota) {
  resources["cpu"]["quota"] = quota.usec > 0 ? quota.usec : -1;
  resources["cpu"]["period"] = quota.period_usec;
  resources["cpu"].erase("cpus");
  // Docker's zeros mean "unchanged", but crun would set them, and so kill the job for lack of
  // memory.
  for (const auto& [part, key] : {std::pair{"memory", "limit"},
                                  {"memory", "reservation"},
                                  {"memory", "kernel"},
                                  {"cpu", "shares"},
                                  {"blockIO", "weight"}}) {
    if (lookup(resources, fmt::format("{}/{}", part, key)) == 0) resources[part].erase(key);
  }
  if (lookup(resources, "unified").is_object()) {
    for (const char* key : {"cpuset.cpus", "cpu.max"}) resources["unified"].erase(key);
  }
  return resources;
}

}  // namespace runslot
