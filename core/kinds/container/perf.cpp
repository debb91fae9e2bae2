#include "core/kinds/container/perf.h"

#include "core/kernel/seccomp.h"

namespace runslot {
namespace {

constexpr const char* kPerfCall = "perf_event_open";
constexpr const char* kRules = "linux/seccomp/syscalls";

// Under the other actions, a tracer or an agent may let the call go on.
bool stopsCall(const Json& action) {
  return action == "SCMP_ACT_ERRNO" || action == "SCMP_ACT_TRAP" ||
         (action.is_string() && action.get<std::string>().starts_with("SCMP_ACT_KILL"));
}

Json masked(int argument, std::uint64_t mask, std::uint64_t equals) {
  return {{"index", argument}, {"op", "SCMP_CMP_MASKED_EQ"}, {"value", mask}, {"valueTwo", equals}};
}

void addRule(SpecEditor& editor, bool allow, const std::vector<Json>& conditions = {}) {
  Json rule{{"names", Json::array({kPerfCall})},
            {"action", allow ? "SCMP_ACT_ALLOW" : "SCMP_ACT_ERRNO"}};
  if (!conditions.empty()) rule["args"] = conditions;
  editor.append(kRules, std::move(rule));  // SCMP_ACT_ERRNO gives EPERM
}

// An unconditional rule wins over any rule that we could add, so perf_event_open must be taken out
// of it.
void removeOldRules(SpecEditor& editor, bool keep_stoppers) {
  const Json& rules = lookup(editor.spec(), kRules);
  const Json call = kPerfCall;
  for (std::size_t rule = rules.size(); rule-- > 0;) {
    if (keep_stoppers && stopsCall(lookup(rules[rule], "action"))) continue;
    for (std::size_t name = lookup(rules[rule], "names").size(); name-- > 0;) {
      const Json& names = rules[rule]["names"];
      if (names[name] != call) continue;
      if (names.size() == 1) {
        editor.removeAt(kRules, rule);
      } else {
        editor.removeAt(fmt::format("{}/{}/names", kRules, rule), name);
      }
    }
  }
}

}  // namespace

void applyPerfMode(SpecEditor& editor, PerfMode mode, const Strings& abis, bool is_crun) {
  if (mode == PerfMode::node) grantPerfmon(editor, "process/");
  // runc treats a profile without a default action as no profile.
  if (const Json& action = lookup(editor.spec(), "linux/seccomp/defaultAction");
      action.is_null() || action == "") {
    if (mode == PerfMode::node) return;
    // A call through an ABI that the profile does not list would kill the job.
    editor.set("linux/seccomp/defaultAction", "SCMP_ACT_ALLOW");
    editor.set("linux/seccomp/architectures", abis);
    // Before Linux 5.16 a filter turns on speculation mitigations, unless it has
    // SECCOMP_FILTER_FLAG_SPEC_ALLOW. runc 1.1 rejects any flag, and from 1.2 sets that flag if the
    // profile has no list of flags.
    editor.erase("linux/seccomp/flags");
    if (is_crun) editor.set("linux/seccomp/flags", Json::array({"SECCOMP_FILTER_FLAG_SPEC_ALLOW"}));
  }
  const Json& fallback = lookup(editor.spec(), "linux/seccomp/defaultAction");
  const bool closed = stopsCall(fallback);
  const bool open = fallback == "SCMP_ACT_ALLOW";  // crun rejects a rule that repeats the default
  removeOldRules(editor, closed && mode == PerfMode::deny);
  if (mode == PerfMode::deny && !closed) addRule(editor, false);
  if (mode == PerfMode::node && !open) addRule(editor, true);
  if (mode != PerfMode::self) return;
  if (!open)
    addRule(editor, true,
            {masked(kPidArgument, kNegativePid, 0), masked(kFlagsArgument, kPidIsCgroup, 0)});
  if (!closed) {
    addRule(editor, false, {masked(kPidArgument, kNegativePid, kNegativePid)});
    addRule(editor, false, {masked(kFlagsArgument, kPidIsCgroup, kPidIsCgroup)});
  }
}

void grantPerfmon(SpecEditor& editor, const std::string& process) {
  for (const char* set : {"bounding", "effective", "permitted", "inheritable", "ambient"}) {
    const std::string path = fmt::format("{}capabilities/{}", process, set);
    const Json& held = lookup(editor.spec(), path);
    if (std::count(held.begin(), held.end(), "CAP_PERFMON") == 0)
      editor.append(path, "CAP_PERFMON");
  }
}

}  // namespace runslot
