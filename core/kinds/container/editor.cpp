#include "core/kinds/container/editor.h"

namespace runslot {
namespace {

Json* locate(Json& root, std::string_view path) {
  Json* at = &root;
  while (at != nullptr && !path.empty()) {
    const std::string step(takeUntil(path, '/'));
    const auto index = parseNumber<std::size_t>(step);
    if (at->is_array()) {
      at = index && *index < at->size() ? &(*at)[*index] : nullptr;
    } else {
      at = at->contains(step) ? &(*at)[step] : nullptr;
    }
  }
  return at;
}

std::pair<std::string, std::string> parentAndKey(const std::string& path) {
  const auto slash = path.rfind('/');
  if (slash == std::string::npos) return {"", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

void undoOne(Json& spec, const Json& edit) {
  const Json& where = lookup(edit, "path");
  if (!where.is_string()) return;
  Json* target = locate(spec, where.get<std::string>());
  if (edit.contains("added") || edit.contains("removed")) {
    if (target == nullptr || !target->is_array()) return;
    if (const Json& index = lookup(edit, "index"); index.is_number_unsigned()) {
      const auto at = std::min(index.get<std::size_t>(), target->size());
      target->insert(target->begin() + static_cast<std::ptrdiff_t>(at), lookup(edit, "removed"));
    } else if (const auto ours = std::find(target->rbegin(), target->rend(), lookup(edit, "added"));
               ours != target->rend()) {
      target->erase(std::next(ours).base());
    }
    return;
  }
  const auto [parent_path, key] = parentAndKey(where);
  Json* parent = locate(spec, parent_path);
  const bool as_we_left_it =
      edit.contains("after") ? target != nullptr && *target == edit["after"] : target == nullptr;
  if (parent == nullptr || !parent->is_object() || !as_we_left_it) return;
  if (edit.contains("before")) {
    (*parent)[key] = edit["before"];
  } else {
    parent->erase(key);
  }
}

}  // namespace

void SpecEditor::set(const std::string& path, Json value) {
  const auto [parent_path, key] = parentAndKey(path);
  if (const Json* parent = locate(spec_, parent_path); parent == nullptr || parent->is_null()) {
    set(parent_path, Json::object());
  }
  Json& parent = *locate(spec_, parent_path);
  Json edit{{"path", path}, {"after", value}};
  if (parent.contains(key)) {
    if (parent[key] == value) return;
    edit["before"] = parent[key];
  }
  parent[key] = std::move(value);
  log_.push_back(std::move(edit));
}

void SpecEditor::erase(const std::string& path) {
  const Json* old = locate(spec_, path);
  if (old == nullptr) return;
  log_.push_back({{"path", path}, {"before", *old}});
  const auto [parent_path, key] = parentAndKey(path);
  locate(spec_, parent_path)->erase(key);
}

Json& SpecEditor::list(const std::string& path) {
  if (const Json* old = locate(spec_, path); old == nullptr || old->is_null())
    set(path, Json::array());
  return *locate(spec_, path);
}

void SpecEditor::append(const std::string& list, Json value) {
  this->list(list).push_back(value);
  log_.push_back({{"path", list}, {"added", std::move(value)}});
}

void SpecEditor::removeAt(const std::string& list, std::size_t index) {
  Json& items = this->list(list);
  log_.push_back({{"path", list}, {"index", index}, {"removed", items.at(index)}});
  items.erase(index);
}

Json undoEdits(Json spec, const Json& log) {
  if (!log.is_array()) return spec;
  for (auto edit = log.rbegin(); edit != log.rend(); ++edit) undoOne(spec, *edit);
  return spec;
}

}  // namespace runslot
