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
  EXPECT_THAT(caveats(100, [](Record& run) { run.grant.mode = Mode::enforce; }),
              HasSubstr("could not exceed"));
}

}  // namespace
}  // namespace runslot
