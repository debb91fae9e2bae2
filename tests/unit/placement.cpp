#include "core/policy/placement.h"

#include <random>

#include "cli/text/node_map.h"
#include "core/kernel/hwloc.h"
#include "core/policy/allocator.h"
#include "core/policy/cpu_choice.h"
#include "core/store/node_file.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

// Eight cores of two threads, then eight of one.
Topology hybrid() {
  return syntheticTopology("pack:1 l3:1 core:16 pu:2", cpus("17,19,21,23,25,27,29,31"));
}

Topology twoSockets() { return syntheticTopology("pack:2 [numa] l3:2 core:2 pu:2"); }

std::vector<Topology> machines() {
  return {twoSockets(),
          hybrid(),
          syntheticTopology("pack:2 [numa] l3:1 core:8 pu:2(indexes=2*16:1*2)"),
          syntheticTopology("pack:1 group:4 [numa] l3:4 core:4 pu:2"),
          syntheticTopology("[numa] pack:2 [numa] [numa] l3:2 core:3 pu:2"),
          syntheticTopology("pack:2 [numa] l3:2 core:4 pu:2", cpus("3,8-17")),
          syntheticTopology("pack:4 group:2 [numa] l3:4 core:8 pu:4")};
}

Grant asking(int count, Placement wanted = Placement::pinned) {
  return {.run = "run", .wanted = wanted, .asked_milli = count * std::int64_t{1000}};
}

std::vector<Grant> placed(const Topology& topology, std::vector<Grant> grants,
                          const CpuSet& reserved = {}) {
  return place({.grants = std::move(grants)}, {topology, {}, reserved}, 1s).grants;
}

TEST(Topology, IsReadAsHwlocDescribesIt) {
  const auto all = machines();
  EXPECT_EQ(all[2].coresOf({0}), cpus("0,16"));
  EXPECT_EQ(all[4].nodes.size(), 2U);  // the others have memory alone
  EXPECT_EQ(all[6].cpus.size(), 1024);
  for (const Topology& each : all)
    EXPECT_EQ(Topology::parse(each.toString()).value().toString(), each.toString());
}

TEST(Allocator, PrefersInTheDocumentedOrder) {
  const auto pick = [](const char* free, int count) {
    return pickCpus(twoSockets(), cpus(free), count);
  };
  EXPECT_EQ(pick("0-2,4,8-9", 4), cpus("0-2,4"));          // one node
  EXPECT_EQ(pick("0-1,4-5,8-15", 4), cpus("8,10,12,14"));  // a core for each CPU
  EXPECT_EQ(pick("0-1,4-7", 2), cpus("4,6"));              // one cache
  EXPECT_EQ(pick("0-3,8-15", 1), cpus("8"));               // the emptier socket
  EXPECT_EQ(pick("0-1,3,8", 2), cpus("0,3"));              // a neighbour's core before its own
  EXPECT_EQ(pick("0-2", 4), std::nullopt);
}

TEST(Allocator, KeepsTheRoomOfAnEightCpuJobInALargeNodeThatIsNearlyFull) {
  const Topology topology = syntheticTopology("pack:4 [numa] l3:2 core:4 pu:2");
  EXPECT_EQ(pickCpus(topology, cpus("0-7,16-17,24-25"), 4), cpus("16-17,24-25"));
  EXPECT_EQ(pickCpus(topology, cpus("0-11,16-17,24-25"), 4), cpus("0,2,4,6"));
}

TEST(Placement, SpreadsJobsOverSocketsThenNodesThenCaches) {
  const Topology topology = syntheticTopology("pack:2 group:2 [numa] l3:2 core:4 pu:2");
  std::vector<int> firsts;
  for (const Grant& grant : placed(topology, std::vector(8, asking(1))))
    firsts.push_back(grant.own.toVector().at(0));
  EXPECT_THAT(firsts, testing::ElementsAre(0, 32, 16, 48, 8, 40, 24, 56));
}

TEST(Placement, GivesEachSlotACoreWhereASiteOffersOneForEach) {
  for (const Topology& topology : machines()) {
    const int cores = spreadOf(topology, topology.cpus).whole_cores;
    CpuSet owned;
    for (const Grant& grant :
         placed(topology, std::vector(static_cast<std::size_t>(cores), asking(1))))
      owned |= grant.own;
    EXPECT_EQ(topology.coresOf(owned), topology.cpus);
  }
}

TEST(Placement, FillsTheCoresOfAJobThatKeepsThemToItself) {
  Grant grant = asking(4);
  grant.whole_cores = true;
  EXPECT_EQ(placed(twoSockets(), {grant})[0].cpus, cpus("0-3"));
  EXPECT_EQ(placed(hybrid(), {grant}, {0})[0].cpus, cpus("2-5"));
}

TEST(Placement, AcceptsReservedCpusBesideOfflineOnes) {
  const Topology topology = machines()[5];
  EXPECT_EQ(errorOf([&] { requireUsableCpus({}, {topology, {}, cpus("0-19")}); }), "");
  EXPECT_ERROR(requireUsableCpus({}, {topology, {}, topology.cpus}), "reserved_cpus");
  EXPECT_ERROR(requireUsableCpus({.given = cpus("8-9")}, {topology}), "8-9");
}

TEST(Placement, NeverGrantsIsolatedCpus) {
  const Topology topology = twoSockets();
  EXPECT_EQ(place({.grants = {asking(16)}}, {topology, cpus("4-15")}, 1s).grants[0].cpus,
            cpus("0-3"));
}

TEST(Placement, SharedJobsThatDoNotFitGetEveryCpuAndAreCounted) {
  const Topology topology = twoSockets();
  auto grants = placed(topology, {asking(14), asking(2, Placement::shared)});
  EXPECT_EQ(grants[1].cpus, topology.cpus - grants[0].own);
  EXPECT_EQ(grants[0].sharedUntil(5s), 0s);
  grants.push_back(asking(1, Placement::shared));
  grants = placed(topology, grants);
  EXPECT_EQ(grants[1].cpus, topology.cpus);
  EXPECT_EQ(grants[0].sharedUntil(5s), 4s);
}

TEST(Placement, ObservedJobsTakeNothingFromEnforcedOnes) {
  Grant observed = asking(16);
  observed.observed = true;
  EXPECT_EQ(placed(twoSockets(), {observed, asking(16)})[1].own.size(), 16);
}

void expectSound(const NodeState& state, const Site& site) {
  CpuSet owned;
  for (const Grant& grant : state.grants) {
    ASSERT_FALSE(grant.cpus.empty());
    ASSERT_TRUE(grant.own.within(grant.cpus) && grant.cpus.within(site.grantable()));
    ASSERT_TRUE(grant.given.empty() || grant.cpus.within(grant.given));
    ASSERT_TRUE(grant.own.empty() || grant.own.size() * std::int64_t{1000} == grant.granted_milli);
    const CpuSet taken = grant.whole_cores ? site.topology.coresOf(grant.own) : grant.own;
    ASSERT_FALSE(taken.intersects(owned));
    owned |= taken;
  }
  ASSERT_TRUE(place(state, site, 1s).grants == state.grants);
  ASSERT_TRUE(parseNodeState(formatNodeState(state)).value().grants == state.grants);
}

TEST(Placement, HoldsItsPromisesUnderRandomTraffic) {
  for (const Topology& topology : machines()) {
    std::mt19937 dice(static_cast<unsigned>(topology.cpus.size()));
    const auto below = [&](std::size_t limit) { return dice() % limit; };
    const Site site{topology, {2}, {0}};
    const std::vector<int> all = site.grantable().toVector();
    NodeState state{.machine = "m"};
    for (int step = 0; step < 250; ++step) {
      SCOPED_TRACE(fmt::format("{} at step {}", topology.cpus, step));
      const CpuSet free = freeCpus(place(state, site, 1s), site);
      const int count = 1 + static_cast<int>(below(below(4) == 0 ? all.size() / 3 : 4));
      const bool leaves = below(24) < state.grants.size();
      const bool plain = below(2) == 0;
      if (leaves) {
        state.grants.erase(state.grants.begin() +
                           static_cast<std::ptrdiff_t>(below(state.grants.size())));
      } else {
        Grant& grant = state.grants.emplace_back(
            asking(count, plain ? Placement::pinned : Placement(below(4))));
        grant.whole_cores = !plain && below(4) == 0;
        if (!plain && below(4) == 0)
          grant.given = {all[below(all.size())], all[below(all.size())], 0};
        if (!plain && below(8) == 0) grant.asked_milli = 500 * static_cast<std::int64_t>(below(4));
      }
      const NodeState before = state;
      state = place(state, site, 1s);
      ASSERT_NO_FATAL_FAILURE(expectSound(state, site));
      for (std::size_t index = 0; index < state.grants.size(); ++index) {
        ASSERT_TRUE(before.grants[index].own.within(state.grants[index].own));
      }
      const auto holds = [&](const NumaNode& node) { return (node.cpus & free).size() >= count; };
      if (!leaves && plain && std::any_of(topology.nodes.begin(), topology.nodes.end(), holds)) {
        ASSERT_EQ(spreadOf(topology, state.grants.back().own).nodes, 1);
      }
    }
  }
}

TEST(NodeState, AnyChangedByteIsNoticed) {
  const std::string text = formatNodeState({"m", {0}, {1}, placed(twoSockets(), {asking(3)})});
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::string damaged = text;
    damaged[at] ^= 1;
    EXPECT_FALSE(parseNodeState(damaged) || parseNodeState(text.substr(0, at))) << at;
  }
}

TEST(NodeMap, Fits512CpusInto80Columns) {
  for (const char* shape :
       {"pack:2 [numa] l3:16 core:8 pu:2(indexes=2*256:1*2)", "l3:1 core:512 pu:1"}) {
    const Topology topology = syntheticTopology(shape);
    const Site site{topology, {}, {0}};
    const NodeState state = place({.grants = std::vector(60, asking(7))}, site, 1s);
    const std::string plain = drawNode(state, site, {80, false});
    for (const auto line : split(plain, '\n')) EXPECT_LE(line.size(), 80U);
    EXPECT_LE(split(plain, '\n').size(), 40U);
    EXPECT_EQ(std::count(plain.begin(), plain.end(), 'B'), 3 * 7);
    std::string coloured = drawNode(state, site, {80, true});
    EXPECT_NE(coloured, plain);
    for (std::size_t at = 0; (at = coloured.find('\x1b')) != std::string::npos;) {
      coloured.erase(at, coloured.find('m', at) + 1 - at);
    }
    EXPECT_EQ(coloured, plain);
  }
}

TEST(PoolSize, ManyPoolsThatBeginAtOnceSpreadOverTheNode) {
  CpuSet used;
  for (std::uint64_t seed = 0; seed < 16; ++seed)
    used |= chooseCpus(cpus("0-63"), 4, {}, {}, {}, seed);
  EXPECT_GT(used.size(), 32);
  const std::map<int, double> busy{{0, 1}, {1, 1}, {2, 0.3}, {3, 0.8}, {4, 0.1}, {5, 0.6}};
  EXPECT_EQ(chooseCpus(cpus("0-5"), 3, cpus("0-2"), cpus("0"), busy, 1), cpus("0,2,4"));
}

TEST(Placement, AJobGetsCpusBesideItsMemoryWhileThereAreAny) {
  Grant near = asking(6);
  near.memory_nodes = {1};
  const std::vector<Grant> grants = placed(twoSockets(), {near, near});
  EXPECT_TRUE(grants[0].own.within(cpus("8-15")));
  EXPECT_EQ((grants[1].own & cpus("0-7")).size(), 6);
  EXPECT_EQ(parseNodeState(formatNodeState({"m", {}, {}, grants})).value().grants, grants);
}

}  // namespace
}  // namespace runslot
