#include "core/policy/lending.h"

#include <random>

#include "core/kernel/envelope_driver.h"
#include "core/kernel/hwloc.h"
#include "core/policy/request.h"
#include "core/store/node_file.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

// A node whose jobs run as many threads as they are told, and get what the kernel would give them.
class ModelNode {
 public:
  explicit ModelNode(const char* shape) : topology_(syntheticTopology(shape)) {}

  Grant& add(const std::string& name, int count, double threads,
             Placement wanted = Placement::elastic) {
    demand[name] = threads;
    return state.grants.emplace_back(
        Grant{.run = name, .wanted = wanted, .asked_milli = count * std::int64_t{1000}});
  }

  Grant operator[](std::string_view name) {
    replan();
    return *std::find_if(state.grants.begin(), state.grants.end(),
                         [&](const Grant& grant) { return grant.run == name; });
  }

  void replan() { state = place(state, site(), 1s); }
  [[nodiscard]] Site site() const { return {topology_}; }

  // Gives the number of changes.
  std::size_t run(int rounds) {
    std::size_t changes = 0;
    for (replan(); rounds-- > 0; replan()) {
      const auto loans = lending_.decide(state, site(), measure());
      changes += loans.size();
      for (Grant& grant : state.grants) {
        if (loans.contains(grant.run)) grant.borrow(loans.at(grant.run));
      }
    }
    return changes;
  }

  NodeState state{.machine = "m"};
  std::map<std::string, double> demand;
  std::string unsupervised;
  double strangers = 0;  // what they take on a borrower's own CPUs

 private:
  Round measure() {
    Round round{
        .length = 500ms,
        .runnable_threads = [&](const std::string& run) { return static_cast<int>(demand[run]); },
        .is_supervised = [&](const std::string& run) { return run != unsupervised; }};
    for (const Grant& grant : state.grants) {
      const double owned = grant.own.size();
      const double gain = grant.borrowed.empty() ? 0 : 0.5 * grant.borrowed.size() - strangers;
      round.cores[grant.run] = std::min(demand[grant.run], owned + gain);
      for (const int cpu : grant.own.toVector())
        round.busy[cpu] = std::min(demand[grant.run] / owned, 1.0);
    }
    return round;
  }

  Topology topology_;
  Lending lending_;
};

ModelNode withHungryAndIdle() {
  ModelNode node("core:2 pu:1");
  node.add("hungry", 1, 2);
  node.add("idle", 1, 0.3);
  return node;
}

TEST(Lending, GivesAHungryJobAnIdleNeighboursCpuAtAHundredthOfItsWeight) {
  ModelNode node = withHungryAndIdle();
  EXPECT_EQ(node.run(1), 0);  // a thread that wakes for a moment is no hunger
  EXPECT_EQ(node.run(20), 1);
  EXPECT_EQ(std::tuple(node["hungry"].cpus, node["idle"].cpus), std::tuple(cpus("0-1"), cpus("1")));
  const runslot::Run job{.weight = 800, .envelope = {.cgroup = {.v2 = true}}};
  EXPECT_EQ(limitsOf(job, node["hungry"]).weight, 8);
  EXPECT_EQ(limitsOf(job, node["idle"]).weight, 800);
}

TEST(Lending, EndsWhenEitherNoLongerGains) {
  const auto loan_after = [](const std::function<void(ModelNode&)>& change, int rounds) {
    ModelNode node = withHungryAndIdle();
    node.run(5);
    node.state.grants[0].limits_pending = false;
    change(node);
    node.run(rounds);
    EXPECT_EQ(node["hungry"].limits_pending, node["hungry"].borrowed.empty());
    return node["hungry"].borrowed.size();
  };
  EXPECT_EQ(loan_after([](ModelNode&) {}, 50), 1);
  EXPECT_EQ(loan_after([](ModelNode& node) { node.demand["hungry"] = 1; }, 21), 0);
  EXPECT_EQ(loan_after([](ModelNode& node) { node.demand["idle"] = 1; }, 5), 0);
  EXPECT_EQ(loan_after([](ModelNode& node) { node.unsupervised = "hungry"; }, 1), 0);
  EXPECT_EQ(loan_after([](ModelNode& node) { node.state.grants.pop_back(); }, 0), 0);
  // It then stays away for a while, though it is as hungry as before.
  for (const int rounds : {1, 50})
    EXPECT_EQ(loan_after([](ModelNode& node) { node.strangers = 0.7; }, rounds), 0);
}

TEST(Lending, TakesNothingFromThoseThatDoNotLend) {
  const auto borrows = [](const std::function<void(std::vector<Grant>&)>& change) {
    ModelNode node = withHungryAndIdle();
    change(node.state.grants);
    return node.run(10) > 0;
  };
  EXPECT_TRUE(borrows([](auto&) {}));
  EXPECT_FALSE(borrows([](auto& grants) { grants[1].wanted = Placement::pinned; }));
  EXPECT_FALSE(borrows([](auto& grants) { grants[1].whole_cores = true; }));
  EXPECT_FALSE(borrows([](auto& grants) { grants[1].family = 7; }));
  EXPECT_FALSE(borrows([](auto& grants) { grants[0].cap = true; }));
  EXPECT_FALSE(borrows([](auto& grants) { grants[0].given = {0}; }));
  EXPECT_FALSE(borrows([](auto& grants) { grants.pop_back(); }));  // an unowned CPU serves it
}

TEST(Lending, TakesTheNearestAndOnlyAsMuchAsItWants) {
  ModelNode node("pack:2 [numa] l3:2 core:2 pu:1");
  for (int cpu = 0; cpu < 8; ++cpu) node.add(fmt::to_string(cpu), 1, 0).own = {cpu};
  node.demand["6"] = 2;
  node.run(10);
  EXPECT_EQ(node["6"].borrowed, cpus("7"));
  node.demand["6"] = 4;
  node.run(10);
  EXPECT_EQ(node["6"].borrowed, cpus("4-5,7"));
}

TEST(Lending, SharesByOwnedCpusAndNotByThreads) {
  ModelNode node("core:12 pu:1");
  node.add("greedy", 1, 1000);
  node.add("large", 3, 20);
  node.add("idle", 8, 0);
  node.run(10);
  EXPECT_EQ(std::pair(node["greedy"].borrowed.size(), node["large"].borrowed.size()),
            std::pair(2, 6));
}

TEST(Lending, LeavesAJobThatSwingsAsItIs) {
  for (const int rounds : {2, 3, 8}) {
    ModelNode node = withHungryAndIdle();
    std::size_t changes = 0;
    for (int swing = 0; swing < 40; ++swing) {
      node.demand["hungry"] = swing % 2 == 0 ? 2 : 0;
      changes += node.run(rounds);
    }
    EXPECT_EQ(changes, 1);
  }
}

TEST(Lending, GivesWayToPlainWeightsOnAnOvercommittedNode) {
  ModelNode node = withHungryAndIdle();
  node.run(5);
  node.add("third", 1, 1);
  EXPECT_EQ(node.run(10), 0);
  for (const Grant& grant : node.state.grants)
    EXPECT_EQ(std::tuple(grant.cpus, grant.borrowed, grant.capped()),
              std::tuple(cpus("0-1"), CpuSet{}, false));
}

TEST(Lending, NeverPutsTwoLowWeightsOnACpuThatOneOfThemOwns) {
  ModelNode node("pack:2 [numa] l3:2 core:4 pu:2");
  std::mt19937 dice(1);
  std::size_t changes = 0;
  for (int step = 0; step < 300; ++step) {
    std::vector<Grant>& grants = node.state.grants;
    if (!grants.empty() && dice() % 8 == 0)
      grants.erase(grants.begin() + std::ptrdiff_t(dice() % grants.size()));
    node.replan();
    if (const int count = 1 + int(dice() % 3); count <= node.state.unowned.size())
      node.add(fmt::to_string(step), count, 0,
               dice() % 4 == 0 ? Placement::pinned : Placement::elastic);
    node.demand[grants[dice() % grants.size()].run] = double(dice() % 6);
    changes += node.run(1);
    CpuSet lent;
    CpuSet not_for_lending;
    for (const Grant& grant : grants) {
      lent |= grant.borrowed;
      if (!grant.borrowed.empty() || grant.wanted == Placement::pinned)
        not_for_lending |= grant.own;
    }
    ASSERT_FALSE(lent.intersects(not_for_lending)) << step;
    ASSERT_TRUE(place(node.state, node.site(), 1s).grants == grants) << step;
    ASSERT_TRUE(parseNodeState(formatNodeState(node.state)).value().grants == grants) << step;
  }
  EXPECT_GT(changes, 20);
}

TEST(Backfill, OwnsNothingAndDisplacesNobodyInEitherOrder) {
  for (const bool first : {true, false}) {
    ModelNode node("core:2 pu:2");
    if (first) node.add("fill", 4, 4, Placement::backfill);
    node.replan();
    node.add("owner", 4, 4, Placement::pinned);
    if (!first) node.add("fill", 4, 4, Placement::backfill);
    EXPECT_EQ(std::tuple(node["owner"].own, node["fill"].own, node["fill"].cpus),
              std::tuple(cpus("0-3"), CpuSet{}, cpus("0-3")));
    EXPECT_EQ(node["owner"].sharedUntil(9s), 0s);
    // Or a job could gain CPUs by calling itself backfill.
    EXPECT_EQ(limitsOf({}, node["fill"]).quota.value().cpus(), 4);
  }
}

TEST(Backfill, KeepsAwayFromWhereItWouldNotGiveWay) {
  ModelNode node("core:3 pu:2");
  node.add("fill", 0, 1, Placement::backfill).takes_siblings = true;
  node.add("whole", 1, 1, Placement::pinned).whole_cores = true;
  EXPECT_EQ(node["fill"].cpus, cpus("2-5"));
  node.add("no sibling", 2, 1, Placement::pinned).family = 7;
  EXPECT_EQ(std::pair(node["fill"].cpus, node["fill"].capped()), std::pair(cpus("3,5"), false));
  node.add("another", 2, 1, Placement::pinned).family = 7;
  EXPECT_EQ(limitsOf({}, node["fill"]).quota.value().cpus(), 0.01);
}

TEST(Backfill, TakesTheFreeThreadOfAnOwnersCoreOnlyIfTheSiteSaysSo) {
  ModelNode node("core:2 pu:2");
  node.add("owner", 1, 1, Placement::pinned);
  node.add("fill", 4, 4, Placement::backfill);
  node.add("eager", 4, 4, Placement::backfill).takes_siblings = true;
  EXPECT_EQ(std::pair(node["fill"].cpus, node["eager"].cpus),
            std::pair(cpus("0,2-3"), cpus("0-3")));
}

TEST(Backfill, KeepsOffAGpuJobsCpusAndOffItsCacheWhereThereIsAnother) {
  for (const auto& [shape, open] :
       {std::pair{"l3:2 core:2 pu:1", "2-3"}, {"l3:1 core:4 pu:1", "1-3"}}) {
    ModelNode node(shape);
    node.add("training", 1, 1, Placement::pinned).gpus = {"a"};
    node.add("fill", 4, 4, Placement::backfill);
    EXPECT_EQ(node["fill"].cpus, cpus(open));
  }
}

TEST(Backfill, LeavesABorrowerItsCpusUnlessThatWouldCrowdTheOthers) {
  ModelNode node = withHungryAndIdle();
  node.add("fill", 1, 1, Placement::backfill);
  node.run(5);
  EXPECT_EQ(node["fill"].cpus, cpus("1"));
  for (const char* name : {"second", "third"}) node.add(name, 1, 1, Placement::backfill);
  EXPECT_EQ(node["fill"].cpus, cpus("0-1"));
}

TEST(Backfill, HasTheLeastWeightWhereTheKernelLacksCpuIdle) {
  const TempTree tree{{"cgroup.type", "domain"}, {"cpu.weight", ""}};
  const runslot::Run job{.weight = weightOf({8, 8}, {.placement = Placement::backfill}, 8),
                         .envelope = {.cgroup = {true, {{kUnified, tree.root()}}}}};
  const Limits limits = limitsOf(job, {.wanted = Placement::backfill});
  std::vector<Adjustment> change{{job.envelope, {.weight = limits.weight, .idle = limits.idle}}};
  adjustEnvelopes(change, 1s);
  EXPECT_EQ(change[0].failure, std::nullopt);
  EXPECT_EQ(readFile(tree.root() / "cpu.weight"), "1");
}

}  // namespace
}  // namespace runslot
