#include "core/condor/ranks.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "core/base/subprocess.h"
#include "core/kinds/plain/rank_reporter.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

const Record::Cpu kSixSeconds{.seconds = 6, .user_seconds = 5.75, .system_seconds = 0.25};

TEST(Ranks, AreThoseOfAParallelJobWithinBounds) {
  EXPECT_EQ(Json(rankIn("JobUniverse = 11\nNode = 2\nCurrentHosts = 3\n")), Json(Rank{2, 3}));
  for (const char* ad : {"JobUniverse = 5\nNode = 0\nCurrentHosts = 1", "JobUniverse = 11",
                         "JobUniverse = 11\nNode = 3\nCurrentHosts = 3",
                         "JobUniverse = 11\nNode = 0\nCurrentHosts = 2000000000"})
    EXPECT_FALSE(rankIn(ad)) << ad;
}

TEST(Ranks, TheFirstAddsEachOfTheOthersToItsOwnTime) {
  const std::string lines = ranksSumLines({0, 3}, kSixSeconds, 1000s);
  EXPECT_THAT(lines,
              HasSubstr("RunslotRanksUserCpuSecondsUsage = "
                        "(NumShadowStarts<=1||JobCurrentStartDate<=1000)?"
                        "sum({5.750000,RunslotRank1[0]?:0,RunslotRank2[0]?:0}):undefined\n"));
  EXPECT_THAT(lines, HasSubstr("sum({0.250000,RunslotRank1[1]?:0,RunslotRank2[1]?:0})"));
}

TEST(Ranks, OfOneJobAskTheScheddAtMostOnceASecond) {
  for (const int count : {2, 64, 2000}) {
    int reports = 0;
    for (int number = 1; number < count; ++number) {
      for (Nanos age = untilNextReport({number, count}, 0s); age < 1h;
           age += untilNextReport({number, count}, age))
        ++reports;
    }
    EXPECT_GE(reports, count - 1);
    EXPECT_LE(reports, 3600);
  }
  EXPECT_EQ(untilNextReport({1, 64}, 48h), 15min);
}

TEST(Chirp, AJobsConfigLeadsToNoOtherHostAndAddsNoRequest) {
  EXPECT_TRUE(chirpProxyIn("::1 4000 abc\n").value().is_ipv6);
  for (const char* config : {"", "192.0.2.1 4000 abc\n", "127.0.0.1 70000 abc\n",
                             "127.0.0.1 4000 abc\nunlink file\n", "127.0.0.1 4000\n"})
    EXPECT_FALSE(chirpProxyIn(config)) << config;
}

// The scratch folder, and the place of the chirp config.
using Layout = std::pair<const char*, const char*>;
class ChirpLayout : public testing::TestWithParam<Layout> {};
INSTANTIATE_TEST_SUITE_P(OfEachHTCondor, ChirpLayout,
                         testing::Values(Layout{"dir_7", "dir_7/.chirp.config"},
                                         Layout{"dir_7/scratch", "dir_7/scratch/.chirp.config"},
                                         Layout{"dir_7/scratch", "dir_7/user/.chirp.config"}));

TEST_P(ChirpLayout, ARankGreetsItsStarterAndReportsWithoutAnAnswer) {
  UniqueFd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(::listen(listener.get(), 1), 0);
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  const std::string config = fmt::format("127.0.0.1 {} abc\n", ntohs(address.sin_port));
  // An input file can have that name too.
  const TempTree execute(
      {{"dir_7/scratch/.chirp.config", "another"}, {GetParam().second, config.c_str()}});
  const Sandbox sandbox{execute.root() / GetParam().first, ::getuid(), ::getgid()};

  RankReporter({1, 2}, sandbox).report(kSixSeconds);
  ASSERT_TRUE(waitReadable(listener.get(), 10s));
  const UniqueFd starter(::accept(listener.get(), nullptr, nullptr));
  std::array<char, 256> heard{};
  ::recv(starter.get(), heard.data(), heard.size() - 1, MSG_WAITALL);
  EXPECT_THAT(heard.data(), testing::MatchesRegex("cookie abc\nset_job_attr RunslotRank1 "
                                                  "[^ ]*[{]5.750000,0.250000[}]:undefined\n"));

  listener = {};
  EXPECT_ERROR(RankReporter({1, 2}, sandbox), "the local port");
}

}  // namespace
}  // namespace runslot
