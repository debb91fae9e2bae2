#include "cli/commands.h"
#include "core/base/files.h"
#include "core/kernel/seccomp.h"
#include "core/kinds/container/arrival.h"
#include "core/kinds/container/runtimes.h"
#include "core/node/plan.h"
#include "core/policy/gate.h"
#include "core/store/machine.h"
#include "reports/advice.h"
#include "reports/text/table.h"

namespace runslot {
namespace {

std::string whyRequest(const Run& run) {
  const Resources& given = run.resources;
  const CpuRequest request =
      requestOf(callerNamed(run.job.scheduler), given, run.policy.shares_per_cpu);
  const std::string cpus = counted(request.cpus, "CPU");
  const std::string weight =
      given.shares == 0 ? "" : fmt::format("; its {} shares are only a weight", given.shares);
  const std::string quota =
      fmt::format("a quota of {} in {}", given.quota_usec, given.quota().period_usec);
  switch (request.source) {
    case RequestSource::shares: return fmt::format("{}, from {} shares", cpus, given.shares);
    case RequestSource::quota: return fmt::format("{}, from {}{}", cpus, quota, weight);
    case RequestSource::ceiling:
      return fmt::format(
          "{}, from {}; that is only a ceiling, so jobs that ask for nothing may use its idle time",
          cpus, quota);
    case RequestSource::cpuset:
      return fmt::format("{}, from the cpuset {}{}", cpus, given.cpuset, weight);
    default: return "none" + weight;
  }
}

std::string whoseRule(const std::optional<std::string>& scheduler) {
  const Caller& caller = callerNamed(scheduler);
  return fmt::format("{}, whose request is {}", caller.scheduler, caller.rule);
}

std::string whyNoneOfItsOwn(const Grant& grant) {
  if (const auto fallback = fallbackOf(grant)) return *fallback;
  if (grant.in_window) return "it is in the open window";
  if (grant.wanted == Placement::shared) return "the placement is shared";
  return grant.asked_milli == 0 ? "it asked for no CPUs" : "its request is not a whole number";
}

std::string whyCpus(const Grant& grant, const Site& site, const CpuSet& free) {
  const std::string bounds = fmt::format(
      "{}{}", grant.given.empty() ? "" : fmt::format(", within its cpuset {}", grant.given),
      grant.allowed.empty() ? "" : fmt::format(", within its parent's {}", grant.allowed));
  if (grant.isBackfill())
    return fmt::format("{}{}: it is backfill, and takes only their idle time", grant.cpus, bounds);
  if (grant.own.empty()) {
    return fmt::format(
        "{}{}{}: {}", grant.cpus,
        grant.cpus.within(free) ? ", which nobody owns" : ", by weight beside their owners", bounds,
        whyNoneOfItsOwn(grant));
  }
  const Spread spread = spreadOf(site.topology, grant.own);
  const CpuSet borrowed = grant.cpus - grant.own;
  return fmt::format("{} of the free {}{}: {} and {}; {}, of which {} had been idle{}", grant.own,
                     free, bounds, counted(spread.nodes, "NUMA node"),
                     counted(spread.caches, "L3 domain"),
                     counted(spread.whole_cores + spread.partial_cores, "core"),
                     spreadOf(site.topology, site.topology.coresOf(grant.own) & free).whole_cores,
                     borrowed.empty() ? "" : fmt::format("; it borrows {}", borrowed));
}

std::optional<std::string> whyGpus(const Record::Granted& grant, const Site& site) {
  Strings parts;
  for (const Record::Device& device : grant.devices) parts.push_back(describeDevice(device));
  if (grant.devices_note) parts.push_back(printable(*grant.devices_note));
  if (parts.empty() && !site.gpus.empty())
    parts.emplace_back("it has no GPU, and so avoids the CPUs beside an idle GPU");
  return parts.empty() ? std::nullopt : std::optional(fmt::to_string(fmt::join(parts, "; ")));
}

// For each scope, the ABIs through which the profile lets a job watch that scope.
Json openScopes(const Json& spec) {
  const SeccompFilter filter(lookup(spec, "linux/seccomp"));
  Json scopes;
  for (auto [scope, call] : {std::pair{"own", PerfCall{}},
                             {"cpu", {.pid = UINT64_MAX, .cpu = 0}},
                             {"cgroup", {.pid = 3, .cpu = 0, .flags = kPidIsCgroup}}}) {
    scopes[scope] = Json::array();
    for (const Abi abi : callableAbis()) {
      call.abi = abi;
      if (filter.letsThrough(call)) scopes[scope].push_back(abi);
    }
  }
  return scopes;
}

std::string describeEdit(const Json& edit) {
  const auto value = [&](const char* key) { return shortened(printable(dump(edit[key])), 200); };
  const std::string path =
      fmt::to_string(fmt::join(split(edit["path"].get<std::string>(), '/'), "."));
  if (edit.contains("added")) return fmt::format("{}: add {}", path, value("added"));
  if (edit.contains("removed")) return fmt::format("{}: remove {}", path, value("removed"));
  return fmt::format("{}: {} -> {}", path, edit.contains("before") ? value("before") : "unset",
                     edit.contains("after") ? value("after") : "unset");
}

void printExplanation(const Json& plan, const Screen& screen) {
  const auto line = [&](std::string_view label, const std::string& text) {
    printLine(screen.painted(fmt::format("{:9}", label), "1") + text);
  };
  for (const auto& [label, key] : {std::pair{"Mode", "mode"},
                                   {"Caller", "caller"},
                                   {"Request", "request"},
                                   {"Grant", "grant"},
                                   {"CPUs", "cpus"},
                                   {"GPUs", "gpus"},
                                   {"Gate", "gate"}}) {
    if (const auto why = lookupAs<std::string>(plan, fmt::format("why/{}", key))) line(label, *why);
  }
  if (!plan.contains("changes")) return;
  for (const auto& [scope, name] :
       {std::pair{"own", "its own processes"}, {"cpu", "a whole CPU"}, {"cgroup", "a cgroup"}}) {
    const Strings abis = plan["perf_open"][scope];
    line("Perf",
         fmt::format("{}: {}", name,
                     abis.empty() ? "denied" : fmt::format("open ({})", fmt::join(abis, ", "))));
  }
  printLine(screen.painted("\nChanges to config.json", "1"));
  for (const Json& edit : plan["changes"]) {
    if (lookup(edit, "after") != Json::object() && lookup(edit, "after") != Json::array())
      printLine("  " + describeEdit(edit));
  }
  printLine("  hooks.prestart, hooks.poststop: add runslot-hook, first");
}

void planAdmission(Json& plan, const Config& config, const Container& container, Json spec) {
  const StateDir dir(config.state_dir);
  const Machine machine = loadMachine(dir, Caching::read_only);
  const Site site = machine.site(config.reserved_cpus);
  Run run = planContainer(config, container,
                          {.id = "ID",
                           .driver = driverOf(container.origin.cgroups_path),
                           .crun = isCrun(findRuntime(config))});
  const NodeState before = place(dir.loadNode().value_or(NodeState{}), site, uptime());
  const NodeState after = withRun(before, run, site);
  requireRoom(run, after, site);

  SpecContext context = specContextFor(config, run);
  context.is_crun = isCrun(findRuntime(config));
  const SpecEditor editor = editSpec(std::move(spec), run, context);
  const Record::Granted grant = makeRecord(run, Status::running, {}, {}, now()).grant;
  plan["grant"] = grant;
  plan["changes"] = editor.log();
  plan["perf_open"] = openScopes(editor.spec());
  plan["why"].update(
      {{"request", whyRequest(run)},
       {"grant", fmt::format("{}{}", run.enforced() ? "" : "only recorded: ", describeGrant(run))},
       {"cpus", whyCpus(run.grant, site, freeCpus(before, site))},
       {"gpus", whyGpus(grant, site)},
       {"gate", whyClosedTo(dir.loadGate(), run)}});
}

Json planForBundle(const Config& config, const Path& bundle) {
  const Path file = is_directory(bundle) ? bundle / "config.json" : bundle;
  Json spec = originalSpec(parseJson(readFile(file), file));
  const Container container = meetContainer(config, spec, "");
  const Subject subject = container.subject();
  const Mode mode = container.modeIn(config);
  const auto rule = config.ruleFor(subject);
  Json plan{{"mode", mode}, {"rule", rule}, {"caller", subject.scheduler}};
  plan["why"]["caller"] = whoseRule(container.job.scheduler);
  plan["why"]["mode"] =
      isSandbox(container.origin)
          ? "off, since it is a pod's sandbox; nothing changes"
          : fmt::format("{}, by {} for uid {}, gid {}, scheduler {}{}", nameOf(mode),
                        rule ? fmt::format("rules[{}]", *rule) : "the node's policy", subject.uid,
                        subject.gid, subject.scheduler,
                        mode == Mode::off ? "; nothing changes" : "");
  if (mode != Mode::off) planAdmission(plan, config, container, std::move(spec));
  return plan;
}

std::string whereItRan(const Record::Granted& grant, const Topology& topology) {
  if (grant.placement == Placement::backfill)
    return fmt::format("{}, as backfill in their idle time", grant.cpuset);
  if (grant.placement == Placement::shared) {
    return fmt::format(
        "{}, shared with others: {}", grant.cpuset,
        grant.fallback.value_or(!grant.cpus ? "it asked for no CPUs"
                                : *grant.cpus != std::floor(*grant.cpus)
                                    ? "its request is not a whole number"
                                    : "its placement or its window gives it no CPUs of its own"));
  }
  const Spread spread = spreadOf(topology, grant.cpuset);
  return fmt::format("{}, in {} and {}{}{}", grant.cpuset, counted(spread.nodes, "NUMA node"),
                     counted(spread.caches, "L3 domain"),
                     grant.placement == Placement::elastic ? ", with those that it borrowed" : "",
                     grant.promoted ? "; it shared CPUs until there was room" : "");
}

// The plan comes from the job's record, since the node has changed since the job was placed.
Json planOfJob(const Common& common, const std::string& name) {
  const Record record = recordNamed(common, name);
  const Record::Granted& grant = record.grant;
  const Config config = common.source.salvage();
  const Machine machine = loadMachine(StateDir(config.state_dir), Caching::read_only);
  const std::string source = record.kind == Kind::plain     ? "its slot"
                             : record.kind == Kind::command ? "--cpus"
                             : grant.shares
                                 ? fmt::format("its {} shares, quota or cpuset", *grant.shares)
                                 : "its quota or cpuset";
  const Figure asked = record.requestedCpus();
  const std::string cut = grant.cpus && grant.cpus < asked
                              ? fmt::format(
                                    "; it got {:g}, since the others were reserved, isolated, "
                                    "offline or outside its cpuset",
                                    *grant.cpus)
                              : "";
  Json why{
      {"mode", fmt::format("{}, when the job of uid {} from {} arrived", nameOf(grant.mode),
                           record.uid, printable(record.job.scheduler.value_or("no scheduler")))},
      {"request",
       asked ? fmt::format("{}, from {}{}", counted(*asked, "CPU"), source, cut) : "none"},
      {"grant",
       fmt::format("{}{}{}, weight {}", grant.mode == Mode::enforce ? "" : "only recorded: ",
                   nameOf(grant.placement), grant.capped ? ", capped" : "", grant.weight)},
      {"cpus", whereItRan(grant, machine.topology)},
      {"gpus", whyGpus(grant, machine.site({}))}};
  if (record.kind == Kind::container) why["caller"] = whoseRule(record.job.scheduler);
  return {{"mode", grant.mode},
          {"caller", callerNamed(record.job.scheduler).scheduler},
          {"run", record.run},
          {"grant", grant},
          {"why", why}};
}

}  // namespace

int explain(const Common& common, const std::string& bundle_or_job) {
  const bool is_path = present(bundle_or_job) || bundle_or_job.find('/') != std::string::npos ||
                       bundle_or_job.ends_with(".json");
  const Json plan = is_path ? planForBundle(common.source.load(), bundle_or_job)
                            : planOfJob(common, bundle_or_job);
  if (common.json) {
    printJson(plan);
  } else {
    printExplanation(plan, common.screen);
  }
  return 0;
}

}  // namespace runslot
