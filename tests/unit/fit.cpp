#include <random>

#include "reports/fit/pool_gain.h"
#include "reports/fit/proposal.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

using testing::ElementsAre;
using testing::Not;
using testing::Optional;

const Machines kTwoGibEach = Machines::ofOneNode(6400, 6400 * 2048);

Needs needsOf(std::initializer_list<std::pair<int, double>> counts_and_mib) {
  Needs needs;
  for (const auto& [count, mib] : counts_and_mib) {
    for (int each = 0; each < count; ++each) needs.add({mib, 100});
  }
  return needs;
}

double sizeFor(const Needs& needs, double present = 0) {
  return bestSizing(needs, {1, 16384}, present, kTwoGibEach).memory_mib;
}

// A waiting job of the cluster 14 with these further lines.
FitAd waitingAd(std::string_view more, int proc = 0) {
  const std::string lines = fmt::format(
      "ClusterId = 14\nProcId = {}\nOwner = \"alice\"\nJobStatus = 1\nJobUniverse = 5\n"
      "RequestCpus = 1\nRequestMemory = 16384\nRequestValue = 16384\n{}",
      proc, more);
  FitAd ad;
  for (const auto line : split(lines, '\n')) ad.takeLine(line);
  return ad;
}

TEST(Fit, SlotsCountByWhatRunsOutFirst) {
  Machines machines;
  for (const char* line : {"16 32000 2 true", "16 32000 2 true", "1 4000 0 undefined", "junk"})
    machines.takeLine(line);
  EXPECT_EQ(machines.atOnce({1, 8000}), 8);
  EXPECT_EQ(machines.atOnce({1, 1000}), 33);
  EXPECT_EQ(machines.atOnce({1, 1000, 1}), 4);
  EXPECT_FALSE(memoryLimits({1, 8000, 1}, machines));
  EXPECT_EQ(machines.mostMemoryFor({17, 0}), 0);
}

TEST(Fit, TheRequestSuitsMostJobsAndIgnoresOutliers) {
  const Sizing sizing = bestSizing(needsOf({{90, 3500}, {10, 15000}}), {1, 16384}, 0, kTwoGibEach);
  EXPECT_THAT(sizing.memory_mib, testing::AllOf(testing::Gt(3500), testing::Lt(4200)));
  EXPECT_NEAR(sizing.retried, 0.11, 0.01);
  EXPECT_NEAR(sizing.gain, 1 / (sizing.memory_mib / 16384 + sizing.retried), 0.01);
}

TEST(Fit, ItAsksForNoLessThanWhatComesWithACpu) { EXPECT_EQ(sizeFor(needsOf({{9, 60}})), 2048); }

TEST(Fit, TheOwnersRequestStaysWhereNothingIsGained) {
  EXPECT_EQ(sizeFor(needsOf({{4, 60}})), 16384);
  EXPECT_EQ(sizeFor(needsOf({{9, 15900}})), 16384);
  EXPECT_EQ(sizeFor(needsOf({{5, 60}, {95, HUGE_VAL}})), 16384);
  EXPECT_EQ(bestSizing(needsOf({{9, 60}}), {8, 16384}, 0, kTwoGibEach).memory_mib, 16384);
}

TEST(Fit, ARetryAlsoCostsTheTimeForWhichItsSlotIsStuck) {
  const Needs needs = needsOf({{70, 6000}, {30, 16000}});
  const auto sizeOn = [&](const CondorVersion& version) {
    const double stuck = stuckSeconds(Machines::ofOneNode(1, 1, version), false);
    return bestSizing(needs, {1, 16384}, 0, kTwoGibEach, stuck).memory_mib;
  };
  EXPECT_EQ(sizeOn({23, 9, 6}), 16384);
  EXPECT_LT(sizeOn({25, 11, 0}), 8192);
}

TEST(Fit, JobsThatFailForNoMeasuredReasonEndIt) {
  Needs needs = needsOf({{1000, 60}});
  for (int each = 0; each < 10; ++each) needs.addTrial(true);
  EXPECT_EQ(sizeFor(needs, 2048), 16384);
}

TEST(Fit, ARequestChangesOnlyForAClearGain) {
  const Needs needs = needsOf({{100, 7000}});
  const double best = sizeFor(needs);
  EXPECT_EQ(sizeFor(needs, best + 128), best + 128);
  EXPECT_EQ(sizeFor(needs, best + 1024), best);
}

// Each trace has clusters of random sizes, whose needs scatter and jump as they go on.
TEST(Fit, NoMadeUpPoolLosesWork) {
  for (unsigned seed = 1; seed <= 30; ++seed) {
    std::mt19937 dice(seed);
    const auto between = [&](double low, double high) {
      return std::uniform_real_distribution(low, high)(dice);
    };
    PoolGain gain(kTwoGibEach);
    Nanos time = 24h;
    for (int cluster = 0; cluster < 8; ++cluster) {
      const double spread = between(0, 1.5);
      double usual = between(200, 8000);
      for (auto jobs = static_cast<int>(between(1, 80)); jobs > 0; --jobs, time += 200s) {
        if (between(0, 1) < 0.02) usual = between(200, 8000);
        Record record{.job = {.scheduler = "htcondor", .id = fmt::format("{}.{}", cluster, jobs)},
                      .status = Status::finished,
                      .started = rfc3339(time),
                      .wall_seconds = between(10, 190)};
        const double need = std::min(usual * std::exp(between(-spread, spread)), 8192.0);
        record.memory = {.requested_bytes = std::uint64_t{8192} << 20,
                         .needed_bytes = static_cast<std::uint64_t>(need * (1 << 20))};
        gain.add(record);
      }
    }
    EXPECT_THAT(gain.outcome().gain, Optional(testing::Ge(0.99))) << seed;
    EXPECT_GT(gain.outcome().fitted_runs, 0) << seed;
  }
}

TEST(Fit, AForecastKnowsOnlyRunsThatHadEnded) {
  for (const auto& [apart, fitted] : {std::pair{1s, 0}, {101s, 15}}) {
    PoolGain gain(kTwoGibEach);
    for (int proc = 19; proc >= 0; --proc) {
      gain.add({.job = {.scheduler = "htcondor", .id = fmt::format("1.{}", proc)},
                .status = Status::finished,
                .started = rfc3339(24h + proc * apart),
                .wall_seconds = 100,
                .memory = {.requested_bytes = std::uint64_t{8} << 30, .needed_bytes = 1 << 20}});
    }
    EXPECT_EQ(gain.outcome().fitted_runs, fitted);
    EXPECT_EQ(gain.outcome().gain, rounded(20 / (20 - fitted * 0.75), 1e3));
  }
}

TEST(Fit, AForecastCountsTheTimeThatOldHtcondorKeepsAKilledContainersSlot) {
  for (const auto& [version, kind, stuck] : {std::tuple{"23.9.6", Kind::container, 30.0},
                                             {"23.9.6", Kind::plain, 0.0},
                                             {"25.11.0", Kind::container, 0.0}}) {
    Machines machines;
    machines.takeLine(fmt::format("4 8192 0 true $CondorVersion: {} 2026-01-01 $", version));
    PoolGain gain(machines);
    for (int proc = 0; proc < 20; ++proc) {
      Record record{.job = {.scheduler = "htcondor", .id = fmt::format("1.{}", proc)},
                    .status = Status::finished,
                    .started = rfc3339(24h + proc * 101s),
                    .wall_seconds = 100};
      record.kind = kind;
      record.memory = {.requested_bytes = std::uint64_t{8} << 30,
                       .needed_bytes = std::uint64_t{1} << (proc < 19 ? 20 : 32)};
      gain.add(record);
    }
    // Five run as they asked, fifteen run four at a time, and the last of those runs again.
    EXPECT_EQ(gain.outcome().gain, rounded(2000 / (500 + (1500 + stuck) / 4 + 100), 1e3));
  }
}

TEST(Fit, AnExpressionReadsNamesButNotTextOrFunctions) {
  EXPECT_THAT(attributesReadBy(R"(MY.A > 1e3 && regexp("B \" C",TARGET.D) is UNDEFINED || E.F)"),
              ElementsAre("A", "D", "E", "F"));
}

TEST(Fit, OnlyASystemPolicyThatStopsASecondRunIsAnObjection) {
  for (const auto& [setting, objects] :
       {std::pair{"SYSTEM_PERIODIC_REMOVE = JobStatus == 5", false},
        {"SYSTEM_PERIODIC_REMOVE = JobRunCount > 10", false},
        {"SYSTEM_PERIODIC_HOLD = MemoryUsage > RequestMemory", false},
        {"SYSTEM_PERIODIC_REMOVE_REASON = strcat(RequestMemory)", false},
        {"SYSTEM_PERIODIC_REMOVE_big = MemoryUsage > 2 * requestmemory", true},
        {"SYSTEM_PERIODIC_REMOVE = NumJobStarts >= 1 && JobStatus == 1", true},
        {"SYSTEM_PERIODIC_HOLD = (JobRunCount>1)", true}})
    EXPECT_EQ(objectionOfSchedd(setting).has_value(), objects) << setting;
}

TEST(Fit, HTCondorsOwnRetryComesBeforeTheOwners) {
  const auto editFor = [](const char* version) {
    return fitting(waitingAd(fmt::format("CondorVersion = \"$CondorVersion: {} $\"\n"
                                         "TransformOnEvict = \"RequestMemory\"",
                                         version)),
                   2048, "");
  };
  EXPECT_FALSE(editFor("25.1.0").contains(FitAttribute::transforms));
  EXPECT_EQ(editFor("25.2.1").at(FitAttribute::transforms), "\"RunslotFit RequestMemory\"");
}

std::vector<Proposal> proposalsFor(const std::vector<FitAd>& ads) {
  QueueSurvey queue;
  for (const FitAd& ad : ads) queue.addQueued(ad);
  LikeJobs group = queue.groups().begin()->second;
  group.needs = needsOf({{9, 60}});
  return proposeFits(queue, group, kTwoGibEach);
}

TEST(Fit, AClusterTakesOneEditUnlessItsJobsDiffer) {
  std::vector<FitAd> ads;
  ads.reserve(2501);
  for (int proc = 0; proc < 2500; ++proc) ads.push_back(waitingAd("", proc));
  ASSERT_EQ(proposalsFor(ads).at(0).edits.size(), 1U);
  EXPECT_THAT(proposalsFor(ads)[0].edits[0][1], Not(HasSubstr("ProcId")));
  ads.push_back(waitingAd("RunslotFit = false", 2500));
  const auto proposals = proposalsFor(ads);
  ASSERT_EQ(proposals.size(), 2U);
  EXPECT_EQ(proposals[0].edits.size() + proposals[1].edits.size(), 3U);
  for (const Proposal& proposal : proposals) {
    for (const QueueEdit& edit : proposal.edits) EXPECT_THAT(edit[1], Not(HasSubstr("1400002500")));
  }
}

TEST(Fit, AnOwnerCannotCauseAnEditForEachJob) {
  std::vector<FitAd> ads;
  ads.reserve(50);
  for (int proc = 0; proc < 50; ++proc)
    ads.push_back(waitingAd(fmt::format("PeriodicRelease = HoldReasonCode == {}", proc), proc));
  const auto proposals = proposalsFor(ads);
  ASSERT_EQ(proposals.size(), 1U);
  EXPECT_EQ(proposals[0].waiting, 50);
  EXPECT_THAT(proposals[0].edits, testing::IsEmpty());
}

}  // namespace
}  // namespace runslot
