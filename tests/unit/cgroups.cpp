// The readers of cgroup files, on fake trees.
#include "core/kernel/host.h"
#include "core/kernel/totals.h"
#include "core/node/confinement.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

Envelope v2Envelope(const TempTree& tree, const char* slice = "") {
  return {.cgroup = {true, {{kUnified, tree.root()}}}, .leaf_name = "job", .slice = slice};
}

Envelope v1Envelope(const TempTree& tree) {
  Envelope envelope{.leaf_name = "job"};
  for (const char* name : {"cpu", "cpuacct", "memory", "blkio", kUnified})
    envelope.cgroup.folders[name] = tree.root() / name;
  return envelope;
}

TEST(Totals, AreReadFromCgroupV2) {
  const TempTree tree(
      {{"cpu.stat", "usage_usec 900\nuser_usec 600\nsystem_usec 300\nthrottled_usec 5\n"},
       {"job/cpu.stat", "usage_usec 900\nthrottled_usec 40\n"},
       {"cpu.pressure", "some avg10=0.00 total=70\nfull avg10=0.00 total=30\n"},
       {"memory.peak", "4096\n"},
       {"memory.events", "oom 9\noom_kill 2\noom_group_kill 7\n"},
       {"io.stat", "8:0 rbytes=1 wbytes=10 dbytes=5\n8:16 rbytes=2 wbytes=20\n"}});
  EXPECT_EQ(Json(readTotals(v2Envelope(tree))),
            Json(Totals{CpuTimes{900us, 600us, 300us}, 45us, 70us, 4096, 2, 3, 30, 30us}));
}

TEST(Totals, AreReadFromCgroupV1) {
  const TempTree tree({{"cpuacct/cpuacct.usage", "900\n"},
                       {"cpuacct/cpuacct.usage_user", "700\n"},
                       {"cpuacct/cpuacct.usage_sys", "290\n"},
                       {"cpu/job/cpu.stat", "nr_throttled 1\nthrottled_time 40\n"},
                       {"memory/memory.max_usage_in_bytes", "4096\n"},
                       {"memory/job/memory.oom_control", "under_oom 0\noom_kill 1\n"},
                       {"memory/job/.own/memory.oom_control", "oom_kill 2\n"},
                       {"blkio/job/blkio.throttle.io_service_bytes_recursive",
                        "8:0 Read 3\n8:0 Write 30\n8:0 Total 33\nTotal 33\n"}});
  EXPECT_EQ(Json(readTotals(v1Envelope(tree))),
            Json(Totals{CpuTimes{900ns, 700ns, 290ns}, 40ns, std::nullopt, 4096, 3, 3, 30}));
}

TEST(Totals, TellWhatIsMissingFromZero) {
  const TempTree zeros(
      {{"memory.peak", "0\n"}, {"io.stat", ""}, {"job/cpu.stat", "throttled_usec 0\n"}});
  EXPECT_EQ(
      Json(readTotals(v2Envelope(zeros))),
      Json(Totals{.throttled = 0s, .memory_peak_bytes = 0, .read_bytes = 0, .write_bytes = 0}));
  const TempTree leaf_gone({{"memory.current", "512\n"}, {"cpu.stat", "throttled_usec 0\n"}});
  EXPECT_EQ(Json(readTotals(v2Envelope(leaf_gone))), Json(Totals{}));
  const TempTree no_device({{"blkio/job/blkio.throttle.io_service_bytes_recursive", "Total 0\n"}});
  EXPECT_EQ(readTotals(v1Envelope(no_device)).read_bytes, std::nullopt);
}

TEST(Totals, FollowCrunBelowTheLeaf) {
  const TempTree tree({{"job/memory.stat", "anon 1\n"},
                       {"job/cpu.stat", "throttled_usec 1\n"},
                       {"job/container/cgroup.type", "domain\n"},
                       {"job/container/cpu.stat", "throttled_usec 20\n"},
                       {"job/container/memory.stat", "anon_thp 9\nanon 2\n"}});
  EXPECT_EQ(readHeldBytes(v2Envelope(tree, "a.slice").innermost()), 2U);
  EXPECT_EQ(readThrottled(v2Envelope(tree, "a.slice")), 21us);
  EXPECT_EQ(readHeldBytes(v2Envelope(tree).innermost()), 1U);  // the job has made that one itself
}

TEST(Cgroup, TakesItsBoundsFromTheNearestAncestorThatHasAny) {
  const TempTree tree({{"cpuset.effective_cpus", "0-7\n"},
                       {"a/cpuset.effective_cpus", "2-3\n"},
                       {"a/b/cpuset.effective_cpus", "\n"},
                       {"a/cpu.cfs_quota_us", "300000\n"},
                       {"a/cpu.cfs_period_us", "200000\n"},
                       {"a/b/cpu.cfs_quota_us", "-1\n"}});
  const Cgroup root{false, {{"cpu", tree.root()}, {"cpuset", tree.root()}}};
  EXPECT_EQ(root.child("a/b/unborn").allowedCpus(), cpus("2-3"));
  EXPECT_EQ(highestQuotaBelow(root.child("a/b")), 1.5);
  EXPECT_EQ(highestQuotaBelow(root), std::nullopt);
}

TEST(Cgroup, ListsTheProcessesOfItsWholeTree) {
  const TempTree tree({{"cgroup.procs", "7\n0\n"}, {"a/.b/cgroup.procs", "9\n"}});
  EXPECT_THAT((Cgroup{true, {{kUnified, tree.root()}}}.pids()), testing::ElementsAre(7, 9));
}

TEST(Cgroup, IsFoundInEachHierarchyAndUnderEachOfItsNames) {
  const TempTree tree(
      {{"proc/cgroup", "3:cpu,cpuacct:/a\n2:freezer:/b\n1:name=systemd:/c\n4:rdma:/\n0::/d\n"},
       {"cg/cpu/cgroup.procs", ""},
       {"cg/cpu/release_agent", ""},
       {"cg/freezer/cgroup.procs", ""},
       {"cg/freezer/release_agent", ""},
       {"cg/freezer/jobs/cgroup.procs", ""}});
  const CgroupView view = viewCgroups(tree.root() / "proc", tree.root() / "cg");
  EXPECT_EQ(view.own.folders.size(), 2U);
  EXPECT_EQ(view.own.nameIn(view.root), "/a");
  for (const char* name :
       {"jobs", "/jobs/", "/sys/fs/cgroup/jobs", "/sys/fs/cgroup/cpu,cpuacct/jobs"})
    EXPECT_EQ(findCgroup(view, name, "freezer").value().folder("freezer"),
              tree.root() / "cg/freezer/jobs")
        << name;
  for (const char* name : {"jbos", "/sys/fs/cgroup/freezer"})
    EXPECT_FALSE(findCgroup(view, name, "freezer")) << name;
}

TEST(Confinement, NeverLeavesACgroupWithoutACpu) {
  EXPECT_EQ(confinedCpus(cpus("0-7"), cpus("2-7")), cpus("0-1"));
  EXPECT_EQ(confinedCpus(cpus("4-5"), cpus("2-4")), cpus("5"));
  EXPECT_EQ(confinedCpus(cpus("4-5"), cpus("2-7")), std::nullopt);
  EXPECT_EQ(confinedCpus(cpus("0-1"), cpus("2-7")), std::nullopt);
}

TEST(Confinement, KnowsAUnitByItsPlace) {
  for (const char* path : {"user.slice", "user.slice/user-0.slice", "system.slice/a-b.service"})
    EXPECT_EQ(unitAt(path), Path(path).filename());
  for (const char* path :
       {"user-0.slice", "a.service", "system.slice/a.service/b.slice", "jobs", ""})
    EXPECT_EQ(unitAt(path), "");
}

TEST(BusyTimes, AreWhatIsNeitherIdleNorStolen) {
  const BusyTimes times = parseBusyTimes(
      "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 7 0 7 500 100 7 7 50 0 0\ncpu2 0 0 0 1000 0 0 0 0 0 0\nintr "
      "1\n",
      10s);
  EXPECT_EQ(times, (BusyTimes{{0, 3500ms}, {2, 0s}}));
}

}  // namespace
}  // namespace runslot
