#include <csignal>

#include "core/condor/ads.h"
#include "core/condor/handover.h"
#include "core/condor/identity.h"
#include "core/condor/sandbox.h"
#include "core/condor/startd_config.h"
#include "core/kernel/envelope.h"
#include "core/kinds/plain/plain_policy.h"
#include "core/kinds/plain/trust.h"
#include "core/policy/config_files.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

TEST(Starter, IsPreparedForEveryPolicyThatItsJobCouldGet) {
  struct Case {
    const char* config;
    bool takes_part;
    bool enforces;
    PerfFilter filter;
  };
  using enum PerfFilter;
  for (const Case& each : std::initializer_list<Case>{
           {"{}", true, true, deny},
           {R"({"mode": "off"})", false, false, none},
           {R"({"mode": "observe"})", true, false, none},
           {R"({"perf": {"allow": ["self"]}})", true, true, ask},
           {R"({"perf": {"default": "self"}})", true, true, ask},
           {R"({"rules": [{"match": {"uid": 7}, "mode": "observe"}]})", true, true, ask},
           {R"({"rules": [{"match": {"uid": 7}, "cap": true}]})", true, true, deny},
           {R"({"rules": [{"match": {"kind": "plain"}, "mode": "off"}]})", false, false, none},
           {R"({"rules": [{"match": {"kind": "container"}, "mode": "off"}]})", true, true, deny},
           {R"({"rules": [{"match": {"scheduler": "none"}, "mode": "off"}]})", true, true, deny},
           {R"({"mode": "off", "rules": [{"match": {"gid": 7}, "mode": "enforce"}]})", true, true,
            ask}}) {
    const StarterPlan plan = planStarter(parseConfig({{"config.json", each.config}}));
    EXPECT_EQ(std::tie(plan.takes_part, plan.enforces, plan.filter),
              std::tie(each.takes_part, each.enforces, each.filter))
        << each.config;
  }
}

TEST(Starter, PutsItsJobBesideItsUnitOrUnderTheSitesBase) {
  const auto place = [](const std::string& own, bool beside_unit) {
    const Cgroup root{true, {{kUnified, "/cg"}}};
    const PlainPlace found = placePlainJob({root, root.child(own)}, "htcondor", beside_unit, "1");
    return fmt::format("{} {}", found.envelope.cgroup.folder(kUnified), found.base_cgroup);
  };
  EXPECT_EQ(place("system.slice/condor.service/daemons", true),
            "/cg/system.slice/runslot-1 ../runslot-1");
  EXPECT_EQ(place("a.slice/a-b.slice/condor.service", true),
            "/cg/a.slice/a-b.slice/runslot-1 runslot-1");
  EXPECT_EQ(place("user.slice/session-1.scope", true),
            "/cg/system.slice/runslot-1 ../system.slice/runslot-1");
  EXPECT_EQ(place("system.slice/condor.service/daemons", false),
            "/cg/system.slice/condor.service/htcondor/runslot-1 htcondor/runslot-1");
}

TEST(Trust, TakesOnlyAProcessInTheEnvelopeForTheJob) {
  using enum WrapperRole;
  // The facts are: in the envelope, named as the wrapper, may still be moved, a job is running.
  for (const auto& [facts, caller] : std::initializer_list<std::pair<CallerFacts, WrapperRole>>{
           {{false, false, true}, script},
           {{true, false}, script},
           {{false, true, true}, unknown},
           {{false, true, false}, misplaced},
           {{true, true}, job},
           {{true, true, false, true}, ssh_session}}) {
    EXPECT_EQ(judgeCaller(facts), caller);
  }
}

TEST(Trust, TakesTheSlotFromTheStartdsArguments) {
  EXPECT_EQ(slotInArguments({"-f", "-local-name", "slot_type_1", "-a", "gpu1_2", "host"}),
            "gpu1_2");
  EXPECT_EQ(slotInArguments({"-f", "-a", "14", "-slot-name", "slot3", "host"}), "slot3");
  EXPECT_EQ(slotInArguments({"-f", "-a", "../x"}), std::nullopt);
  EXPECT_EQ(slotInArguments({"-f", "-a"}), std::nullopt);
}

TEST(Trust, TakesASlotsCpusFromItsWeightUnlessNoWeightCouldSayThem) {
  EXPECT_EQ(cpusOfSlot(800, std::nullopt), 8);
  EXPECT_EQ(cpusOfSlot(100, 150), 150);
  EXPECT_EQ(cpusOfSlot(std::nullopt, 2), 2);
  EXPECT_FALSE(isBeyondWeights(100) || isBeyondWeights(std::nullopt));
}

TEST(Trust, TakesAnAffinityFromTheStartdOrTheSite) {
  std::map<std::string, std::string> site;
  const auto assigned = [&](const Strings& environment, const char* slot) {
    return assignedCpus(environment, slot, [&](const std::string& name) { return site[name]; });
  };
  EXPECT_EQ(assigned({}, "slot3"), std::nullopt);
  EXPECT_EQ(assigned({"_CONDOR_STARTD_ASSIGNED_AFFINITY=1 , 0, 1"}, "slot3"), cpus("0-1"));
  site["ENFORCE_CPU_AFFINITY"] = "True";
  EXPECT_EQ(assigned({}, "gpu3_1"), cpus("2"));
  site["SLOT3_CPU_AFFINITY"] = "4, 6 7";
  EXPECT_EQ(assigned({}, "slot3"), cpus("4,6-7"));
}

TEST(Trust, CountsFiguresAsDeliveredOnlyIfTheShadowCouldTakeThem) {
  EXPECT_TRUE(wasDelivered({.written = true, .starters_status = 0}));
  EXPECT_FALSE(wasDelivered({.written = false, .starters_status = 0}));
  EXPECT_FALSE(wasDelivered({.written = true, .oom_killed = true, .starters_status = 0}));
  EXPECT_FALSE(wasDelivered({.written = true, .starters_status = SIGKILL}));
}

TEST(Trust, LetsNoAccountingGroupPassForAnotherAttribute) {
  const SlotAd ad =
      parseSlotAd("2\n256\nundefined\n7.0\nalice@x\ns#7.0#1\ncaf\xe9.alice@x\n64\n9.9\n", "slot1");
  EXPECT_EQ(std::tie(ad.cpus, ad.job.id, ad.job.owner, ad.job.group, ad.job.memory_bytes),
            std::make_tuple(2, "7.0", "alice", "caf\xe9", 256U << 20));
  EXPECT_EQ(parseSlotAd("2\n256\nundefined\n7.0\nalice@x\ns\n" + std::string(1 << 20, '.'), "s")
                .job.group.value()
                .size(),
            255);
  EXPECT_EQ(parseSlotAd("2\n256\nundefined\nundefined\n", "slot1").cpus, std::nullopt);
  EXPECT_FALSE(ad.job.in_backfill_slot);
  EXPECT_TRUE(parseSlotAd("2\n256\ntrue\n7.0\n", "slot2").job.in_backfill_slot);
}

TEST(Trust, TakesNoCgroupOfAJobsOwnForAnotherJobsEnvelope) {
  const std::string own(24, 'a');
  EXPECT_EQ(ownerOfCgroup(fmt::format("0::/runslot-{}/leaf/runslot-{:b<24}", own, "")).run, own);
}

TEST(StartdConfig, RemembersItsChoices) {
  const StartdSetup setup{.runslot = "/opt/bin/runslot",
                          .config = "/etc/a.json",
                          .own_runtime = true,
                          .all_jobs = true,
                          .starter = "/site/starter",
                          .procd = "/site/procd",
                          .base_cgroup = "batch/jobs"};
  const std::string text = startdConfig(setup);
  EXPECT_EQ(startdConfig(setupIn(text).value()), text);
  EXPECT_FALSE(setupIn(startdConfig({.runslot = "/bin/runslot"})).value().all_jobs);
}

TEST(JobAd, NamesTheSignalsThatEndTheJob) {
  const auto bits = [](std::initializer_list<int> signals) {
    std::uint64_t set = 0;
    for (const int signal : signals) set |= std::uint64_t{1} << (signal - 1);
    return set;
  };
  EXPECT_EQ(killSignalsIn("KillSig = \"nonsense\"\n"), bits({SIGTERM, SIGKILL}));
  EXPECT_EQ(killSignalsIn("KillSig = \"SIGUSR1\"\nremovekillsig = 2\nOther = 3\n"),
            bits({SIGTERM, SIGKILL, SIGUSR1, SIGINT}));
}

TEST(UpdateAd, HasNoEnergyForAJobThatStartsAgain) {
  Record record{.energy = {1234, MeterKind::rapl}};
  record.gpus = {{"GPU 0", 25, 40, 1024, 9876}};
  for (const auto& [scratch, file] :
       {std::pair{"dir_7", "dir_7/.update.ad"}, {"dir_7/scratch", "dir_7/htcondor/.update.ad"}}) {
    const TempTree execute({{file, "GPUsUsage = 0.5\n"}, {"dir_7/scratch/state", ""}});
    const Sandbox sandbox{execute.root() / scratch, ::getuid(), ::getgid()};
    sandbox.writeLastUsage(usageLines(record, 1s, "1"));
    EXPECT_THAT(readFile(execute.root() / file), HasSubstr("RunslotJoulesUsage = 1234"));
    sandbox.reopenUpdateAd();
    EXPECT_EQ(readFile(execute.root() / file), "GPUsUsage = 0.5\n");
  }
}

TEST(UpdateAd, GetsTheFirstFiguresBesideWhatTheStartdWrote) {
  const TempTree execute({{"dir_7/.update.ad", "Memory = 9\n"}, {"dir_7/state", ""}});
  const Sandbox sandbox{execute.root() / "dir_7", ::getuid(), ::getgid()};
  for (const Nanos time : {1s, 31s}) sandbox.addFirstUsage(usageLines({}, time, ""));
  EXPECT_EQ(sandbox.readUpdateAd(), "Memory = 9\n" + usageLines({}, 1s, ""));
}

TEST(UpdateAd, HasEnergyAtOneExitOfARun) {
  const auto exitsWithEnergy = [](const char* job_ad, std::initializer_list<int> codes) {
    EnergyOnce once;
    std::string told;
    for (const int code : codes) {
      Record record{.exit_code = code, .energy = {1234, MeterKind::rapl}};
      record.gpus = {{"GPU 0", 25, 40, 1024, 9876}};
      const std::string lines = usageLines(once.shown(record, job_ad), 1s, "1");
      for (const char* joules : {"1234", "9876"})
        told += lines.find(joules) != std::string::npos ? '+' : '-';
    }
    return told;
  };
  EXPECT_EQ(exitsWithEnergy("", {0}), "++");
  EXPECT_EQ(exitsWithEnergy("SuccessCheckpointExitCode = 85", {85, 85, 0}), "----++");
  EXPECT_EQ(
      exitsWithEnergy("SuccessCheckpointExitBySignal = true\nSuccessCheckpointExitSignal = 10",
                      {138, 10}),
      "--++");
  EXPECT_EQ(exitsWithEnergy("Forged = true", {85, 85, 0}), "++----");
}

TEST(UpdateAd, KeepsOnlyOtherMonitorsNumbers) {
  EXPECT_EQ(otherUsageIn("GPUsUsage = 0.5\nrunslotCpuSecondsUsage = 1\nCpusUsage = 0\nMemory = 9\n"
                         "EvilUsage = RunslotCpuSecondsUsage\nOddUsage = nan\n[ = 1\n"),
            "GPUsUsage = 0.5\n");
}

TEST(Handover, OnlyAJobThatIsKilledForMemoryEarlyWaitsForTheStartersFirstUpdate) {
  const auto waitFor = [](std::uint64_t kills, Nanos age, Nanos patience) {
    const Record record{.started = rfc3339(now().since_epoch - age),
                        .memory = {.oom_kills = kills}};
    return untilFirstUpdate(record, {.patience = patience});
  };
  EXPECT_EQ(waitFor(1, -1h, 30s), 9s);
  EXPECT_EQ(waitFor(1, -1h, 5s), 5s);
  EXPECT_EQ(waitFor(1, 10s, 30s), 0s);
  EXPECT_EQ(waitFor(0, -1h, 30s), 0s);
}

}  // namespace
}  // namespace runslot
