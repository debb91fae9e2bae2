#include "shim/command_line.h"

#include <algorithm>

namespace runslot {
namespace {

using Flag = CommandLine::Flag;
using Names = std::initializer_list<std::string_view>;

constexpr std::string_view kOwnFlag = "runslot-config";

bool among(std::string_view name, Names names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool globalTakesValue(std::string_view name) {
  return among(name, {"root", "log", "log-format", "log-level", "rootless", "criu",
                      "cgroup-manager", kOwnFlag});
}

bool takesValue(std::string_view command, std::string_view name) {
  if (command == "update") return !among(name, {"help", "h"});
  if (command == "exec") {
    return among(name, {"console-socket", "pidfd-socket", "cwd", "env", "e", "user", "u",
                        "additional-gids", "g", "process", "p", "pid-file", "process-label",
                        "apparmor", "cap", "c", "preserve-fds", "cgroup"});
  }
  if (!among(command, {"create", "run", "restore"})) return false;
  return among(name, {"bundle", "b", "config", "f", "console-socket", "pidfd-socket", "pid-file",
                      "preserve-fds", "image-path", "work-path", "manage-cgroups-mode", "empty-ns",
                      "lsm-profile", "lsm-mount-context", "network-lock"});
}

bool isFlag(const std::string& word) { return word.size() > 1 && word[0] == '-' && word != "--"; }

// Go's flags may have one dash or two, and their value after "=" or as the next word.
template <typename TakesValue>
Flag readFlag(const Strings& words, std::size_t at, TakesValue takes_value) {
  std::string_view text = words[at];
  text.remove_prefix(text.starts_with("--") ? 2 : 1);
  const auto equals = text.find('=');
  Flag flag{.name = std::string(text.substr(0, equals)), .at = at};
  if (equals != std::string_view::npos) {
    flag.value = text.substr(equals + 1);
  } else if (takes_value(flag.name) && at + 1 < words.size()) {
    flag.value = words[at + 1];
    flag.words = 2;
  }
  return flag;
}

const Flag* lastOf(const std::vector<Flag>& flags, Names names) {
  const auto found = std::find_if(flags.rbegin(), flags.rend(),
                                  [&](const Flag& flag) { return among(flag.name, names); });
  return found == flags.rend() ? nullptr : &*found;
}

bool switchedOn(const Flag* flag) {
  return flag != nullptr &&
         (!flag->value || among(*flag->value, {"1", "t", "T", "true", "TRUE", "True"}));
}

}  // namespace

CommandLine CommandLine::parse(const Strings& argv) {
  CommandLine line{.args = argv};
  Strings& args = line.args;
  std::size_t at = 0;
  while (at < args.size() && isFlag(args[at])) {
    Flag flag = readFlag(args, at, globalTakesValue);
    if (flag.name == kOwnFlag) {
      line.config = flag.value.value_or("");
      const auto first = args.begin() + static_cast<std::ptrdiff_t>(at);
      args.erase(first, first + static_cast<std::ptrdiff_t>(flag.words));
      continue;
    }
    at += flag.words;
    line.globals.push_back(std::move(flag));
  }
  if (at < args.size() && args[at] == "--") ++at;
  if (at == args.size()) return line;
  line.command = args[at];
  line.command_at = at++;

  for (bool flags_end = false; at < args.size();) {
    if (!flags_end && isFlag(args[at])) {
      line.flags.push_back(readFlag(
          args, at, [&](std::string_view name) { return takesValue(line.command, name); }));
      at += line.flags.back().words;
    } else if (!flags_end && args[at] == "--") {
      flags_end = true;
      ++at;
    } else {
      line.operands.push_back(args[at++]);
      flags_end = flags_end || line.command == "exec";  // the rest is the job's command
    }
  }
  return line;
}

std::optional<std::string> CommandLine::global(std::string_view name) const {
  const Flag* flag = lastOf(globals, {name});
  return flag != nullptr ? flag->value : std::nullopt;
}

std::optional<std::string> CommandLine::value(Names names) const {
  const Flag* flag = lastOf(flags, names);
  return flag != nullptr ? flag->value : std::nullopt;
}

bool CommandLine::globalIsOn(std::string_view name) const {
  return switchedOn(lastOf(globals, {name}));
}

bool CommandLine::isOn(Names names) const { return switchedOn(lastOf(flags, names)); }

Path CommandLine::root() const {
  const std::string given = global("root").value_or("");
  return given.empty() ? Path() : absolute(Path(given));
}

bool CommandLine::systemdDriver() const {
  return globalIsOn("systemd-cgroup") || global("cgroup-manager") == "systemd";
}

bool CommandLine::wantsHelp() const {
  return isOn({"help", "h"}) || switchedOn(lastOf(globals, {"help", "h", "version", "v"}));
}

Strings CommandLine::replacing(Names names, const Strings& added) const {
  Strings result = args;
  for (auto flag = flags.rbegin(); flag != flags.rend(); ++flag) {
    if (!among(flag->name, names)) continue;
    const auto first = result.begin() + static_cast<std::ptrdiff_t>(flag->at);
    result.erase(first, first + static_cast<std::ptrdiff_t>(flag->words));
  }
  result.insert(result.begin() + static_cast<std::ptrdiff_t>(command_at) + 1, added.begin(),
                added.end());
  return result;
}

}  // namespace runslot
