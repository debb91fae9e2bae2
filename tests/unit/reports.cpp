#include <random>

#include "cli/live/live_usage.h"
#include "cli/text/exposition.h"
#include "core/condor/ads.h"
#include "core/condor/apel.h"
#include "core/condor/identity.h"
#include "core/condor/packed_record.h"
#include "core/condor/schedds.h"
#include "core/usage/diagnosis.h"
#include "core/usage/memory.h"
#include "reports/advice.h"
#include "reports/cluster.h"
#include "reports/one_run.h"
#include "reports/overview.h"
#include "reports/totals_columns.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::uint64_t kMiB = 1 << 20;

Record endedRecord() {
  return {
      .run = "0123456789abcdef01234567",
      .id = "id",
      .uid = 7,
      .kind = Kind::plain,
      .status = Status::finished,
      .exit_code = 0,
      .started = rfc3339(1000s),
      .ended = rfc3339(1100s),
      .recorded = rfc3339(1101s),
      .wall_seconds = 100,
      .suspended_seconds = 0,
      .grant = {.cpus = 8},
      .cpu = {.seconds = 100, .average = 1, .peak = 1, .efficiency = 0.125, .waiting_seconds = 0},
      .memory = {40 * kMiB, 31 * kMiB, 1024 * kMiB, 0, 1024 * kMiB, 0.03, MemoryVerdict::wasteful,
                 31 * kMiB},
      .verdict = Verdict::wasteful,
      .cause = Cause::serial,
      .advice = {1, 50 * kMiB}};
}

JobAd adOfLines(std::string_view lines, const std::optional<Record>& sent = {}) {
  JobAd ad;
  const std::string all = fmt::format(
      "ClusterId = 14\nProcId = 0\nOwner = \"alice\"\nJobStatus = 4\nNumShadowStarts = "
      "1\nJobCurrentStartDate = 990\n"
      "LastRemoteWallClockTime = 120.0\nRemoteUserCpu = 50.0\nRemoteSysCpu = 10.0\nCpusProvisioned "
      "= 2\n"
      "MemoryProvisioned = 1024\nResidentSetSize_RAW = 100\nLastRemoteHost = "
      "\"slot1_2@node.test\"\n{}{}",
      sent ? usageLines(*sent, 1101s, "1") : "", lines);
  for (const auto line : split(all, '\n')) ad.takeLine(line);
  return ad;
}

// The figures of a run that totals take.
struct Figures {
  Nanos ended{};
  Figure wall_seconds, suspended_seconds, cpus, cpu_seconds;
  Record::Count memory_needed_bytes, memory_requested_bytes;
  Record::Text accounting_group;
  Figure score_hours;
  bool parallel = false;
};

Summary summaryOf(const Figures& run) {
  return {.record = {.job = {.group = run.accounting_group},
                     .wall_seconds = run.wall_seconds,
                     .suspended_seconds = run.suspended_seconds,
                     .grant = {.cpus = run.cpus},
                     .cpu = {.seconds = run.cpu_seconds},
                     .memory = {.requested_bytes = run.memory_requested_bytes,
                                .needed_bytes = run.memory_needed_bytes},
                     .score = {.hours = run.score_hours}},
          .ended = rfc3339(run.ended),
          .parallel = run.parallel};
}

Json recordOfLines(std::string_view lines, const std::optional<Record>& sent = {}) {
  return recordOfAd(adOfLines(lines, sent), 2000s);
}

TEST(Advice, NamesBothRequestsAndEachDelay) {
  Record record = endedRecord();
  EXPECT_THAT(verdictSentences(record),
              ElementsAre("asked for 8 CPUs, used 1.0: 1 CPU would do",
                          "asked for 1.0G of memory, needed 31M: 50M would do"));
  EXPECT_THAT(submitLines(record.advice), ElementsAre("request_cpus = 1", "request_memory = 50M"));
  EXPECT_THAT(delaySentences(record), IsEmpty());
  record.cpu.waiting_seconds = 40;
  record.cpu.throttled_seconds = 4;
  record.suspended_seconds = 10;
  EXPECT_THAT(delaySentences(record), ElementsAre("waited for a CPU for 40.0s, or 40% of its time",
                                                  "was suspended for 10.0s, or 10% of its time"));
}

TEST(Advice, AJobThatWasKilledForMemoryWasNotIdleAndKeepsItsCpus) {
  Record record = endedRecord();
  record.memory = judged({256 * kMiB, 100 << 10, 256 * kMiB, 1, 256 * kMiB}, {}, {});
  diagnose(record);
  EXPECT_EQ(record.memory.peak_anon_bytes, 256 * kMiB);
  EXPECT_THAT(verdictSentences(record),
              ElementsAre("asked for 8 CPUs, used 1.0",
                          "ran out of memory, of which it had asked for 256M, and the kernel "
                          "killed a process: its need is not known, so 512M is a guess"));
  EXPECT_THAT(submitLines(record.advice), ElementsAre("request_cpus = 8", "request_memory = 512M"));
}

TEST(Advice, ABriefRunIsNotToldToShrink) {
  Record record = endedRecord();
  record.wall_seconds = record.cpu.seconds = 0.5;
  diagnose(record);
  EXPECT_THAT(verdictSentences(record), testing::Each(HasSubstr("too short a run to advise less")));
  EXPECT_THAT(submitLines(record.advice), ElementsAre("request_cpus = 8", "request_memory = 1G"));
}

TEST(OneRun, SaysNothingThatOnlyANodeCouldKnow) {
  const std::string condors = describeRun(recordOfAd(adOfLines(""), 2000s), {});
  EXPECT_THAT(condors, testing::StartsWith("Run        on node.test\n"));
  EXPECT_THAT(condors, HasSubstr("\nGrant      CPUs 2\n"));
  EXPECT_THAT(describeRun(recordOfAd(adOfLines("", endedRecord()), 2000s), {}),
              HasSubstr("CPUs 8, pinned"));
}

TEST(ClassAd, AFileAndAListingGiveAStringAsHTCondorReadsIt) {
  const std::map<std::string, std::optional<std::string>> cases{
      {R"("plain")", "plain"},
      {R"("")", ""},
      {R"("a = b")", "a = b"},
      {R"("say \"hi\"")", R"(say "hi")"},
      {R"("a\nb\\c")", R"(a\nb\\c)"},
      {R"("a\\"b")", R"(a\"b)"},
      {R"("ends with \")", R"(ends with \)"},
      {R"("a" + "b")", std::nullopt},
      {R"("unfinished)", std::nullopt},
      {"5", std::nullopt}};
  for (const auto& [written, text] : cases) {
    const std::string lines = fmt::format("Owner = \"earlier\"\n OWNER={} \r\nOwners = 1", written);
    EXPECT_EQ(adOfLines(lines).text(JobAttribute::owner), text) << written;
    EXPECT_EQ(adValue(lines, "Owner"), text.value_or(written));
  }
}

TEST(Advice, ARecordOfAnEarlierReleaseIsNotToldToShrink) {
  Record record = endedRecord();
  record.advice = {};
  record.cause.reset();
  record.memory.needed_bytes.reset();
  EXPECT_THAT(submitLines(adviceIn(record)),
              ElementsAre("request_cpus = 8", "request_memory = 1G"));
  EXPECT_THAT(verdictSentences(record), testing::Each(HasSubstr("cannot tell")));
}

TEST(Cluster, GivesQuantilesOutliersAndTheLargestAdvice) {
  ClusterSummary cluster;
  for (std::uint64_t job = 1; job <= 1000; ++job) {
    Record record = endedRecord();
    record.job.id = fmt::format("14.{}", job);
    record.wall_seconds = job == 7 ? 1e5 : static_cast<double>(100 + job);
    record.advice.memory_bytes = job % 500 * kMiB;
    cluster.add(ListedRecord(record));
  }
  const Json wall = cluster.toJson()["figures"]["wall_seconds"];
  EXPECT_NEAR(wall["median"], 602.5, 1.5);
  EXPECT_NEAR(wall["p95"], 1053.5, 2.5);
  EXPECT_EQ(wall["outliers"], Json::parse(R"([{"job": "14.7", "value": 1e5}])"));
  EXPECT_EQ(cluster.toJson()["advice"]["memory_bytes"], 499 * kMiB);
  cluster.add(recordOfAd(adOfLines(""), 2000s));
  EXPECT_EQ(cluster.toJson()["advice"], Json(Record::Advice{2, 1024 * kMiB}));
  EXPECT_EQ(cluster.toJson()["counts"], Json({{"complete", 1000}, {"measured_by_htcondor", 1}}));
}

TEST(Cluster, AFewOddRunsSetNeitherItsCpusNorItsRequest) {
  const auto adviceOf = [](double request, const std::map<double, int>& runs_by_advice) {
    ClusterSummary cluster;
    for (const auto& [advice, runs] : runs_by_advice) {
      Record record = endedRecord();
      record.grant.cpus = request;
      record.advice.cpus = advice;
      if (runs == 1) record.memory.requested_bytes = 2048 * kMiB;
      for (int run = 0; run < runs; ++run) cluster.add(ListedRecord(record));
    }
    EXPECT_EQ(cluster.toJson()["request"]["memory_bytes"], 1024 * kMiB);
    return cluster.toJson()["advice"]["cpus"];
  };
  EXPECT_EQ(adviceOf(1, {{1, 25}, {2, 5}}), 1);
  EXPECT_EQ(adviceOf(1, {{1, 5}, {2, 25}}), 2);
  EXPECT_EQ(adviceOf(8, {{1, 9}, {8, 1}}), 1);
  EXPECT_EQ(adviceOf(8, {{1, 25}, {8, 5}}), 8);
}

constexpr const char* kHeldForMemory =
    "JobStatus = 5\nHoldReasonCode = 34\nHoldReason = \"over its limit\"\n";

TEST(JobAd, AJobThatWasHeldForMemoryHadAllOfItAndGetsAGuess) {
  const ListedRecord held = recordOfAd(adOfLines(kHeldForMemory), 2000s);
  EXPECT_EQ(held.memory.peak_bytes, 1024 * kMiB);
  EXPECT_THAT(describeRun(held, {}),
              testing::ContainsRegex("Status +held\nHeld +over its limit\n.*2.0G is a guess.*"
                                     "Cause: memory.*request_cpus = 2\n  request_memory = 2G"));
  ClusterSummary cluster;
  cluster.add(held);
  EXPECT_THAT(cluster.toString("14", "", {}),
              testing::ContainsRegex("14.0 +1.0G +held for memory.*is a guess"));
  const Json for_disk = recordOfLines(fmt::format("{}HoldReasonSubCode = 104", kHeldForMemory));
  EXPECT_EQ(for_disk["memory"]["verdict"], nullptr);
  EXPECT_EQ(for_disk["job"]["hold_reason"], "over its limit");
}

TEST(JobAd, ARunThatWasHeldForMemoryIsKnownAfterItsRelease) {
  const JobAd ad = adOfLines(
      "NumShadowStarts = 2\nRemoteWallClockTime = 150\nNumHolds = 1\nLastHoldReasonCode = 34");
  const JobAd first = adOfLines("JobStatus = 2\nEpochWriteDate = 1020");
  for (const auto& epochs : {std::vector<JobAd>{}, {first}}) {
    const auto runs = runsOfJob(ad, epochs, 2000s);
    EXPECT_FALSE(runs.at(0).isHeld());
    EXPECT_EQ(runs.at(1).memory.verdict, MemoryVerdict::oom);
  }
}

TEST(Metrics, AGpuCountsOnceAndUnknownWorkIsNoIdleness) {
  const auto sumOf = [](const std::vector<Figure>& busy_seconds) {
    std::vector<LiveJob> jobs;
    jobs.reserve(busy_seconds.size());
    for (const Figure& busy : busy_seconds)
      jobs.push_back({.gpus = {{"GPU 0", busy}}, .gpu_seconds = 100});
    const LiveSums sums = sumLiveJobs(jobs, {}).at({});
    return std::tuple(sums.gpus, sums.unmeasured_gpus, sums.busy_gpus);
  };
  EXPECT_THAT(sumOf({25, 50}), testing::FieldsAre(1, 0, 0.75));
  EXPECT_THAT(sumOf({100, 100}), testing::FieldsAre(1, 0, 1));
  EXPECT_THAT(sumOf({std::nullopt}), testing::FieldsAre(1, 1, std::nullopt));
}

TEST(PackedRecord, KeepsEveryFigureAndAnyText) {
  std::mt19937 dice(14);
  for (int round = 0; round < 100; ++round) {
    Record record = endedRecord();
    record.grant.fallback = "";
    for (int length = 0; length < 12; ++length)
      *record.grant.fallback += "%'\"\\$(\n 27\x7f"[dice() % 11];
    const std::string text = packRecord(record);
    EXPECT_EQ(adLiteral(text), '"' + text + '"');
    EXPECT_EQ(Json(unpackRecord(text)), Json(record));
  }
}

TEST(PackedRecord, StaysSmallForTheLongestJob) {
  Record record = endedRecord();
  record.timeline = {4, std::vector<double>(239, 127.25)};
  EXPECT_LT(packRecord(record).size(), 1400U);
  const auto timeline = unpackRecord(packRecord(record))->timeline;
  EXPECT_EQ(timeline->step_seconds, 16);
  EXPECT_EQ(timeline->cores, std::vector<double>(60, 127.25));
}

TEST(PackedRecord, WhatWeCannotHavePackedIsNoRecord) {
  for (const char* more : {",'wall_seconds':'x'", ",'wall_seconds':-1", ",'cpu':{'seconds':1e300}",
                           ",'ended':'<b>'", ","})
    EXPECT_FALSE(unpackRecord(fmt::format("{{'recorded':'{}'{}}}", rfc3339(1s), more))) << more;
  EXPECT_TRUE(unpackRecord(fmt::format("{{'recorded':'{}'}}", rfc3339(1s))));
  EXPECT_FALSE(unpackRecord(std::string(100'000, '[') + std::string(100'000, ']')));
}

TEST(JobAd, GivesTheWholeRecordThatAnEarlierReleasePacked) {
  for (const char* number : {"0.2.0", "0.3.0"}) {
    const Path release = Path(RUNSLOT_TEST_DATA "/releases") / number;
    const std::string lines = readFile(release / "job.ad");
    const std::string records = readFile(release / "records.jsonl");
    JobAd ad;
    for (const auto line : split(lines, '\n')) ad.takeLine(line);
    Json stored = Json::parse(split(records, '\n').at(1));
    for (const char* part : {"job", "host", "counters"}) stored.erase(part);
    Json record = recordOfAd(ad, 0s);
    dropNulls(record);
    Json with_stored = record;
    with_stored.merge_patch(stored);
    EXPECT_EQ(with_stored, record) << number;
  }
}

TEST(JobAd, GivesOurRecordWithTheAdsNames) {
  const Json record = recordOfLines("AccountingGroup = \"physics.higgs.alice\"", endedRecord());
  for (const char* part : {"cpu", "memory", "grant", "ended", "run"})
    EXPECT_EQ(record[part], Json(endedRecord())[part]);
  EXPECT_EQ(record["measured_by"], "runslot");
  EXPECT_EQ(record["host"], "node.test");
  EXPECT_EQ(record["job"]["id"], "14.0");
  EXPECT_EQ(record["job"]["slot"], "slot1_2");
  EXPECT_EQ(record["job"]["group"], "physics.higgs");
}

TEST(JobAd, GivesHTCondorsFiguresWhereOursAreMissingOldOrUnfinished) {
  Record unfinished = endedRecord();
  unfinished.ended.reset();
  unfinished.cpu.seconds = 2;
  for (const Json& record :
       {recordOfLines(""), recordOfLines("", unfinished),
        recordOfLines("NumShadowStarts = 2\nJobCurrentStartDate = 1500", endedRecord())}) {
    EXPECT_EQ(record["measured_by"], "htcondor");
    EXPECT_EQ(record["cpu"]["seconds"], 60);
    EXPECT_EQ(record["cpu"]["efficiency"], 0.25);
    EXPECT_EQ(record["memory"]["peak_bytes"], 102400);
    EXPECT_EQ(record["memory"]["verdict"], nullptr);
    EXPECT_EQ(record["grant"]["placement"], nullptr);
  }
  EXPECT_EQ(recordOfLines("JobStatus = 2", unfinished)["measured_by"], "runslot");
  EXPECT_EQ(recordOfLines("LastRemoteWallClockTime = 5")["verdict"], nullptr);
  EXPECT_EQ(recordOfLines("JobStatus = 5\nHoldReasonCode = 34")["memory"]["verdict"], "oom");
  EXPECT_EQ(recordOfLines("LastHoldReasonCode = 34")["memory"]["verdict"], nullptr);
}

TEST(JobAd, TheWayThatAnEarlierRunEndedIsNotTheLastOnes) {
  const auto exitCode = [](const char* by_signal) {
    return recordOfLines(
        fmt::format("ExitCode = 3\nExitSignal = 15\nExitBySignal = {}", by_signal))["exit_code"];
  };
  EXPECT_EQ(exitCode("false"), 3);
  EXPECT_EQ(exitCode("true"), 143);
}

TEST(JobAd, NeverHasLessCpuTimeThanEitherSource) {
  Record early = endedRecord();
  early.ended.reset();
  EXPECT_EQ(recordOfLines("", early)["cpu"]["seconds"], 100);
  EXPECT_EQ(recordOfLines("RemoteUserCpu = 140", endedRecord())["cpu"]["seconds"], 150);
  EXPECT_EQ(recordOfLines("RunslotCpuSecondsUsage = 2")["cpu"]["seconds"], 60);
  EXPECT_EQ(recordOfLines("RemoteUserCpu = 90.25", endedRecord())["cpu"]["seconds"], 100);
  EXPECT_EQ(recordOfLines("RemoteUserCpu = 90.25\nRunslotFinalUsage = 0", early)["cpu"]["seconds"],
            100.25);
  const Json parallel =
      recordOfLines("JobUniverse = 11\nMaxHosts = 3\nRemoteUserCpu = 290", endedRecord());
  EXPECT_EQ(parallel["cpu"]["seconds"], 300);
  EXPECT_EQ(parallel["grant"]["cpus"], 6);
  EXPECT_EQ(parallel["advice"]["cpus"], 2);
}

TEST(JobAd, TakesTheSumOverRanksUnlessHTCondorHasMore) {
  const auto seconds = [](const char* more) {
    return recordOfLines(fmt::format("JobUniverse = 11\nRunslotRanksUserCpuSecondsUsage = 400.5\n"
                                     "RunslotRanksSysCpuSecondsUsage = 2\n{}",
                                     more),
                         endedRecord())["cpu"]["seconds"];
  };
  EXPECT_EQ(seconds(""), 402.5);
  EXPECT_EQ(seconds("RemoteUserCpu = 490"), 500);
  EXPECT_EQ(seconds("RunslotRanksUserCpuSecondsUsage = undefined"), 100);
}

TEST(JobAd, ASubmittersSumOverRanksChangesNoMeasuredTime) {
  for (const char* universe : {"5", "11"}) {
    for (const char* seconds : {"0", "70", "1e9"}) {
      const std::string preset = fmt::format(
          "JobUniverse = {}\nRunslotRanksUserCpuSecondsUsage = {}\n"
          "RunslotRanksSysCpuSecondsUsage = 0",
          universe, seconds);
      EXPECT_EQ(recordOfLines(preset, endedRecord())["cpu"]["seconds"], 100) << preset;
    }
  }
  const char* const credible =
      "RunslotRanksUserCpuSecondsUsage = 200\nRunslotRanksSysCpuSecondsUsage = 0";
  EXPECT_EQ(recordOfLines(credible, endedRecord())["cpu"]["seconds"], 100);
  EXPECT_EQ(recordOfLines(credible)["measured_by"], "htcondor");
}

TEST(JobAd, TakesNoCpuTimeThatNoNodeCouldHaveGiven) {
  Record forged = endedRecord();
  forged.cpu.seconds = 1e9;
  for (const Json& record :
       {recordOfLines("RunslotCpuSecondsUsage = 1e9"), recordOfLines("", forged)}) {
    EXPECT_EQ(record["cpu"]["seconds"], 60);
    EXPECT_EQ(record["measured_by"], "htcondor");
  }
}

TEST(JobAd, NoRunOfAParallelJobHasAnEfficiency) {
  const auto runs = runsOfJob(
      adOfLines("JobUniverse = 11\nMaxHosts = 3\nNumShadowStarts = 2\nRemoteWallClockTime = 420\n"
                "CumulativeRemoteUserCpu = 130",
                endedRecord()),
      {}, 2000s);
  ASSERT_EQ(runs.size(), 2);
  for (const ListedRecord& run : runs) {
    EXPECT_GT(run.cpu.seconds, 0);
    EXPECT_EQ(run.cpu.average, std::nullopt);
    EXPECT_EQ(run.cpu.efficiency, std::nullopt);
    EXPECT_EQ(run.ad().value().parallel, true);
  }
}

TEST(Totals, AParallelRunIsBilledAndNotJudged) {
  UsageTotals totals;
  totals.add(summaryOf({.wall_seconds = 3600, .cpus = 2, .cpu_seconds = 5400}));
  totals.add(summaryOf({.wall_seconds = 3600, .cpus = 64, .cpu_seconds = 3600, .parallel = true}));
  EXPECT_EQ(totals.sums.cpu.seconds, 9000);
  EXPECT_EQ(totals.granted_cpu_seconds, 66 * 3600);
  EXPECT_EQ(totals.efficiency(), 0.75);
  EXPECT_EQ(totals.wasted_core_hours, 0.5);
}

TEST(JobAd, CountsEachRunOnceWithTheEpochHistoryOrWithout) {
  const JobAd ad = adOfLines(
      "NumShadowStarts = 3\nJobStartDate = 500\nJobCurrentStartDate = 1500\nRemoteWallClockTime = "
      "420\n"
      "CumulativeRemoteUserCpu = 130\nCumulativeRemoteSysCpu = 30\nEnteredCurrentStatus = 1620\n"
      "GlobalJobId = \"s#14.0#1\"");
  const JobAd second =
      adOfLines("NumShadowStarts = 2\nJobStatus = 2\nEpochWriteDate = 1110", endedRecord());
  const auto secondsOf = [&](const std::vector<JobAd>& epochs) {
    std::vector<double> seconds;
    for (const Record& run : runsOfJob(ad, epochs, 2000s))
      seconds.push_back(run.cpu.seconds.value());
    return seconds;
  };
  EXPECT_THAT(secondsOf({}), ElementsAre(60, 100));
  EXPECT_THAT(secondsOf({second, second, ad}), ElementsAre(60, 100, 40));
  EXPECT_EQ(apelLine(ad, {}, 1.25), "s#14.0#1|alice|420|130|30|500|1620|100|0|2|1.25|\n");
}

TEST(Apel, ScalesByTheBenchmarkOfThisCeFirst) {
  EXPECT_EQ(apelScales({"1.0", "Factor", "Specs", "ce:9619/ce-condor"},
                       "[spec_updater]\r\nmanual_spec1 = "
                       "other,HEPSPEC,5\r\n#manual_spec2=ce:9619/ce-condor,X,1\r\n"
                       "manual_spec2=ce:9619/ce-condor,HEPscore23,12\r\n"),
            (Computed{{JobAttribute::apel_spec_scale, "((Specs.'HEPscore23' / 12.0))"},
                      {JobAttribute::apel_node_scale, "(Factor)"},
                      {JobAttribute::apel_default_scale, "(1.0)"}}));
}

TEST(Apel, TakesTheFirstScaleThatMakesSense) {
  using Chosen = std::pair<Figure, bool>;
  const auto scaleOf = [](const char* by_spec, const char* by_node, const char* of_site = "1.25") {
    const ApelScale scale = apelScaleOf(adOfLines(fmt::format(
        "RunslotApelSpecScale = {}\nRunslotApelNodeScale = {}\nRunslotApelDefaultScale = {}",
        by_spec, by_node, of_site)));
    return Chosen(scale.factor, scale.passed_over);
  };
  EXPECT_EQ(scaleOf("2", "1.5"), Chosen(2, false));
  EXPECT_EQ(scaleOf("undefined", "1.5"), Chosen(1.5, false));
  EXPECT_EQ(scaleOf("undefined", "undefined"), Chosen(1.25, false));
  EXPECT_EQ(scaleOf("undefined", "undefined", "undefined"), Chosen(std::nullopt, false));
  for (const char* value : {"\"x\"", "0", "-1", "1e-9", "1e12", "error", "true", "{ 1,2 }"}) {
    EXPECT_EQ(scaleOf("undefined", value), Chosen(1.25, true)) << value;
    EXPECT_EQ(scaleOf(value, "1.5"), Chosen(1.5, true)) << value;
  }
}

TEST(JobAd, GetsARunsEnergyOnlyAtItsEnd) {
  Record record = endedRecord();
  record.energy = {1234, MeterKind::rapl};
  record.gpus = {{"GPU 0", 25, 40, 1024, 9876}};
  const std::string live = usageLines(record, 1s, "");
  EXPECT_THAT(live, testing::Not(testing::ContainsRegex("oules|9876")));
  EXPECT_THAT(live, HasSubstr("RunslotGpuBusyUsage = 0.25\nRunslotGpuIdleSecondsUsage = 40"));
  EXPECT_EQ(recordOfLines("", record)["gpus"], Json(record)["gpus"]);
  EXPECT_EQ(recordOfLines("", record)["energy"], Json(record)["energy"]);
}

TEST(JobAd, TakesTheFiguresOfTheFirstRelease) {
  const Json record = recordOfLines("RunslotCpuSecondsUsage = 75\nRunslotAverageCpusUsage = 0.75");
  EXPECT_EQ(record["measured_by"], "runslot");
  EXPECT_EQ(record["wall_seconds"], 100);
  EXPECT_EQ(record["cpu"]["efficiency"], 0.375);
}

TEST(JobAd, ABadAttributeCostsThatFigureOnly) {
  for (const char* value :
       {"\"many\"", "undefined", "RequestCpus * 2", "-1", "1e300", "real(\"NaN\")", "nan", ""}) {
    const Json record =
        recordOfLines(fmt::format("CpusProvisioned = {0}\nRunslotRecordUsage = {0}", value));
    EXPECT_EQ(record["grant"]["cpus"], nullptr) << value;
    EXPECT_EQ(record["cpu"]["seconds"], 60) << value;
  }
  EXPECT_EQ(recordOfLines("Owner = 5")["job"]["owner"], nullptr);
  EXPECT_EQ(recordOfLines(R"(Owner = "a\"b\c")")["job"]["owner"], R"(a"b\c)");
}

TEST(Pool, OnlyPlainWordsReachAConstraint) {
  EXPECT_THAT(constraintOf({.owner = "alice", .job = "14.2"}),
              testing::EndsWith(R"(Owner =?= "alice" && ClusterId =?= 14)"));
  for (const char* text : {"a\"b", "\" || true || \"", "=cmd()", "1 || true", "a\\"})
    EXPECT_EQ(constraintOf({.owner = text, .group = text, .job = text}), constraintOf({}));
}

TEST(Pool, TheGroupLacksTheUser) {
  EXPECT_EQ(groupIn("cms.prod.j.doe", {"", "j.doe"}), "cms.prod");
  EXPECT_EQ(groupIn("physics.prod.jane.doe", {"jane.doe", "doe"}), "physics.prod");
  EXPECT_EQ(groupIn("cms.pilot", {"alice"}), "cms");
  for (const char* none : {"", "j.doe", "pilot"}) EXPECT_FALSE(groupIn(none, {"j.doe"}));
  const std::string huge = fmt::format("AccountingGroup = \"{:x<100000}.{:x<100000}\"", "g.", "");
  EXPECT_EQ(recordOfLines(huge)["job"]["group"], "g");
}

TEST(Totals, RankByAnyColumnAndCountEachFigureWhereItIsKnown) {
  GroupTotals groups;
  groups["a"].add(summaryOf({.wall_seconds = 3600,
                             .cpus = 8,
                             .cpu_seconds = 3600,
                             .memory_needed_bytes = 1 << 28,
                             .memory_requested_bytes = 1 << 30}));
  groups["a"].add(summaryOf({.wall_seconds = 3600, .cpu_seconds = 9000}));
  groups["b"].add(
      summaryOf({.wall_seconds = 7200, .suspended_seconds = 3600, .cpus = 1, .cpu_seconds = 7200}));
  groups["b"].add(summaryOf({.wall_seconds = 3600, .cpus = 1, .cpu_seconds = 0}));
  groups[std::nullopt].add({});
  const auto rows =
      ranked(groups, "owner", {.sort = SortBy::wasted_cpu, .reverse = true, .limit = 2});
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0]["owner"], "a");
  EXPECT_EQ(rows[0]["efficiency"], 0.125);
  EXPECT_EQ(rows[0]["wasted_core_hours"], 7);
  EXPECT_EQ(rows[0]["wasted_gib_hours"], 0.75);
  EXPECT_EQ(rows[1]["wasted_core_hours"], 1);
  EXPECT_EQ(rows[1]["wasted_gib_hours"], nullptr);
}

TEST(Overview, RanksTheTenBatchesThatWasteMost) {
  Overview overview;
  for (int run = 0; run < 100; ++run) {
    const int used = run * 37 % 100;
    Summary summary =
        summaryOf({.ended = run * 1h + 30min, .wall_seconds = 100, .cpus = 1, .cpu_seconds = used});
    if (used >= 90) summary.record.job.id = fmt::format("14.{}", run);
    if (used < 90) summary.record.job.batch = used < 5 ? "nightly" : fmt::format("b{}", used);
    overview.add(summary);
  }
  Strings ranked;
  for (const auto& waster : overview.wasters(&Overview::Batch::cpu))
    ranked.push_back(fmt::format("{}:{}", waster.batch.value(), waster.waste.runs));
  EXPECT_THAT(ranked, ElementsAre("nightly:5", "b5:1", "b6:1", "b7:1", "b8:1", "b9:1", "b10:1",
                                  "b11:1", "b12:1", "b13:1"));
  EXPECT_EQ(overview.batches.at({"14", std::nullopt}).cpu.runs, 10);
  EXPECT_EQ(overview.cpu_spread, (Overview::Spread{10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 0}));
  Overview greedy;
  for (const double cores : {1.01, 2.93})
    greedy.add(summaryOf({.ended = 1h, .wall_seconds = 1, .cpus = 1, .cpu_seconds = cores}));
  EXPECT_EQ(greedy.cpu_spread, (Overview::Spread{0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1}));
  EXPECT_EQ(overview.days.size(), 5U);
}

TEST(Overview, CountsALongRunOnTheDaysAndInThePeriodsInWhichItRan) {
  Overview overview{.period = {10 * 24h, 20 * 24h}, .period_before = {{0h, 10 * 24h}}};
  overview.add(summaryOf({.ended = 11 * 24h + 12h,
                          .wall_seconds = 48 * 3600,
                          .accounting_group = "cms",
                          .score_hours = 480}));
  overview.add(summaryOf({.ended = 21 * 24h,
                          .wall_seconds = 48 * 3600,
                          .accounting_group = "cms",
                          .score_hours = 48}));
  std::map<std::int64_t, Figure> days;
  for (const auto& [day, totals] : overview.days) days[day] = totals.scoreHours();
  EXPECT_EQ(days, (decltype(days){{10, 240}, {11, 120}, {19, 24}}));
  EXPECT_EQ(overview.delivered["cms"].scoreHours(), 384);
  EXPECT_EQ(overview.delivered_before["cms"].scoreHours(), 120);
}

TEST(Metrics, LabelsAreCappedAndLoseNoJob) {
  std::vector<LiveJob> jobs;
  for (int job = 1; job <= 30; ++job)
    jobs.push_back({.key = fmt::to_string(job),
                    .owner = fmt::to_string(job),
                    .reading = {100, 50},
                    .granted_cpus = job});
  jobs.back().before = {90, 20};
  const auto sums = sumLiveJobs(jobs, {"owner"});
  EXPECT_EQ(sums.size(), 21U);
  EXPECT_EQ(sums.at({"(other)"}).granted_cpus, 55);
  EXPECT_EQ(sums.at({"29"}).used_cpus, 0.5);
  EXPECT_EQ(sums.at({"30"}).used_cpus, 3);
  EXPECT_FALSE(sums.at({"30"}).jobs_waiting_for_cpu);
  Exposition out;
  out.family("x", "");
  out.sample("owner", R"(a"b\)", 1);
  EXPECT_THAT(out.text(), HasSubstr(R"(runslot_x{owner="a\"b\\"} 1)"));
}

}  // namespace
}  // namespace runslot
