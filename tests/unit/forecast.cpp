#include "reports/forecast.h"

#include "tests/unit/helpers.h"

namespace runslot {
namespace {

Record runOf(const char* owner, double cpus, double cores) {
  return {.job = {.id = fmt::format("{}.0", cores), .owner = owner},
          .wall_seconds = 3600,
          .grant = {.mode = Mode::observe, .cpus = cpus},
          .cpu = {.seconds = 3600 * cores}};
}

TEST(Forecast, LetsNoIdleJobHideOneThatWouldBeSlowed) {
  Forecast forecast;
  for (const Record& run :
       {runOf("alice", 1, 2.93), runOf("alice", 8, 0), runOf("bob", 1, 1.01), runOf("eve", 0.5, 2)})
    forecast.add(ListedRecord(run));
  const std::vector<Json> rows = forecast.rows();
  EXPECT_EQ(rows[0]["placement"], "pinned");
  EXPECT_EQ(std::tie(rows[0]["runs"], rows[0]["slowed_runs"], rows[0]["worst_slowdown"],
                     rows[0]["lost_core_hours"], rows[0]["backfill_core_hours"]),
            std::make_tuple(4, 1, 2.93, 1.94, 8));
  ASSERT_EQ(rows[0]["owners"].size(), 1);
  EXPECT_EQ(std::tie(rows[0]["owners"][0]["owner"], rows[0]["owners"][0]["worst_job"]),
            std::make_tuple("alice", "2.93.0"));
  for (const Json& row : {rows[1], rows[2]})
    EXPECT_EQ(std::tie(row["slowed_runs"], row["worst_slowdown"], row["backfill_core_hours"]),
              std::make_tuple(0, 1, 4.56));
}

TEST(Forecast, SeesABurstThatTheAverageHides) {
  Record run = runOf("alice", 2, 1.6);
  run.timeline = {1440, {0, 0, 8}};  // the last step is half as long
  Forecast forecast;
  forecast.add(ListedRecord(run));
  EXPECT_EQ(forecast.rows()[0]["worst_slowdown"], 1.6);
}

TEST(Forecast, SaysWhenItsRunsCannotBearIt) {
  const auto caveats = [](int count, void (*change)(Record&)) {
    Record run = runOf("alice", 1, 1);
    run.timeline = {3600, {1}};
    run.cpu.demand = 1;
    change(run);
    Forecast forecast;
    while (count-- > 0) forecast.add(ListedRecord(run));
    return fmt::to_string(fmt::join(forecast.caveats(), "|"));
  };
  EXPECT_EQ(caveats(100, [](Record&) {}), "");
  EXPECT_THAT(caveats(99, [](Record&) {}), HasSubstr("too few"));
  EXPECT_THAT(caveats(100, [](Record& run) { run.grant.placement = Placement::backfill; }),
              HasSubstr("too few"));
  EXPECT_THAT(caveats(100, [](Record& run) { run.wall_seconds = 59; }), HasSubstr("too short"));
  EXPECT_THAT(caveats(100, [](Record& run) { run.timeline.reset(); }),
              HasSubstr("only an average"));
  EXPECT_THAT(caveats(100, [](Record& run) { run.cpu.demand.reset(); }), HasSubstr("cannot tell"));
  EXPECT_THAT(caveats(100, [](Record& run) { run.grant.mode = Mode::enforce; }),
              HasSubstr("could not exceed"));
}

// An observed run whose threads wanted `demand` CPUs all the time, and got `cores`.
Record waitingRunOf(const char* owner, double cpus, double cores, double demand, Cause cause) {
  Record run = runOf(owner, cpus, cores);
  run.cpu.demand = demand;
  run.cause = cause;
  run.timeline = {3600, {cores}};
  return run;
}
Record heldUp() { return waitingRunOf("bob", 4, 3, 4, Cause::strangers); }
Record greedy() { return waitingRunOf("alice", 1, 2, 2, Cause::threads); }
Record content() { return waitingRunOf("cms", 1, 1, 1, Cause::none); }

Record changed(Record run, void (*change)(Record&)) {
  change(run);
  return run;
}

Forecast forecastOf(const std::vector<std::pair<int, Record>>& runs, const char* config = nullptr,
                    GroupBy group = GroupBy::owner) {
  Forecast forecast(group, config == nullptr
                               ? std::nullopt
                               : std::optional(ConfigTrial(ConfigFiles{{"site.json", config}})));
  for (const auto& [count, run] : runs) {
    const ListedRecord record(run);
    for (int added = 0; added < count; ++added) forecast.add(record);
  }
  return forecast;
}

TEST(Forecast, GivesBackOnlyWhatOtherJobsWithheldFromARequest) {
  const struct {
    const char* name;
    Record run;
    Json held_up_runs, gained_core_hours;
  } cases[] = {
      {"held up", heldUp(), 1, 1},
      {"by too little for a cause", waitingRunOf("bob", 10, 9, 10, Cause::none), 1, 1},
      {"by too little to count", waitingRunOf("bob", 10, 9.7, 10, Cause::none), 0, 0},
      {"with more threads than CPUs", waitingRunOf("bob", 2, 1, 4, Cause::strangers), 1, 1},
      {"with fewer", waitingRunOf("bob", 8, 1, 2, Cause::strangers), 1, 1},
      {"for half of its time",
       changed(waitingRunOf("bob", 2, 0.5, 2, Cause::strangers),
               [](Record& run) {
                 run.timeline = {1800, {0, 1}};
               }),
       1, 0.5},
      {"its threads waited for each other", waitingRunOf("bob", 2, 1, 8, Cause::threads), 0, 0},
      {"in bursts too short for a cause", waitingRunOf("bob", 2, 0.2, 6, Cause::none), 0, 0},
      {"it bound them to one CPU", waitingRunOf("bob", 4, 1, 4, Cause::affinity), 0, 0},
      {"its quota held it", waitingRunOf("bob", 4, 3, 4, Cause::throttled), 0, 0},
      {"it had all of its request", waitingRunOf("bob", 1, 2, 4, Cause::strangers), 0, 0},
      {"it asked for a fraction", waitingRunOf("bob", 1.5, 1, 2, Cause::strangers), 1, 0},
      {"or for nothing", changed(heldUp(), [](Record& run) { run.grant.cpus.reset(); }), 1, 0},
      {"the node was full", changed(heldUp(), [](Record& run) { run.grant.fallback = "full"; }), 1,
       0},
      {"it was pinned", changed(heldUp(), [](Record& run) { run.grant.mode = Mode::enforce; }), 1,
       0},
      {"it was shared",
       changed(heldUp(),
               [](Record& run) { run.grant = {.cpus = 4, .placement = Placement::shared}; }),
       1, 1},
      {"HTCondor's own figures", runOf("bob", 4, 3), nullptr, nullptr},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.name);
    for (const Json& row : forecastOf({{1, c.run}}).rows()) {
      const bool cures = row["placement"] != "shared" || c.gained_core_hours.is_null();
      EXPECT_EQ(row["held_up_runs"], c.held_up_runs);
      EXPECT_EQ(row["gained_core_hours"], cures ? c.gained_core_hours : Json(0));
    }
  }
}

TEST(Forecast, ListsLosersAndGainersByAnyGroup) {
  const Record in_cluster = changed(heldUp(), [](Record& run) { run.job.id = "14.3"; });
  const auto rows =
      forecastOf({{2, in_cluster}, {1, greedy()}, {1, content()}}, nullptr, GroupBy::batch).rows();
  const Json& groups = rows[0]["groups"];
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(std::tie(groups[0]["batch"], groups[0]["lost_core_hours"], groups[1]["batch"],
                     groups[1]["relieved_runs"], groups[1]["gained_core_hours"]),
            std::make_tuple("2", 1, "14", 2, 2));
  ASSERT_EQ(rows[0]["owners"].size(), 1);
  EXPECT_EQ(rows[0]["owners"][0]["owner"], "alice");
  EXPECT_THAT(forecastText(rows), testing::ContainsRegex("BATCH.*\n14 +2 +2 +2 +2.0\n"));
}

TEST(Forecast, RecommendsTheStrictestPlacementThatPays) {
  const Record brief = changed(greedy(), [](Record& run) {
    run.wall_seconds = 4;
    run.cpu.seconds = 8;
  });
  const Record without_cgroup =
      changed(greedy(), [](Record& run) { run.grant.held_by = HeldBy::affinity; });
  Record lent = brief;
  lent.grant = {.cpus = 1, .placement = Placement::elastic};
  const struct {
    std::vector<std::pair<int, Record>> runs;
    Json placement;
    const char* reason;
  } cases[] = {
      {{{99, content()}}, nullptr, "there are 99"},
      {{{99, content()}, {500, runOf("bob", 1, 1)}}, nullptr, "there are 99"},
      {{{100, content()}}, "pinned", "would slow no run"},
      {{{100, content()}, {3, heldUp()}}, "pinned", "relieve 3 runs"},
      {{{100, changed(content(), [](Record& run) { run.grant.mode = Mode::enforce; })}},
       "pinned",
       "held to their CPUs already"},
      {{{100, heldUp()}, {1, greedy()}}, "elastic", "pinned would slow 1 run,"},
      {{{100, brief}, {1, heldUp()}}, "elastic", "give back 1.0 core-hours for the 0.028"},
      {{{100, brief}}, "shared", "give back 0 core-hours"},
      {{{100, heldUp()}, {1, without_cgroup}}, "pinned", "can only pin"},
      {{{100, without_cgroup}}, nullptr, "can only pin"},
      {{{100, lent}}, "elastic", "elastic would slow no run"},
  };
  for (const auto& c : cases) {
    const Recommendation advice = forecastOf(c.runs).recommendation();
    EXPECT_THAT(advice.reason, HasSubstr(c.reason));
    EXPECT_EQ(lookup(advice.drop_in, "placement"), c.placement) << advice.reason;
    EXPECT_EQ(advice.drop_in["mode"], c.placement.is_null() ? "observe" : "enforce");
  }
}

TEST(Forecast, GivesEachRunThePolicyOfItsFirstRule) {
  const Record pod = changed(greedy(), [](Record& run) { run.job.scheduler = "kubernetes"; });
  const struct {
    const char* config;
    Record run;
    int slowed_runs, relieved_runs;
  } cases[] = {
      {"{}", greedy(), 1, 1},
      {R"({"mode": "observe"})", greedy(), 0, 0},
      {R"({"placement": "shared", "cap": true})", greedy(), 1, 0},
      {R"({"rules": [{"match": {"owner": "a*"}, "placement": "elastic"}]})", greedy(), 0, 1},
      {R"({"rules": [{"match": {"max_cpus": 1}, "cap": false},
                     {"match": {}, "placement": "shared"}]})",
       greedy(), 1, 0},
      {R"({"placement": "shared", "rules": [{"match": {"min_cpus": 4}, "placement": "pinned"}]})",
       greedy(), 0, 1},
      {"{}", pod, 0, 1},
      {R"({"rules": [{"match": {"scheduler": "kubernetes"}, "placement": "pinned"}]})", pod, 1, 1},
  };
  for (const auto& c : cases) {
    const std::vector<Json> rows = forecastOf({{1, c.run}, {1, heldUp()}}, c.config).rows();
    ASSERT_EQ(rows.size(), 1);
    EXPECT_EQ(std::tie(rows[0]["slowed_runs"], rows[0]["relieved_runs"]),
              std::tie(c.slowed_runs, c.relieved_runs))
        << c.config;
  }
}

TEST(Forecast, SaysWhatARecordCannotTellOfAConfig) {
  const auto caveats = [](const char* config, const ListedRecord& record) {
    ConfigTrial trial(ConfigFiles{{"site.json", config}});
    static_cast<void>(trial.match(record));
    return fmt::to_string(fmt::join(trial.caveats(), "|"));
  };
  const ListedRecord ours(changed(content(), [](Record& run) {
    run.grant.shares = 100;
    run.grant.fallback = "full";
  }));
  const ListedRecord condors(content(), {.measured_by = MeasuredBy::htcondor});
  Json released = ours.json();
  released["job"].erase("image");
  const char* by_uid = R"({"rules": [{"match": {"uid": 0}, "cap": true}]})";
  const char* by_image = R"({"rules": [{"match": {"image": "*/x"}, "cap": true}]})";
  EXPECT_EQ(caveats(by_uid, ours), "");
  EXPECT_THAT(caveats(by_uid, condors), HasSubstr("rules[0] matches on uid"));
  EXPECT_EQ(caveats(by_image, ours), "");
  EXPECT_THAT(caveats(by_image, ListedRecord::stored(released)), HasSubstr("matches on image"));
  EXPECT_THAT(caveats(R"({"rules": [{"match": {"gid": 0}}]})", ours), HasSubstr("matches on gid"));
  EXPECT_EQ(caveats(R"({"rules": [{"match": {"gid": 0, "owner": "eve"}}]})", ours), "");
  EXPECT_EQ(caveats(R"({"rules": [{"match": {}}, {"match": {"gid": 0}}]})", ours), "");
  EXPECT_THAT(caveats(R"({"shares_per_cpu": 50})", ours), HasSubstr("another request"));
  EXPECT_THAT(caveats(R"({"when_full": "refuse"})", ours), HasSubstr("would be refused"));
  EXPECT_THAT(caveats(R"({"placement": "backfill"})", ours), HasSubstr("would be backfill"));
  EXPECT_THAT(caveats(R"({"mode": "observe"})", ours), HasSubstr("enforces nothing"));
}

TEST(Forecast, RecommendsAConfigThatIsNoWorseThanOnePlacement) {
  const auto under = [](const char* config) {
    return forecastOf({{100, heldUp()}, {5, greedy()}}, config);
  };
  const char* mix = R"({"mode": "enforce", "placement": "pinned",
                        "rules": [{"match": {"owner": "alice"}, "placement": "elastic"}]})";
  EXPECT_EQ(under(mix).recommendation().drop_in, Json::parse(mix));
  const char* exempting = R"({"rules": [{"match": {"owner": "alice"}, "mode": "off"}]})";
  EXPECT_THAT(under(exempting).caveats(), testing::ElementsAre(HasSubstr("still hold others up")));
  for (const char* worse : {"{}", R"({"placement": "shared"})", exempting,
                            R"({"placement": "elastic", "rules": [{"match": {"gid": 1}}]})"})
    EXPECT_EQ(dump(under(worse).recommendation().drop_in),
              R"({"mode":"enforce","placement":"elastic"})");
}

}  // namespace
}  // namespace runslot
