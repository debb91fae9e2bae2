#include "core/usage/node_time.h"
#include "core/usage/record.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

constexpr std::uint64_t kM = 1 << 20;

// A thread that runs and waits for these shares of each second.
struct Pace {
  double ran;
  double waited = 0;
  CpuSet allowed;
  bool blocked = false;
  bool brief = false;  // each reading meets another one, which began a moment ago
};

Record recordOfThreads(int cpus, const std::vector<Pace>& paces, int exit_code = 0) {
  DemandMeter meter;
  double cores = 0;
  for (const Pace& pace : paces) cores += pace.ran;
  for (int second = 1; second < 10; ++second) {
    ThreadReadings threads;
    for (const Pace& pace : paces) {
      const double age = pace.brief ? 0.05 : second;
      threads.push_back({static_cast<pid_t>(threads.size()) + (pace.brief ? 100 * second : 1),
                         fromSeconds(pace.ran * age), fromSeconds(pace.waited * age),
                         pace.blocked ? "D" : "R", pace.allowed});
    }
    meter.add(second * 1s, fromSeconds(cores * second), threads);
  }
  meter.add(10s, fromSeconds(cores * 10), {});
  Run run{.grant = {.granted_milli = cpus * std::int64_t{1000}}, .start = Baseline{}};
  return makeRecord(run, Status::finished, {.cpu = CpuTimes{fromSeconds(cores * 10)}},
                    {.ended = Moment{10s}, .exit_code = exit_code, .demand = meter.demand()}, {});
}

TEST(Diagnosis, FindsTheCauseAndTheCpusFromTheThreadsAlone) {
  const auto times = [](std::size_t count, const Pace& pace) { return std::vector(count, pace); };
  const struct {
    const char* name;
    int cpus;
    std::vector<Pace> threads;
    double demand;
    Cause cause;
    double advice;
  } cases[] = {
      {"busy", 4, times(4, {1}), 4, Cause::none, 4},
      {"one thread", 8, {{1}, {0.005}}, 1.005, Cause::serial, 1},
      {"six on one", 1, times(6, {1 / 6., 5 / 6., {0}}), 6, Cause::threads, 6},
      {"six brief ones on one", 1, times(6, {1 / 6., 5 / 6., {0}, false, true}), 6, Cause::threads,
       6},
      {"observed", 1, times(3, {0.933}), 2.799, Cause::threads, 3},
      {"bound", 4, times(4, {0.25, 0.75, {2}}), 4, Cause::affinity, 4},
      {"each bound, behind strangers",
       2,
       {{0.5, 0.5, {0}}, {0.5, 0.5, {1}}},
       2,
       Cause::strangers,
       2},
      {"in step, a quarter of the time", 8, times(8, {0.25}), 2, Cause::serial, 7},
      {"fsync", 1, {{0.1, 0, {}, true}}, 0.1, Cause::io, 1},
      {"a reader", 8, {{0.8, 0, {}, true}}, 0.8, Cause::io, 2},
      {"a reader that seldom waits", 8, {{0.97, 0, {}, true}}, 0.97, Cause::serial, 1},
      {"asleep", 4, {{0.01}}, 0.01, Cause::idle, 1},
  };
  for (const auto& c : cases) {
    const Record record = recordOfThreads(c.cpus, c.threads);
    EXPECT_NEAR(record.cpu.demand.value(), c.demand, 0.002) << c.name;
    EXPECT_EQ(record.cause, c.cause) << c.name;
    EXPECT_EQ(record.advice.cpus, c.advice) << c.name;
  }
  EXPECT_EQ(recordOfThreads(8, {{1}}, 1).advice.cpus, 8);
}

TEST(Demand, AThreadThatIsFoundRunningSleepsAsItWasLastSeenTo) {
  DemandMeter meter;
  // It runs for three quarters of the time, and so three readings in four find it running.
  for (int second = 1; second <= 40; ++second) {
    const char* states = second % 4 != 1 ? "R" : second <= 20 ? "D" : "DRSX";
    meter.add(second * 1s, second * 750ms, {{1, second * 750ms, 0s, states}});
  }
  EXPECT_DOUBLE_EQ(meter.demand().value().blocked, 20 * 0.25 + 20 * 0.125);
}

TEST(Demand, WatchesTheSleepOfTheBusiestThreadsThatHaveAny) {
  const ThreadReadings before{{1, 5s}, {2, 5s}, {3, 5s}, {4, 5s}};
  const ThreadReadings threads{{1, 5s}, {2, 5990ms}, {3, 5200ms, 790ms}, {4, 5300ms}};
  EXPECT_THAT(busiestSleepers(before, threads, 1s), testing::ElementsAre(4));
  EXPECT_THAT(busiestSleepers({}, {{1, 1ms}, {2, 2ms}, {3, 800ms}, {4, 4ms}, {5, 5ms}}, 1s),
              testing::ElementsAre(3, 5, 4, 2));
}

TEST(Diagnosis, WorkThatNoReadingSawLowersNoRequest) {
  DemandMeter meter;
  for (int second = 1; second <= 10; ++second) meter.add(second * 1s, second * 800ms, {{1}});
  EXPECT_GE(meter.demand()->enoughCpus(), 8);
}

// In MiB.
struct Reading {
  std::uint64_t held, charged, peak, faulted = 0, swapped = 0, dirty = 0, refaulted = 0;
  std::uint64_t mapped_files = 0, read_from_memory = 0;
};

Record recordOfMemory(std::uint64_t limit, const std::vector<Reading>& readings,
                      std::uint64_t oom_kills = 0) {
  MemoryMeter meter;
  Nanos time{};
  for (const Reading& each : readings) {
    meter.add(time += 1s, {},
              {.held = each.held * kM,
               .charged = each.charged * kM,
               .peak = each.peak * kM,
               .swapped = each.swapped * kM,
               .dirty = each.dirty * kM,
               .events = MemoryState::Events{each.faulted * kM, 0, each.refaulted * kM}},
              limit * kM);
    meter.add({each.mapped_files * kM, each.read_from_memory * kM});
  }
  Run run{.resources = {.memory_limit_bytes = static_cast<std::int64_t>(limit * kM)},
          .start = Baseline{}};
  return makeRecord(run, Status::finished,
                    {.memory_peak_bytes = readings.back().peak * kM, .oom_kills = oom_kills},
                    {.ended = Moment{time}, .memory = meter.use()}, {});
}

TEST(MemoryNeed, IsNeverLessThanWhatTheJobMayHaveUsed) {
  using enum MemoryVerdict;
  const Reading full{10, 500, 500, 10};
  const struct {
    const char* name;
    std::uint64_t limit;
    std::vector<Reading> readings;
    Record::Count needed;
    MemoryVerdict verdict;
    std::uint64_t advice;
  } cases[] = {
      {"steady", 1000, {{80, 80, 80, 80}, {80, 80, 80, 80}}, 80, wasteful, 100},
      {"too brief", 1000, {{80, 80, 80, 80}}, 80, wasteful, 1000},
      {"a spike", 1000, {{1, 1, 1, 1}, {1, 1, 201, 201}}, 201, wasteful, 300},
      {"cache that it read once", 500, {full, full}, 10, wasteful, 50},
      {"a spike in a full cache", 500, {full, {10, 500, 500, 310}}, 310, fits, 500},
      {"cache that it reads again",
       500,
       {full, {10, 500, 500, 10, 0, 0, 0, 0, 9000}},
       {},
       fits,
       500},
      {"a part of it again", 2000, {full, {10, 500, 500, 10, 0, 0, 0, 0, 50}}, 500, wasteful, 650},
      {"a little of it again", 1000, {full, {10, 500, 500, 10, 0, 0, 0, 0, 40}}, 50, wasteful, 70},
      {"a file that others cached",
       2000,
       {{3, 3, 3, 3}, {3, 3, 3, 3, 0, 0, 0, 397}},
       400,
       wasteful,
       500},
      {"a fast writer", 1000, {{1, 1, 1, 1}, {1, 301, 301, 1, 0, 300}}, {}, fits, 1000},
      {"swap", 128, {{1, 1, 1, 1}, {127, 128, 128, 400, 273}}, 400, tight, 500},
      {"thrashing", 500, {full, {10, 500, 500, 10, 0, 0, 100}}, {}, tight, 1000},
  };
  for (const auto& c : cases) {
    const Record record = recordOfMemory(c.limit, c.readings);
    EXPECT_EQ(record.memory.needed_bytes, c.needed ? Record::Count(*c.needed * kM) : std::nullopt)
        << c.name;
    EXPECT_EQ(record.memory.verdict, c.verdict) << c.name;
    EXPECT_EQ(record.advice.memory_bytes, c.advice * kM) << c.name;
  }
  EXPECT_EQ(recordOfMemory(500, {full, full}, 1).advice.memory_bytes, 500 * kM);
  EXPECT_EQ(recordOfMemory(500, {full, {0, 2, 500, 510}}, 1).advice.memory_bytes, 1000 * kM);
}

TEST(NodeTime, GivesEachSecondToOnePart) {
  const BusyTimes before{{0, 0s}, {1, 0s}, {2, 0s}, {3, 0s}};
  const BusyTimes after{{0, 10s}, {1, 4s}, {2, 7s}, {3, 1s}};
  const NodeTime time = divideNodeTime(
      10, before, after,
      {{10, 15, 1, false, {0}}, {10, 2, 1, false, {1}}, {10, 2, 0, true}, {4, 1, 1}});
  EXPECT_EQ(Json(time), Json(NodeTime{13, 5, 2, 2, 9, 9}));
}

}  // namespace
}  // namespace runslot
