#include "core/condor/ranks.h"

#include <algorithm>

#include "core/condor/ads.h"

namespace runslot {
namespace {

// The sums name each rank, and the job's owner can choose the count.
constexpr int kMostRanks = 10'000;
constexpr std::size_t kLongestCookie = 128;

// Attributes stay in the ad when the job runs again. This expression then becomes undefined.
std::string duringThisRun(std::string_view value, Nanos now_since_epoch) {
  return fmt::format("(NumShadowStarts<=1||JobCurrentStartDate<={})?{}:undefined",
                     now_since_epoch / 1s, value);
}

std::array<double, 2> userAndSystemOf(const Record::Cpu& cpu) {
  return {cpu.user_seconds.value_or(0), cpu.system_seconds.value_or(0)};
}

}  // namespace

RUNSLOT_JSON_DEFINE(Rank, number, count);

std::optional<Rank> rankIn(std::string_view job_ad) {
  const auto number = [&](const char* name) {
    return parseNumber<int>(adValue(job_ad, name)).value_or(-1);
  };
  if (number("JobUniverse") != kParallelUniverse) return std::nullopt;
  const Rank rank{number("Node"), number("CurrentHosts")};
  return rank.number >= 0 && rank.number < rank.count && rank.count <= kMostRanks
             ? std::optional(rank)
             : std::nullopt;
}

// A blank would end the value.
std::string rankRequest(const Rank& rank, const Record::Cpu& cpu, Nanos now_since_epoch) {
  const std::string list = fmt::format("{{{:.6f}}}", fmt::join(userAndSystemOf(cpu), ","));
  return fmt::format("set_job_attr RunslotRank{} {}\n", rank.number,
                     duringThisRun(list, now_since_epoch));
}

std::string ranksSumLines(const Rank& rank, const Record::Cpu& cpu, Nanos now_since_epoch) {
  std::string lines;
  for (std::size_t part = 0; part < kRanksMetrics.size(); ++part) {
    std::string terms = fmt::format("{:.6f}", userAndSystemOf(cpu).at(part));
    for (int other = 1; other < rank.count; ++other)
      terms += fmt::format(",RunslotRank{}[{}]?:0", other, part);
    lines += fmt::format("{}Usage = {}\n", kRanksMetrics.at(part),
                         duringThisRun(fmt::format("sum({{{}}})", terms), now_since_epoch));
  }
  return lines;
}

// Each report is a transaction of the schedd's. So a job's ranks take turns, a second apart, and in
// the long run each reports no more often than the shadow of a serial job would.
Nanos untilNextReport(const Rank& rank, Nanos age) {
  const Nanos round = std::max(10, rank.count) * 1s;
  if (age == 0s) return 10s + rank.number * 1s;
  return std::max(round, std::min<Nanos>(age / 4, 15min));
}

std::optional<ChirpProxy> chirpProxyIn(std::string_view config) {
  const std::string_view host = takeUntil(config, ' ');
  const auto port = parseNumber<std::uint16_t>(takeUntil(config, ' '));
  const std::string_view cookie = trim(config);
  if ((host != "127.0.0.1" && host != "::1") || !port || !isPlainWord(cookie) ||
      cookie.size() > kLongestCookie)
    return std::nullopt;
  return ChirpProxy{host == "::1", *port, fmt::format("cookie {}\n", cookie)};
}

}  // namespace runslot
