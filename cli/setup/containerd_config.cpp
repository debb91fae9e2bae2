#include "cli/setup/containerd_config.h"

#include <toml++/toml.h>

#include <sstream>

namespace runslot {
namespace {

constexpr int kNewestVersion = 4;
constexpr const char* kOurName = "runslot";
constexpr const char* kRuncType = "io.containerd.runc.v2";
constexpr const char* kDefaultKey = "default_runtime_name";

constexpr std::string_view kBegin = "# From here on written by `runslot setup containerd`.\n";
constexpr std::string_view kEnd = "# Up to here written by `runslot setup containerd`.\n";
constexpr std::string_view kDefaultLine = "default_runtime_name = \"runslot\" # by runslot setup\n";
constexpr std::string_view kSetAside = "# Set aside by runslot setup: ";

// The plugin that has the runtimes, in versions 1, 2, and 3 and later.
constexpr std::array kPlugins{"cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"};

Json jsonOf(const toml::table& table) {
  std::ostringstream out;
  out << toml::json_formatter(table);
  return Json::parse(out.str());
}

// JSON's strings, numbers and lists are TOML's too.
std::string tomlOf(const Json& table, const std::string& header = "") {
  std::string values;
  std::string tables;
  for (const auto& item : table.items()) {
    const bool is_bare = std::all_of(item.key().begin(), item.key().end(), [](unsigned char each) {
      return std::isalnum(each) != 0 || each == '_' || each == '-';
    });
    const std::string key = is_bare ? item.key() : dump(item.key());
    if (item.value().is_object()) {
      tables += tomlOf(item.value(), header.empty() ? key : fmt::format("{}.{}", header, key));
    } else {
      values += fmt::format("{}{} = {}\n", header.empty() ? "" : "  ", key, dump(item.value()));
    }
  }
  const bool needs_header = !header.empty() && (!values.empty() || table.empty());
  return (needs_header ? fmt::format("[{}]\n", header) : "") + values + tables;
}

std::size_t startOfLine(std::string_view text, std::size_t line) {
  std::string_view rest = text;
  while (line-- > 1) takeUntil(rest, '\n');
  return text.size() - rest.size();
}

// Our lines may have given the file its version, and runc its type. Settings that the admin has
// added since then need those to stay.
std::string stillNeeded(std::string_view ours, std::string_view rest) {
  Json needed = Json::object();
  try {
    const Json had = jsonOf(toml::parse(ours));
    const Json left = jsonOf(toml::parse(rest));
    if (had.contains("version") && !left.empty()) needed["version"] = had["version"];
    for (const char* plugin : kPlugins) {
      const std::string runtimes = fmt::format("plugins/{}/containerd/runtimes", plugin);
      if (lookup(had, runtimes).contains("runc") && !lookup(left, runtimes).empty() &&
          !lookup(left, runtimes + "/runc").contains("runtime_type"))
        needed["plugins"][plugin]["containerd"]["runtimes"]["runc"]["runtime_type"] = kRuncType;
    }
  } catch (const toml::parse_error&) {  // a template of k3s, whose base has both
  }
  return tomlOf(needed);
}

}  // namespace

ContainerdConfig::ContainerdConfig(std::string text, Path name)
    : text_(std::move(text)), name_(std::move(name)) {
  try {
    settings_ = jsonOf(toml::parse(text_));
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}, line {}: {}", name_, error.source().begin.line,
                            printable(error.description())),
                "correct it, and run this again");
  }
  runtimes_ = lookup(settings_, fmt::format("plugins/{}/containerd", plugin()));
}

void ContainerdConfig::import(const ContainerdConfig& other) {
  if (!lookup(other.settings_, "plugins").contains(other.plugin())) return;
  imported_from_ = other.name_;
  if (other.runtimes_.is_null()) return;
  imported_.merge_patch(other.runtimes_);
  runtimes_.merge_patch(other.runtimes_);
}

int ContainerdConfig::version() const {
  if (const Json& given = lookup(settings_, "version"); given.is_number_integer()) return given;
  // An imported file need not give a version. Every containerd from 1.3 on reads version 2.
  for (const int each : {3, 2}) {
    if (lookup(settings_, "plugins").contains(kPlugins.at(static_cast<std::size_t>(each - 1))))
      return each;
  }
  return settings_.empty() ? 2 : 1;
}

const char* ContainerdConfig::plugin() const {
  return kPlugins.at(static_cast<std::size_t>(std::clamp(version(), 1, 3) - 1));
}

Strings ContainerdConfig::imports() const {
  const Json& list = lookup(settings_, "imports");
  if (!list.is_null() &&
      (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string))))
    throw Error(fmt::format("{}: imports is not a list of files", name_),
                "correct it, and run this again");
  return list.is_null() ? Strings{} : list.get<Strings>();
}

void ContainerdConfig::requireCri() const {
  if (!settings_.empty() && !settings_.contains("version") && version() > 1) {
    throw Error(
        fmt::format("{} has no version, so containerd ignores its settings for Kubernetes", name_),
        fmt::format("begin it with `version = {}`", version()));
  }
  for (const Json& disabled : lookup(settings_, "disabled_plugins")) {
    if (std::count(kPlugins.begin(), kPlugins.end(), disabled) == 0) continue;
    throw Error(fmt::format("{} disables the plugin {}, so this containerd runs no pods", name_,
                            dump(disabled)),
                "take it out of disabled_plugins; for Docker, run `runslot setup docker` instead");
  }
}

std::string ContainerdConfig::defaultRuntime() const {
  return lookupAs<std::string>(runtimes_, kDefaultKey).value_or("runc");
}

std::optional<std::string> ContainerdConfig::program(const std::string& runtime) const {
  const Json& entry = lookup(runtimes_, "runtimes/" + runtime);
  const std::string type = lookupAs<std::string>(entry, "runtime_type").value_or("");
  if (type.empty() ? runtime != "runc" : type != kRuncType) return std::nullopt;
  const std::string binary = lookupAs<std::string>(entry, "options/BinaryName").value_or("");
  return binary.empty() ? "runc" : binary;
}

bool ContainerdConfig::has(const RuntimeEntry& entry) const {
  return program(kOurName) == entry.program && (!entry.is_default || defaultRuntime() == kOurName);
}

Json ContainerdConfig::additions(const RuntimeEntry& entry) const {
  const Json& runtimes = lookup(runtimes_, "runtimes");
  // A pod must get everything that the default runtime would give it, above all its cgroup driver.
  Json ours = lookup(runtimes, program(defaultRuntime()) ? defaultRuntime() : "runc");
  ours["runtime_type"] = kRuncType;
  ours["options"]["BinaryName"] = entry.program;
  if (Json& passed = ours["pod_annotations"];
      std::count(passed.begin(), passed.end(), "io.runslot.*") == 0)
    passed.push_back("io.runslot.*");
  Json table{{"runtimes", {{kOurName, ours}}}};
  // Before 2.0, containerd forgets its built-in runc as soon as the file has any runtime.
  if (runtimes.empty()) table["runtimes"]["runc"]["runtime_type"] = kRuncType;
  if (entry.is_default) table[kDefaultKey] = kOurName;
  Json all{{"plugins", {{plugin(), {{"containerd", table}}}}}};
  if (settings_.empty()) all["version"] = version();
  return all;
}

std::string ContainerdConfig::fragment(const RuntimeEntry& entry) const {
  return tomlOf(additions(entry));
}

// Nothing if the text has no header of the table.
std::optional<std::string> ContainerdConfig::withDefaultLine() const {
  const toml::table root = toml::parse(text_);
  const auto table = root["plugins"][plugin()]["containerd"];
  if (!table) return std::nullopt;
  std::string text = text_;
  if (const toml::node* old = table[kDefaultKey].node()) {
    return text.insert(startOfLine(text, old->source().begin.line),
                       std::string(kDefaultLine) += kSetAside);
  }
  // For a table without a header, toml++ gives the position of its first subtable.
  const std::size_t line = table.node()->source().begin.line;
  std::string_view header = std::string_view(text_).substr(startOfLine(text, line));
  if (!trim(takeUntil(header, ']')).ends_with("containerd")) return std::nullopt;
  return text.insert(startOfLine(text, line + 1), kDefaultLine);
}

std::optional<ContainerdConfig::Edited> ContainerdConfig::with(const RuntimeEntry& entry,
                                                               bool may_edit_lines) const {
  if (version() < 1 || version() > kNewestVersion) return std::nullopt;
  // Before version 2.0, an imported file replaces all of a plugin's settings. Later it still wins.
  if ((imported_from_ && version() < 3) || (entry.is_default && imported_.contains(kDefaultKey)) ||
      lookup(imported_, "runtimes").contains(kOurName))
    return std::nullopt;
  Json added = additions(entry);
  Json wanted = settings_;
  wanted.merge_patch(added);
  const auto in_place = entry.is_default && may_edit_lines ? withDefaultLine() : std::nullopt;
  if (in_place) added["plugins"][plugin()]["containerd"].erase(kDefaultKey);
  Edited edited{in_place.value_or(text_), tomlOf(added)};
  try {
    if (jsonOf(toml::parse(edited.kept + '\n' + edited.added)) == wanted) return edited;
  } catch (const toml::parse_error&) {  // a table would be there twice, or is written inline
  }
  return std::nullopt;
}

std::string marked(const std::string& text) { return fmt::format("{}{}{}", kBegin, text, kEnd); }

std::string withoutRunslot(std::string text) {
  const std::size_t begin = text.find(kBegin);
  if (const std::size_t end = text.find(kEnd, begin); end != std::string::npos) {
    // The line break before it is ours too, unless the admin has written more behind it.
    const std::size_t after = end + kEnd.size();
    const bool with_break =
        begin > 0 && (after == text.size() || text.substr(0, begin).ends_with("\n\n"));
    const std::size_t from = begin - (with_break ? 1 : 0);
    const std::string ours = text.substr(begin, after - begin);
    text.erase(from, after - from);
    text.insert(from, stillNeeded(ours, text));
  }
  for (const std::string_view ours : {kDefaultLine, kSetAside}) {
    if (const std::size_t at = text.find(ours); at != std::string::npos)
      text.erase(at, ours.size());
  }
  return text;
}

bool isWhollyOurs(const std::string& text) {
  return text.starts_with(kBegin) && text.ends_with(kEnd);
}

}  // namespace runslot
