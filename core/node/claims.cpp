#include "core/node/claims.h"

namespace runslot {
namespace {

constexpr std::string_view kNodeMagic = "runslot-node-1";

constexpr std::array<std::pair<char, bool Claim::*>, 9> kClaimFlags{{
    {'r', &Claim::given_is_request},
    {'w', &Claim::whole_cores},
    {'c', &Claim::cap},
    {'o', &Claim::observed},
    {'x', &Claim::in_window},
    {'f', &Claim::overflow},
    {'p', &Claim::promoted},
    {'C', &Claim::cpus_pending},
    {'L', &Claim::limits_pending},
}};

template <typename... Words>
void appendWords(std::string& out, const Words&... words) {
  ((appendText(out, words), out += ' '), ...);
  out.back() = '\n';
}

void appendClaim(std::string& out, const Claim& claim) {
  std::string flags;
  for (const auto& [letter, flag] : kClaimFlags) {
    if (claim.*flag) flags += letter;
  }
  appendWords(out, claim.run, claim.keeper, nameOf(claim.wanted), flags, claim.asked_milli,
              claim.granted_milli, claim.given, claim.allowed, claim.own, claim.cpus,
              claim.guests_since.count(), claim.shared.count());
}

// Words are parted by single spaces and may be empty. Those of a later release are ignored.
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

std::optional<Claim> parseClaim(std::string_view line) {
  WordReader in(line);
  Claim claim;
  claim.run = in.word();
  claim.keeper = in.number<pid_t>();
  claim.wanted = in.orFail(fromName<Placement>(in.word()));
  for (const char set : in.word()) {
    for (const auto& [letter, flag] : kClaimFlags) {
      if (letter == set) claim.*flag = true;
    }
  }
  claim.asked_milli = in.number<std::int64_t>();
  claim.granted_milli = in.number<std::int64_t>();
  for (CpuSet* set : {&claim.given, &claim.allowed, &claim.own, &claim.cpus}) *set = in.cpus();
  claim.guests_since = Nanos(in.number<std::int64_t>());
  claim.shared = Nanos(in.number<std::int64_t>());
  if (!in.good() || claim.run.empty()) return std::nullopt;
  return claim;
}

}  // namespace

void to_json(Json& out, const Claim& from) {
  std::string line;
  appendClaim(line, from);
  line.pop_back();
  out = line;
}

void from_json(const Json& in, Claim& to) {
  to = parseClaim(in.get<std::string>()).value_or(Claim{});
}

std::string formatNodeState(const NodeState& state) {
  std::string text;
  text.reserve(128 + 96 * state.claims.size());
  appendWords(text, kNodeMagic, state.machine, state.reserved, state.unowned);
  for (const Claim& claim : state.claims) appendClaim(text, claim);
  text += digest(text) + '\n';
  return text;
}

std::optional<NodeState> parseNodeHeader(std::string_view text) {
  if (text.find('\n') == std::string_view::npos) return std::nullopt;
  WordReader in(takeUntil(text, '\n'));
  if (in.word() != kNodeMagic) return std::nullopt;
  NodeState state{std::string(in.word()), in.cpus(), in.cpus(), {}};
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
  state->claims.reserve(static_cast<std::size_t>(std::count(body.begin(), body.end(), '\n')));
  for (takeUntil(body, '\n'); !body.empty();) {
    auto claim = parseClaim(takeUntil(body, '\n'));
    if (!claim) return std::nullopt;
    state->claims.push_back(std::move(*claim));
  }
  return state;
}

std::optional<Claim> findClaim(std::string_view text, std::string_view run) {
  const auto at = text.find(cat('\n', run, ' '));
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + 1);
  return parseClaim(takeUntil(text, '\n'));
}

}  // namespace runslot
