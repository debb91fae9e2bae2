#include "core/usage/energy.h"
#include "core/usage/gpu_activity.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

TEST(PowerMeter, CountsEachSocketAndItsMemoryOnce) {
  const TempTree tree{{"sys/class/powercap/intel-rapl:0/name", "package-0\n"},
                      {"sys/class/powercap/intel-rapl:0:0/name", "core\n"},
                      {"sys/class/powercap/intel-rapl:0:1/name", "dram\n"},
                      {"sys/class/powercap/intel-rapl:1/name", "psys\n"},
                      {"sys/class/powercap/intel-rapl-mmio:0/name", "package-0\n"}};
  Strings zones;
  const PowerMeter meter = findPowerMeter(tree.root()).value();
  for (const Path& folder : meter.folders) zones.push_back(folder.filename());
  EXPECT_THAT(zones, testing::ElementsAre("intel-rapl:0", "intel-rapl:0:1"));
  EXPECT_FALSE(findPowerMeter(TempTree().root()));
}

TEST(PowerMeter, TellsAWrapFromAReset) {
  const auto joules = [](double before, double after) {
    return joulesBetween({0s, {before}, {262143}}, {10s, {after}, {262143}});
  };
  EXPECT_EQ(joules(262000, 857), 1000);
  EXPECT_EQ(joules(100000, 857), std::nullopt);
}

class DrmClients : public testing::Test {
 protected:
  // The process has the same client under two descriptors.
  void write(const std::string& figures, const char* file = "/dev/dri/renderD128") {
    for (const char* fd : {"3", "4"}) {
      for (const char* folder : {"proc/7/fd", "proc/7/fdinfo"})
        makeFolder(tree_.root() / folder, 0700);
      removeFile(tree_.root() / "proc/7/fd" / fd);
      create_symlink(file, tree_.root() / "proc/7/fd" / fd);
      replaceFile(tree_.root() / "proc/7/fdinfo" / fd,
                  "pos:\t0\ndrm-client-id:\t5\ndrm-pdev:\t0000:03:00.0\n" + figures);
    }
  }
  GpuActivity read() {
    return gpu_.next({.until = 2s, .drm = readDrmClients("0000:03:00.0", {7}, tree_.root())});
  }

 private:
  TempTree tree_;
  GpuFollower gpu_;
};

TEST_F(DrmClients, GiveTheBusiestEngineAndTheDevicesOwnMemory) {
  write("drm-engine-gfx:\t1000000000 ns\n");
  std::ignore = read();
  write(
      "drm-engine-gfx:\t1200000000 ns\ndrm-engine-compute:\t1500000000 "
      "ns\ndrm-engine-capacity-video:\t2\n"
      "drm-memory-vram:\t2048 KiB\ndrm-resident-vram:\t2 MiB\ndrm-memory-gtt:\t64 MiB\n");
  const GpuActivity reading = read();
  EXPECT_EQ(reading.busy, 0.75);
  EXPECT_EQ(reading.memory_bytes, 2U << 20);
}

TEST_F(DrmClients, MayCountInCycles) {
  write("drm-cycles-ccs:\t100\ndrm-total-cycles-ccs:\t5000\n");
  std::ignore = read();
  write("drm-cycles-ccs:\t350\ndrm-total-cycles-ccs:\t6000\n");
  EXPECT_EQ(read().busy, 0.25);
}

TEST_F(DrmClients, AreNotIdleWhereTheDriverCannotTell) {
  write("");
  EXPECT_FALSE(read().busy);
  write("drm-engine-gfx:\t0 ns\n", "/dev/kfd");
  EXPECT_FALSE(read().busy);
}

}  // namespace
}  // namespace runslot
