#include "reports/text/chart.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "reports/text/figures.h"

namespace runslot {
namespace {

// Stretches or averages the series to `width` bars.
std::vector<double> resampled(const std::vector<double>& series, std::size_t width) {
  std::vector<double> bars;
  for (std::size_t bar = 0; bar < width; ++bar) {
    const std::size_t first = bar * series.size() / width;
    const std::size_t count = std::max<std::size_t>((bar + 1) * series.size() / width - first, 1);
    bars.push_back(std::accumulate(&series[first], &series[first] + count, 0.0) /
                   static_cast<double>(count));
  }
  return bars;
}

}  // namespace

std::string drawTimeline(const Record& record, std::size_t columns) {
  if (!record.timeline || record.timeline->cores.empty()) return "";
  constexpr int height = 6;
  constexpr std::array blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<double> bars =
      resampled(record.timeline->cores, std::min<std::size_t>(columns - 12, 120));
  const double grant = record.grant.cpus.value_or(0);
  const double top = std::max({grant, *std::max_element(bars.begin(), bars.end()), 0.01});

  std::string text;
  for (int row = height; row > 0; --row) {
    const bool at_grant = std::lround(grant / top * height) == row;
    std::string line = fmt::format("{:>8} │", row == height ? asCores(top)
                                              : at_grant    ? asCores(grant)
                                                            : "");
    for (const double bar : bars) {
      const auto eighths = std::clamp(std::lround((bar / top * height - row + 1) * 8), 0L, 8L);
      line += eighths == 0 && at_grant ? "·" : blocks.at(static_cast<std::size_t>(eighths));
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text + fmt::format("{:>8} └{:─>{}}\n{:10}0{:>{}}\n", "cores", "", bars.size(), "",
                            asDuration(record.wall_seconds), bars.size() - 1);
}

}  // namespace runslot
