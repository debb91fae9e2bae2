#include <glob.h>

#include "cli/setup/containerd_config.h"
#include "cli/setup/plan.h"
#include "cli/text/output.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/store/config_source.h"

namespace runslot {
namespace {

constexpr const char* kContainerdFile = "/etc/containerd/config.toml";
// k3s writes this anew from a template at each start.
constexpr const char* kK3sFile = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml";
constexpr const char* kK3sBase =
    "# Made by `runslot setup containerd`.\n{{ template \"base\" . }}\n";

constexpr const char* kRuntimeClass = R"(apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: runslot
handler: runslot)";

std::array<Path, 2> k3sTemplates() {
  return {Path(kK3sFile).replace_filename("config-v3.toml.tmpl"), fmt::format("{}.tmpl", kK3sFile)};
}

// k3s takes the first template that it finds.
Path k3sTemplateFor(const SetupRequest& request, const ContainerdConfig& written) {
  for (const Path& file : k3sTemplates()) {
    if (request.read(file)) return file;
  }
  return k3sTemplates()[written.version() >= 3 ? 0 : 1];
}

bool isK3s(const SetupRequest& request) { return request.read(kK3sFile).has_value(); }

enum class Ours { kept, left_out };

// The config that containerd reads, with the files that it imports.
ContainerdConfig readConfig(const SetupRequest& request, Ours ours) {
  std::vector<Path> files{isK3s(request) ? kK3sFile : kContainerdFile};
  const std::string text = request.read(files[0]).value_or("");
  ContainerdConfig config(ours == Ours::kept ? text : withoutRunslot(text),
                          request.place(files[0]));
  for (std::size_t next = 0; next < files.size(); ++next) {
    const ContainerdConfig each(request.read(files[next]).value_or(""), request.place(files[next]));
    if (next > 0) config.import(each);
    for (const std::string& pattern : each.imports()) {
      glob_t matches{};
      ::glob(request.place(files[next].parent_path() / pattern).c_str(), 0, nullptr, &matches);
      for (const Path match : std::span(matches.gl_pathv, matches.gl_pathc)) {
        const Path file = "/" / match.lexically_normal().lexically_relative(request.root);
        if (std::count(files.begin(), files.end(), file) == 0) files.push_back(file);
      }
      ::globfree(&matches);
    }
  }
  return config;
}

// Pods that move to runslot must go on getting what their runtime gave them, such as GPUs.
std::optional<Error> lostRuntime(const SetupRequest& request, const ContainerdConfig& config) {
  const std::string name = config.defaultRuntime();
  const auto program = config.program(name);
  if (!program) {
    return Error(
        fmt::format("containerd's default runtime {} does not call runc, so runslot cannot "
                    "pass pods on to it",
                    inQuotes(name)),
        "use the RuntimeClass instead, and only for pods that do not need that runtime");
  }
  const ConfigSource source{request.place(request.config_file), false, request.root != "/"};
  const Path ours = source.salvage().runtime;
  if (name == "runslot" || Path(*program).filename() == ours.filename()) return std::nullopt;
  return Error(fmt::format("containerd's default runtime is {}, but runslot passes pods on to {}",
                           printable(*program), ours),
               fmt::format("set \"runtime\": {} in a drop-in of runslot's config", dump(*program)));
}

SetupPlan planRemoval(const SetupRequest& request) {
  SetupPlan plan{{}, "Once no pod runs through runslot, restart containerd or k3s to apply it."};
  for (const Path& file : {Path(kContainerdFile), k3sTemplates()[0], k3sTemplates()[1]}) {
    const std::string text = request.read(file).value_or("");
    const std::string rest = withoutRunslot(text);
    const bool made_by_us = isWhollyOurs(text) || rest == kK3sBase;
    if (rest != text)
      plan.changes.push_back({file, made_by_us ? std::nullopt : std::optional(rest)});
  }
  std::optional<std::string> by_hand;
  attempt("read containerd's config",
          [&] { by_hand = readConfig(request, Ours::left_out).program("runslot"); });
  if (by_hand) {
    throw Error("containerd's config has a runtime runslot that `setup` has not marked as its own",
                "remove that runtime by hand, also from default_runtime_name");
  }
  return plan;
}

RuntimeEntry wantedEntry(const SetupRequest& request) {
  if (request.config_file != kDefaultConfigFile) {
    throw Error("containerd gives a runtime no arguments, and so cannot name another config",
                fmt::format("use {}", kDefaultConfigFile));
  }
  bool is_default = containerdRuntime(request).value_or(RuntimeEntry{}).is_default;
  // k3s writes its config anew only when it starts.
  for (const Path& file : k3sTemplates()) {
    if (const auto text = request.read(file))
      is_default = text->find("default_runtime_name = \"runslot\"") != std::string::npos;
  }
  return {sibling("runslot-runtime"), request.as_default.value_or(is_default)};
}

}  // namespace

SetupPlan planContainerd(const SetupRequest& request) {
  if (request.undo) return planRemoval(request);
  const RuntimeEntry entry = wantedEntry(request);
  const ContainerdConfig config = readConfig(request, Ours::left_out);
  config.requireCri();
  const bool is_k3s = isK3s(request);
  SetupPlan plan{{},
                 fmt::format("Run `systemctl restart {} to apply it. Running pods go on.",
                             is_k3s ? "k3s`, or on an agent k3s-agent," : "containerd`")};
  if (const auto loss = lostRuntime(request, config)) {
    if (entry.is_default) throw Error(*loss);
    plan.advice.emplace_back(loss->what());
  }
  plan.advice.push_back(fmt::format(
      "Pods ask for it with `runtimeClassName: runslot`, once you have applied this:\n\n{}",
      kRuntimeClass));
  if (config.has(entry)) return plan;  // the admin has added it

  const Path file = is_k3s ? k3sTemplateFor(request, config) : kContainerdFile;
  const auto edited = config.with(entry, !is_k3s);
  if (!edited) {
    print(config.fragment(entry));
    const auto& imported = config.importedFrom();
    throw Error(fmt::format("{} is left alone, since {}", request.place(file),
                            imported ? fmt::format("{} has settings for Kubernetes too", *imported)
                                     : "its version or its layout does not let runslot add to it"),
                "merge the lines above into your settings");
  }
  const auto old = request.read(file);
  const std::string kept = is_k3s ? withoutRunslot(old.value_or(kK3sBase)) : edited->kept;
  const bool is_new = !is_k3s && (!old || isWhollyOurs(*old));
  plan.changes.push_back({file, (is_new ? "" : kept + '\n') + marked(edited->added)});
  return plan;
}

std::optional<RuntimeEntry> containerdRuntime(const SetupRequest& request) {
  const ContainerdConfig config = readConfig(request, Ours::kept);
  const auto program = config.program("runslot");
  if (!program) return std::nullopt;
  return RuntimeEntry{*program, config.defaultRuntime() == "runslot"};
}

std::string containerdFragment(const SetupRequest& request) {
  std::string text = "# Pods ask for this runtime by a RuntimeClass:\n";
  for (const auto line : split(kRuntimeClass, '\n')) text += fmt::format("#   {}\n", line);
  return text + readConfig(request, Ours::left_out).fragment(wantedEntry(request));
}

}  // namespace runslot
