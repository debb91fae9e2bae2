// Replays what real jobs asked for and used through the model of `runslot fit`. bench/fit runs it.
#include <cstdio>

#include "core/base/files.h"
#include "reports/fit/pool_gain.h"

namespace runslot {
namespace {

// So many that no CPU is left over when jobs of one size fill them.
constexpr double kCpus = 1e7;

// Each job starts once the one before it has ended.
PoolGain::Outcome replay(const Path& trace, double gib_per_cpu) {
  PoolGain gain(Machines::ofOneNode(kCpus, kCpus * gib_per_cpu * 1024));
  const std::string text = readFile(trace, 0, SIZE_MAX);
  const auto lines = split(text, '\n');
  Nanos time = 24h;
  for (std::size_t number = 1; number < lines.size(); ++number) {
    std::string_view line = lines[number];
    Record record{.job = {.scheduler = "htcondor", .id = std::string(takeUntil(line, ',')) + ".0"},
                  .status = Status::finished,
                  .started = rfc3339(time)};
    const auto next = [&] {
      if (const auto figure = parseNumber<double>(trim(takeUntil(line, ',')))) return *figure;
      throw Error(fmt::format("line {} of {} lacks a number", number + 1, trace),
                  "give the columns cluster, cpus, request_mib, peak_mib and seconds");
    };
    record.grant.cpus = next();
    record.memory.requested_bytes = static_cast<std::uint64_t>(next() * (1 << 20));
    record.memory.needed_bytes = static_cast<std::uint64_t>(std::max(next(), 1.0) * (1 << 20));
    record.wall_seconds = next();
    time += fromSeconds(*record.wall_seconds) + 1s;
    gain.add(record);
  }
  return gain.outcome();
}

}  // namespace
}  // namespace runslot

int main(int argc, char** argv) {
  using namespace runslot;
  try {
    const Strings words(argv + 1, argv + argc);
    const auto [gain, runs, fitted, retried] = replay(words.at(0), std::stod(words.at(1)));
    fmt::print("{} jobs at {} GiB a CPU, {} fitted, {:.2f}% retried: {:.2f}x\n", runs, words[1],
               fitted, 100 * quotient(retried, runs).value_or(0), gain.value_or(1));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench/fit: %s\n", error.what());
    return 1;
  }
}
