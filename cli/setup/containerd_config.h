#pragma once

#include <optional>

#include "core/base/json.h"

// Adds a runtime to the text of containerd's config, and keeps every byte that the admin wrote.
namespace runslot {

struct RuntimeEntry {
  Path program;
  bool is_default = false;
};

class ContainerdConfig {
 public:
  // Throws if the text is not TOML. `name` is for messages.
  ContainerdConfig(std::string text, Path name);

  // Takes in the runtimes of a file that it imports.
  void import(const ContainerdConfig& other);

  [[nodiscard]] int version() const;
  [[nodiscard]] Strings imports() const;
  // The last imported file that has settings for Kubernetes.
  [[nodiscard]] const std::optional<Path>& importedFrom() const { return imported_from_; }
  // Throws if the plugin that a kubelet talks to is off, or would not read its settings.
  void requireCri() const;
  [[nodiscard]] std::string defaultRuntime() const;
  // The program that this runtime executes as runc. Gives nullopt for other types of runtime, such
  // as Kata.
  [[nodiscard]] std::optional<std::string> program(const std::string& runtime) const;
  [[nodiscard]] bool has(const RuntimeEntry& entry) const;

  // The settings to add, for an admin to merge.
  [[nodiscard]] std::string fragment(const RuntimeEntry& entry) const;

  struct Edited {
    std::string kept;   // the old text, with the default runtime set in it if its table is there
    std::string added;  // the text to append to `kept`
  };
  // The config with our runtime added. Gives nullopt unless the result parses as exactly the old
  // settings plus ours.
  [[nodiscard]] std::optional<Edited> with(const RuntimeEntry& entry, bool may_edit_lines) const;

 private:
  [[nodiscard]] const char* plugin() const;
  [[nodiscard]] Json additions(const RuntimeEntry& entry) const;
  [[nodiscard]] std::optional<std::string> withDefaultLine() const;

  std::string text_;
  Path name_;
  Json settings_;
  Json runtimes_;                   // the plugin's table "containerd", with what imported files add
  Json imported_ = Json::object();  // only what imported files add
  std::optional<Path> imported_from_;
};

// Wraps the text in the two comments by which withoutRunslot() finds it.
[[nodiscard]] std::string marked(const std::string& text);
// The text as it was before our edits, except for lines that the admin's later settings depend on.
[[nodiscard]] std::string withoutRunslot(std::string text);
// Whether the file did not exist before our edits.
[[nodiscard]] bool isWhollyOurs(const std::string& text);

}  // namespace runslot
