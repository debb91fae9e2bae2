#include "core/kinds/container/rewrite.h"

#include "core/kinds/container/perf.h"
#include "core/policy/request.h"

namespace runslot {
namespace {

// The log for undoing our edits travels in our hook's environment. A job can write annotations, but
// not hooks.
constexpr std::string_view kUndoVariable = "RUNSLOT_UNDO=";
constexpr std::size_t kLongestVariable = 120'000;  // execve(2) takes 128 KiB

Json hookFor(const char* stage, const Run& run, const SpecContext& context,
             const std::string& undo) {
  return {{"path", context.hook},
          {"args",
           {"runslot-hook", stage, "--state-dir", context.state_dir, "--ledger", run.ledger.file,
            "--run", run.key}},
          // Without an environment of its own, a hook inherits whatever the caller has.
          {"env", Json::array({fmt::format("{}{}", kUndoVariable, undo)})},
          {"timeout", 90}};
}

std::optional<std::string_view> undoLogIn(const Json& hook) {
  const Json& env = lookup(hook, "env");
  if (!env.is_array() || env.empty() || !env[0].is_string()) return std::nullopt;
  const std::string_view text = env[0].get_ref<const std::string&>();
  return text.starts_with(kUndoVariable) ? std::optional(text.substr(kUndoVariable.size()))
                                         : std::nullopt;
}

// The leaf inherits the envelope's cpuset, and so follows it when that changes.
void applyLimits(SpecEditor& editor, const Run& run, const SpecContext& context) {
  editor.erase("linux/resources/cpu/cpus");
  editor.erase("linux/resources/unified/cpuset.cpus");
  // `exec` would fail whenever the grant has none of these CPUs.
  if (!run.grant.given_is_request) editor.erase("process/execCPUAffinity/final");
  const Limits limits = limitsOf(run, run.grant);
  if (!limits.quota_is_cap) return;
  const Quota quota = atMost(limits.quota.value_or(Quota{}), context.highest_quota);
  // The kernel takes no burst that is larger than the quota.
  if (lookup(editor.spec(), "linux/resources/cpu/burst") > quota.usec)
    editor.set("linux/resources/cpu/burst", quota.usec);
  const Json& burst = lookup(editor.spec(), "linux/resources/unified/cpu.max.burst");
  if (burst.is_string() && parseNumber<std::int64_t>(burst.get<std::string>()) > quota.usec)
    editor.set("linux/resources/unified/cpu.max.burst", fmt::to_string(quota.usec));
  editor.erase("linux/resources/unified/cpu.max");
  editor.set("linux/resources/cpu/quota", quota.usec);
  editor.set("linux/resources/cpu/period", quota.period_usec);
}

void addVariables(SpecEditor& editor, const Strings& variables) {
  for (const std::string& variable : variables) {
    const std::string name = variable.substr(0, variable.find('=') + 1);
    const Json& set = lookup(editor.spec(), "process/env");
    const auto names_it = [&](const Json& entry) {
      return entry.get_ref<const std::string&>().starts_with(name);
    };
    if (std::none_of(set.begin(), set.end(), names_it)) editor.append("process/env", variable);
  }
}

}  // namespace

SpecEditor editSpec(Json spec, const Run& run, const SpecContext& context) {
  SpecEditor editor(std::move(spec));
  editor.set("linux/cgroupsPath", run.envelope.cgroups_path);
  if (!context.criu_config.empty()) editor.set(kCriuConfigAnnotation, context.criu_config);
  if (run.enforced()) {
    applyLimits(editor, run, context);
    addVariables(editor, run.variables);
    applyPerfMode(editor, run.perf, context.abis, context.is_crun);
  }
  if (dump(editor.log()).size() > kLongestVariable) {
    throw Error("the spec's cpuset or its rules for perf_event_open are too long to rewrite",
                "shorten them");
  }
  return editor;
}

Json rewriteSpec(Json spec, const Run& run, const SpecContext& context) {
  SpecEditor editor = editSpec(std::move(spec), run, context);
  editor.list("hooks/prestart");
  editor.list("hooks/poststop");
  const std::string undo = dump(editor.log());
  Json result = std::move(editor).take();
  // Our hook goes first, since runc skips the hooks that follow a failed one.
  for (const char* stage : {"prestart", "poststop"}) {
    Json& hooks = result["hooks"][stage];
    hooks.insert(hooks.begin(),
                 hookFor(stage, run, context, stage == std::string_view("prestart") ? undo : ""));
  }
  return result;
}

std::optional<SpecOwner> ownerOfSpec(const Json& spec) {
  const Json& hooks = lookup(spec, "hooks/prestart");
  if (!hooks.is_array()) return std::nullopt;
  const auto ours = std::find_if(hooks.begin(), hooks.end(), undoLogIn);
  if (ours == hooks.end()) return std::nullopt;
  const auto option = [&args = lookup(*ours, "args")](const char* name) {
    const auto at = std::find(args.begin(), args.end(), name);
    return args.is_array() && args.end() - at > 1 && at[1].is_string() ? at[1].get<std::string>()
                                                                       : "";
  };
  return SpecOwner{option("--state-dir"), option("--run")};
}

Json originalSpec(Json spec) {
  Json log;
  for (const char* stage : {"prestart", "poststop"}) {
    if (!lookup(spec, fmt::format("hooks/{}", stage)).is_array()) continue;
    std::erase_if(spec["hooks"][stage].get_ref<Json::array_t&>(), [&](const Json& hook) {
      const auto text = undoLogIn(hook);
      if (text && !text->empty()) log = parseJson(*text, "RUNSLOT_UNDO");
      return text.has_value();
    });
  }
  return undoEdits(std::move(spec), log);
}

}  // namespace runslot
