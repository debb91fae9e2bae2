#include "core/base/clock.h"
#include "core/kernel/host.h"
#include "core/kernel/process.h"
#include "core/kernel/units.h"
#include "core/kinds/container/cgroups_path.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

TEST(Text, ANumberWithAFractionIsAllOfItsTextAndDecimal) {
  EXPECT_EQ(parseNumber<double>("-1.5e2"), -150);
  EXPECT_EQ(parseNumber<double>(std::string_view(".2599", 3)), 0.25);
  for (const char* bad : {"", " 1", "1 ", "\n1", "+1", "0x10", "1,5", "1e", "1e999", "-"})
    EXPECT_EQ(parseNumber<double>(bad), std::nullopt) << bad;
  EXPECT_EQ(parseNumber<double>(std::string_view("1\0", 2)), std::nullopt);
}

TEST(CpuSet, ReadsListsAsTheyOccur) {
  EXPECT_EQ(cpus("1,0,1").toString(), "0-1");
  EXPECT_EQ(cpus(" 60-70, 3 ,8191\n").toString(), "3,60-70,8191");
  EXPECT_TRUE(cpus("").empty());
  for (const char* bad : {"3-1", "-1", "1-", "a", "8192", "1 2", "0x1", "99999999999"}) {
    EXPECT_ERROR(cpus(bad), bad);
  }
}

TEST(CpuSet, KeepsItsMeaningAsSystemdsByteMask) {
  EXPECT_THAT(cpus("10-23").toBytes(), testing::ElementsAre(0x00, 0xfc, 0xff));
  const Envelope envelope{.cgroup = {.v2 = true}, .slice = "a.slice"};
  EXPECT_EQ(startSlice(envelope, {.cpus = cpus("10-23")})[0].allowed_cpus, cpus("10-23").toBytes());
}

TEST(CpuSet, EqualsItselfAfterShrinking) {
  EXPECT_EQ(cpus("1,200") - cpus("200"), cpus("1"));
  EXPECT_EQ(cpus("1,200") & cpus("1,201"), cpus("1"));
}

TEST(Text, CannotSteerATerminal) {
  EXPECT_EQ(printable("zoë\n\x1b[2J\xc2\x9b\xff"), "zoë\\x0a\\x1b[2J\\xc2\\x9b\\xff");
}

TEST(Text, ASizeIsReadAsPeopleWriteIt) {
  for (const char* text : {"1610612736", "1.5g", "1.5G", " 1.5 GB", "1536MiB", "1536Mi"})
    EXPECT_EQ(parseSize(text), 3 << 29) << text;
  for (const char* text : {"", "2 gigs", "G", "1,5G", "1ib", "99999999p"})
    EXPECT_EQ(parseSize(text), std::nullopt) << text;
}

TEST(Clock, WritesUtcWithMilliseconds) {
  EXPECT_EQ(rfc3339(1'709'251'199'999'999'999ns), "2024-02-29T23:59:59.999Z");
}

TEST(Files, AFolderIsNeitherReplacedNorMovedAside) {
  for (const Keep keep : {Keep::until_reboot, Keep::unsynced, Keep::synced}) {
    const TempTree tree({{"folder/file", "kept"}});
    EXPECT_THAT(errorOf([&] {
                  replaceFile(tree.root() / "folder", "new", {0600, keep});
                }),
                HasSubstr("it is a folder"));
    EXPECT_EQ(readIfPresent(tree.root() / "folder/file"), "kept");
  }
}

TEST(Json, TakesWhatIsAtItsLimitsAndNoMore) {
  const auto nested = [](std::size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_TRUE(parseJson(nested(64), "f").is_array());
  EXPECT_ERROR(parseJson(nested(65), "f"), "deeper than 64");
  EXPECT_TRUE(parseJson(fmt::format("\"\\\"{}\"", nested(65)), "f").is_string());
  EXPECT_ERROR(parseJson(std::string("{}\0x", 4), "f"), "NUL");
}

TEST(Process, ACommandCannotForgeItsFields) {
  std::string stat = "7 (a) Z 1 (b) R 2";
  for (int field = 5; field <= 52; ++field) stat += fmt::format(" {}", field);
  const auto parsed = parseProcessStat(stat).value();
  EXPECT_EQ(parsed.command, "a) Z 1 (b");
  EXPECT_FALSE(parsed.ended);
  EXPECT_EQ(parsed.parent, 2);
  EXPECT_EQ(parsed.start_ticks, 22U);
}

TEST(Processor, IsNamedByModelAndCountButNotBySpeed) {
  const auto name = [](const char* model, const char* speed, int count) {
    return describeProcessor(fmt::format("model name\t: {}\ncpu MHz\t: {}\n", model, speed), count);
  };
  EXPECT_EQ(name("A", "1", 2), name("A", "2", 2));
  EXPECT_NE(name("A", "1", 2), name("B", "1", 2));
  EXPECT_NE(name("A", "1", 2), name("A", "1", 4));
}

Envelope located(bool v2, const EnvelopePlace& place) {
  const std::string key = v2 ? kUnified : "cpu";
  return locateEnvelope({{v2, {{key, "/cg"}}}, {v2, {{key, "/cg/a/b"}}}}, place, "KEY");
}

TEST(Envelope, FollowsEachRuntimesReadingOfARelativePath) {
  EXPECT_EQ(located(false, {"p/id"}).cgroup.folder("cpu"), "/cg/a/b/p/runslot-KEY");
  EXPECT_EQ(located(true, {"p/id"}).cgroups_path, "/a/p/runslot-KEY/id");
  EXPECT_EQ(located(true, {.cgroups_path = "p/id", .crun = true}).cgroups_path,
            "/p/runslot-KEY/id");
  EXPECT_EQ(located(false, {"/docker/id"}).cgroups_path, "/docker/runslot-KEY/id");
  EXPECT_EQ(located(false, {"", "id"}).cgroups_path, "runslot-KEY/id");
}

TEST(Envelope, IsASliceDirectlyBelowTheCallers) {
  const Envelope envelope = located(true, {"a-b.slice:docker:id", "id", Driver::systemd});
  EXPECT_EQ(envelope.cgroups_path, "a-b-runslot_KEY.slice:docker:id");
  EXPECT_EQ(envelope.leaf().folder("cpu"),
            "/cg/a.slice/a-b.slice/a-b-runslot_KEY.slice/docker-id.scope");
  EXPECT_EQ(located(true, {"-.slice:d:id", "id", Driver::systemd}).slice, "runslot_KEY.slice");
  EXPECT_ERROR(located(true, {"/docker/id", "id", Driver::systemd}), "system.slice:prefix:name");
}

}  // namespace
}  // namespace runslot
