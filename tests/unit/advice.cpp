#include "reports/advice.h"

#include "core/usage/diagnosis.h"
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
      {"a little more than one", 1, {{0.9, 0.1, {0}}, {0.1, 0.05, {0}}}, 1.15, Cause::none, 1},
      {"bound", 4, times(4, {0.25, 0.75, {2}}), 4, Cause::affinity, 4},
      {"twenty bound to one", 2, times(20, {0.05, 0.95, {1}}), 20, Cause::affinity, 2},
      {"ten behind strangers", 1, times(10, {0.05, 0.95, {0}}), 10, Cause::strangers, 1},
      {"each bound, behind strangers",
       2,
       {{0.5, 0.5, {0}}, {0.5, 0.5, {1}}},
       2,
       Cause::strangers,
       2},
      {"in step, a quarter of the time", 8, times(8, {0.25}), 2, Cause::none, 8},
      {"fsync", 1, {{0.1, 0, {}, true}}, 0.1, Cause::io, 1},
      {"a reader", 8, {{0.8, 0, {}, true}}, 0.8, Cause::io, 1},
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
  // Of its one process.
  std::uint64_t mapped = 0, read = 0, fetched = 0, written = 0, open = 0;
  std::optional<HeapRuntime> runtime;
};

Record recordOfMemory(std::uint64_t limit, const std::vector<Reading>& readings,
                      std::uint64_t oom_kills = 0, int exit_code = 0) {
  MemoryMeter meter;
  Nanos time{};
  for (const Reading& each : readings) {
    meter.add(time += 1s, {},
              {.held = each.held * kM,
               .charged = each.charged * kM,
               .peak = each.peak * kM,
               .swapped = each.swapped * kM,
               .dirty = each.dirty * kM,
               .events = MemoryState::Events{each.faulted * kM, each.refaulted * kM}},
              limit * kM);
    meter.add({{.rss_anon = each.held * kM,
                .rss_file = each.mapped * kM,
                .rchar = each.read * kM,
                .read_bytes = each.fetched * kM,
                .wchar = each.written * kM,
                .open = {{1, 1, each.open * kM}},
                .runtime = each.runtime}},
              {});
  }
  Run run{.resources = {.memory_limit_bytes = static_cast<std::int64_t>(limit * kM)},
          .start = Baseline{}};
  return makeRecord(run, Status::finished,
                    {.memory_peak_bytes = readings.back().peak * kM, .oom_kills = oom_kills},
                    {.ended = Moment{time}, .exit_code = exit_code, .memory = meter.use()}, {});
}

TEST(MemoryNeed, IsNeverLessThanWhatTheJobMayHaveUsed) {
  using enum MemoryVerdict;
  const Reading full{
      .held = 10, .charged = 500, .peak = 500, .faulted = 10, .read = 490, .fetched = 490};
  const auto after = [&](std::uint64_t read, std::uint64_t written = 0, std::uint64_t open = 0) {
    return std::vector<Reading>{full,
                                {10, 500, 500, 10, 0, 0, 0, 0, 490 + read, 490, written, open}};
  };
  const auto heap = [](HeapRuntime runtime, std::uint64_t held) {
    return std::vector<Reading>(
        2, {.held = held, .charged = held, .peak = held, .faulted = held, .runtime = runtime});
  };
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
      {"cache that it reads again", 500, after(9000), {}, fits, 500},
      {"most of it again", 2000, after(300), 500, wasteful, 650},
      {"a little of it again", 1000, after(100), 10, wasteful, 50},
      {"through a pipe", 1000, after(490, 490), 10, wasteful, 50},
      {"the hot part of a large file", 2000, after(9000, 0, 100'000), 500, wasteful, 650},
      {"a cached file once",
       2000,
       {{3, 3, 3, 3}, {3, 3, 3, 3, 0, 0, 0, 0, 397, 0, 0, 397}},
       3,
       wasteful,
       50},
      {"a cached file twice",
       2000,
       {{3, 3, 3, 3}, {3, 3, 3, 3, 0, 0, 0, 0, 794, 0, 0, 397}},
       400,
       wasteful,
       500},
      {"cache that was dropped unseen",
       2000,
       {{3, 3, 3, 3}, {3, 3, 400, 3, 0, 0, 0, 0, 397, 397}},
       3,
       wasteful,
       50},
      {"a brief file in tmpfs", 2000, {{3, 3, 3, 3}, {3, 3, 400, 3}}, 400, wasteful, 500},
      {"Java", 4000, heap(HeapRuntime::java, 200), 800, wasteful, 1000},
      {"Java in 1000M", 1000, heap(HeapRuntime::java, 240), {}, fits, 1000},
      {"a small Java", 4000, heap(HeapRuntime::java, 80), 160, wasteful, 200},
      {"Node", 4000, heap(HeapRuntime::node, 400), 800, wasteful, 1000},
      {"a file that others cached",
       2000,
       {{3, 3, 3, 3}, {3, 3, 3, 3, 0, 0, 0, 397}},
       400,
       wasteful,
       500},
      {"a file that it maps after it has held most",
       2000,
       {{300, 300, 300, 300}, {3, 3, 300, 300, 0, 0, 0, 397}},
       400,
       wasteful,
       500},
      {"a fast writer that maps a file",
       2000,
       {{3, 3, 3, 3}, {3, 403, 403, 3, 0, 400, 0, 397}},
       800,
       wasteful,
       1000},
      {"a fast writer", 1000, {{1, 1, 1, 1}, {1, 301, 301, 1, 0, 300}}, 301, wasteful, 400},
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

TEST(MemoryNeed, ARuntimeThatFailsWithAFullHeapGetsAGuess) {
  const Reading java{
      .held = 160, .charged = 160, .peak = 160, .faulted = 160, .runtime = HeapRuntime::java};
  const Record record = recordOfMemory(300, {java, java}, 0, 1);
  EXPECT_EQ(record.cause, Cause::memory);
  EXPECT_THAT(verdictSentences(record).back(),
              testing::ContainsRegex("Java's heap.*600M is a guess"));
}

// A main process and one loader keep their CPUs busy.
Record recordOfTraining(int cpus, unsigned percent, std::optional<unsigned> of_nobody = {}) {
  NvmlReading reading{.utilization = {{{1, percent}}}};
  if (of_nobody) reading.utilization->push_back({2, *of_nobody});
  GpuMeter gpu;
  gpu.add({.until = 10s, .active = true, .nvml = reading, .own = {1}});
  Record record = recordOfThreads(cpus, {{0.3}, {1}});
  record.gpus = {gpu.use("GPU 0", 10)};
  record.memory = {
      .requested_bytes = 8000 * kM, .verdict = MemoryVerdict::wasteful, .needed_bytes = 800 * kM};
  DemandMeter meter;
  meter.add(10s, 13s, {{1, 3s, 0s, "R"}, {2, 10s, 0s, "R"}});
  diagnose(record, meter.demand());
  return record;
}

TEST(Diagnosis, AJobWhoseGpuWaitsKeepsItsCpusAndItsMemory) {
  for (const int cpus : {8, 5}) {
    const Record record = recordOfTraining(cpus, 3);
    EXPECT_EQ(record.cause, Cause::feeding);
    EXPECT_EQ(record.verdict, Verdict::fits);
    EXPECT_EQ(Json(record.advice), Json(Record::Advice{cpus, 8000 * kM}));
  }
  const Record busy = recordOfTraining(8, 99);
  EXPECT_EQ(busy.cause, Cause::gpu);
  EXPECT_EQ(Json(busy.advice), Json(Record::Advice{2, 1000 * kM}));
  const Record unknown = recordOfTraining(8, 0, 80);
  EXPECT_EQ(unknown.cause, std::nullopt);
  EXPECT_EQ(unknown.advice.cpus, 8);
}

TEST(Diagnosis, MoreCpusComeWithMemoryForTheWorkersThatTheyMayStart) {
  const auto memoryFor = [](std::size_t workers) {
    DemandMeter meter;
    ThreadReadings threads;
    const Nanos ran = Nanos(10s) / static_cast<int>(workers);
    while (threads.size() < workers)
      threads.push_back({static_cast<pid_t>(threads.size()) + 1, ran, 10s - ran, "R"});
    meter.add(10s, 10s, threads);
    Record record = recordOfThreads(1, {{1}});
    record.memory = {.peak_anon_bytes = 320 * kM,
                     .requested_bytes = 1000 * kM,
                     .verdict = MemoryVerdict::wasteful,
                     .needed_bytes = 320 * kM};
    diagnose(record, meter.demand());
    return record.advice.memory_bytes.value() / kM;
  };
  EXPECT_EQ(memoryFor(1), 400);
  EXPECT_EQ(memoryFor(3), 1200);
  EXPECT_EQ(memoryFor(64), 400);  // it did not count its CPUs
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
