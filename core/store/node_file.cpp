#include "core/store/node_file.h"

namespace runslot {
namespace {

constexpr std::string_view kNodeMagic = "runslot-node-3";

constexpr std::array<std::pair<char, bool Grant::*>, 13> kGrantFlags{{
    {'r', &Grant::given_is_request},
    {'q', &Grant::is_ceiling},
    {'g', &Grant::outweighs_guests},
    {'w', &Grant::whole_cores},
    {'c', &Grant::cap},
    {'s', &Grant::takes_siblings},
    {'o', &Grant::observed},
    {'x', &Grant::in_window},
    {'n', &Grant::throttled},
    {'f', &Grant::overflow},
    {'p', &Grant::promoted},
    {'C', &Grant::cpus_pending},
    {'L', &Grant::limits_pending},
}};

template <typename... Words>
void appendWords(std::string& out, const Words&... words) {
  ((fmt::format_to(std::back_inserter(out), "{} ", words)), ...);
  out.back() = '\n';
}

void appendGrant(std::string& out, const Grant& grant) {
  std::string flags;
  for (const auto& [letter, flag] : kGrantFlags) {
    if (grant.*flag) flags += letter;
  }
  appendWords(out, grant.run, grant.watcher, nameOf(grant.wanted), flags, grant.asked_milli,
              grant.granted_milli, grant.given, grant.allowed, grant.own, grant.cpus,
              grant.borrowed, grant.memory_nodes, grant.family, grant.shared_since.count(),
              grant.shared.count(), fmt::to_string(fmt::join(grant.gpus, ",")));
}

// Words are separated by single spaces, and may be empty.
class WordReader {
 public:
  explicit WordReader(std::string_view line) : rest_(line) {}
  std::string_view word() { return takeUntil(rest_, ' '); }
  template <typename T>
  T number() {
    return orFail(parseNumber<T>(word()));
  }
  CpuSet cpus() { return orFail(CpuSet::tryParse(word())); }
  template <typename T>
  T orFail(std::optional<T> value) {
    good_ = good_ && value.has_value();
    return std::move(value).value_or(T{});
  }
  [[nodiscard]] bool good() const { return good_; }

 private:
  std::string_view rest_;
  bool good_ = true;
};

std::optional<Grant> parseGrant(std::string_view line) {
  WordReader in(line);
  Grant grant;
  grant.run = in.word();
  grant.watcher = in.number<pid_t>();
  grant.wanted = in.orFail(fromName<Placement>(in.word()));
  for (const char set : in.word()) {
    const auto* known = std::find_if(kGrantFlags.begin(), kGrantFlags.end(),
                                     [&](const auto& flag) { return flag.first == set; });
    if (known == kGrantFlags.end()) return std::nullopt;
    grant.*known->second = true;
  }
  grant.asked_milli = in.number<std::int64_t>();
  grant.granted_milli = in.number<std::int64_t>();
  for (CpuSet* set : {&grant.given, &grant.allowed, &grant.own, &grant.cpus, &grant.borrowed,
                      &grant.memory_nodes})
    *set = in.cpus();
  grant.family = in.number<std::size_t>();
  grant.shared_since = Nanos(in.number<std::int64_t>());
  grant.shared = Nanos(in.number<std::int64_t>());
  for (const auto gpu : split(in.word(), ',')) grant.gpus.emplace_back(gpu);
  if (!in.good() || grant.run.empty()) return std::nullopt;
  return grant;
}

}  // namespace

std::string formatNodeState(const NodeState& state) {
  std::string text;
  text.reserve(128 + 96 * state.grants.size());
  appendWords(text, kNodeMagic, state.machine, state.reserved, state.unowned);
  for (const Grant& grant : state.grants) appendGrant(text, grant);
  text += digest(text) + '\n';
  return text;
}

std::optional<NodeState> parseNodeHeader(std::string_view text) {
  if (text.find('\n') == std::string_view::npos) return std::nullopt;
  WordReader in(takeUntil(text, '\n'));
  if (in.word() != kNodeMagic) return std::nullopt;
  NodeState state{std::string(in.word()), in.cpus(), in.cpus()};
  if (!in.good()) return std::nullopt;
  return state;
}

std::optional<NodeState> parseNodeState(std::string_view text) {
  const std::size_t seal_size = digest("").size() + 1;
  if (text.size() < seal_size) return std::nullopt;
  std::string_view body = text.substr(0, text.size() - seal_size);
  if (text.substr(body.size()) != digest(body) + '\n') return std::nullopt;
  auto state = parseNodeHeader(body);
  if (!state) return std::nullopt;
  state->grants.reserve(static_cast<std::size_t>(std::count(body.begin(), body.end(), '\n')));
  for (takeUntil(body, '\n'); !body.empty();) {
    auto grant = parseGrant(takeUntil(body, '\n'));
    if (!grant) return std::nullopt;
    state->grants.push_back(std::move(*grant));
  }
  return state;
}

std::optional<Grant> findGrant(std::string_view text, std::string_view run) {
  const auto at = text.find(fmt::format("\n{} ", run));
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + 1);
  return parseGrant(takeUntil(text, '\n'));
}

}  // namespace runslot
