#include "core/kinds/container/gpu_names.h"

#include "core/policy/job_gpus.h"

namespace runslot {
namespace {

// True for a privileged container.
bool allowsEveryDevice(const Json& rules) {
  bool allows = false;
  for (const Json& rule : rules) {
    const Json& type = lookup(rule, "type");
    if (type.is_null() || type == "a") allows = lookup(rule, "allow") == true;
  }
  return allows;
}

// Finds GPUs by their device numbers, since a container may see them under any path. An engine that
// takes CDI names has put their devices here.
void addGpuDevices(std::string& names, const Json& devices) {
  for (const Json& device : devices) {
    const Json& major = lookup(device, "major");
    const Json& minor = lookup(device, "minor");
    if (lookup(device, "type") != "c" || lookup(device, "allow") == false ||
        !major.is_number_integer() || !minor.is_number_integer())
      continue;
    if (const auto file = gpuDeviceFile(major, minor)) names += *file + ',';
  }
}

}  // namespace

Strings gpuNamesInSpec(const Json& spec, std::string_view assigned, std::string_view visible) {
  const Json& rules = lookup(spec, "linux/resources/devices");
  if (allowsEveryDevice(rules)) return {"all"};
  std::string devices;
  addGpuDevices(devices, lookup(spec, "linux/devices"));
  addGpuDevices(devices, rules);
  std::string requested;
  for (const auto& note : lookup(spec, "annotations").items()) {
    if (note.key().starts_with("cdi.k8s.io/") && note.value().is_string())
      requested += note.value().get<std::string>() + ',';
  }
  for (const std::string_view list : {std::string_view(devices), {requested}, assigned, visible}) {
    if (Strings names = gpuNamesIn(list); !names.empty()) return names;
  }
  return {};
}

}  // namespace runslot
