"""The envelope is invisible: the same container under the bare runtime and under ours."""
import json
import os
from pathlib import Path

import pytest
from pytest import approx

from harness.machine import (CGROUPS, CPUS, IN_GUEST, IN_WORKER, V2, cgroups_of, cpu_list, cpu_set, favoured, quota_in,
                             read, run, throttled_seconds_in, until)

MIB = 1 << 20
QUOTA_FILE = "cpu.max" if V2 else "cpu.cfs_quota_us"
NODES = ["runc+systemd", "crun+systemd", "runc"] if V2 else ["runc+systemd"]
each_mode = pytest.mark.parametrize("mode", ["enforce", "observe"])
v1_host = pytest.mark.skipif(V2, reason="needs cgroup v1")


def on_every_node(test):
    return pytest.mark.host(pytest.mark.v1(pytest.mark.worker(*NODES)(test)))


def disk():
    major, minor = next(read(at / "dev") for at in sorted(Path("/sys/block").glob("[nsv]*"))).split(":")
    return {"major": int(major), "minor": int(minor)}


def every_field():
    """linux.resources in the runtime spec 1.2, in groups that a runtime can take together."""
    rate = [disk() | {"rate": 100 * MIB}]
    return [
        {"devices": [{"allow": False, "access": "rwm"}, {"allow": True, "type": "c", "major": 7, "access": "r"}],
         "memory": {"limit": 96 * MIB, "reservation": 48 * MIB, "swap": 128 * MIB, "checkBeforeUpdate": True},
         "cpu": {"shares": 512, "quota": 150000, "period": 200000, "burst": 50000, "mems": "0",
                 "cpus": cpu_list(CPUS[:2])},
         "blockIO": {f"throttle{what}Device": rate for what in ("ReadBps", "WriteBps", "ReadIOPS", "WriteIOPS")},
         "pids": {"limit": 40}},
        {"memory": {"swappiness": 5, "disableOOMKiller": True, "kernel": 64 * MIB, "kernelTCP": 8 * MIB,
                    "useHierarchy": True}},
        {"cpu": {"realtimeRuntime": 20000, "realtimePeriod": 500000}},
        {"cpu": {"idle": 1}},
        {"blockIO": {"weight": 500, "weightDevice": [disk() | {"weight": 300}]}},
        {"blockIO": {"leafWeight": 200}},
        {"hugepageLimits": [{"pageSize": "2MB", "limit": 4 * MIB}]},
        {"network": {"classID": 7, "priorities": [{"name": "lo", "priority": 3}]}},
        {"rdma": {"mlx5_1": {"hcaHandles": 3, "hcaObjects": 100}}},
        {"unified": {"memory.min": str(8 * MIB), "memory.low": "max", "memory.high": str(80 * MIB),
                     "memory.oom.group": "1", "io.weight": "default 400", "cpu.max": "50000 100000",
                     "cpu.max.burst": "20000"}},
    ]


# Files that act against a cgroup's siblings, or only as far as its parent has them.
RELATIVE = ("memory.min", "memory.low", "io.weight", "io.bfq.weight", "io.latency", "cpu.idle", "cpu.uclamp.min",
            "cpu.rt_", "blkio.weight", "blkio.bfq.weight", "blkio.leaf_weight")
# Writable files that hold no setting, and the cpuset, which the job has from the envelope.
NOT_SETTINGS = ("cgroup.", "tasks", "usage", "failcnt", "pressure", "peak", "cpuset.cpus")


def settings_in(folders):
    return {file.name: read(file) for folder in folders for file in folder.iterdir()
            if file.is_file() and (file.stat().st_mode & 0o200 or file.name == "devices.list")
            and not any(word in file.name for word in NOT_SETTINGS)}


def seen_and_felt(job):
    """The settings of the job's own cgroup, and those with which it meets its neighbours."""
    own = [at for at in cgroups_of(job.pid).values() if job.id in str(at)]
    outermost = [next(up for up in [at, *at.parents] if up.parent in job.node.parent.folders.values()) for at in own]
    felt = {name: text for name, text in settings_in(outermost).items() if name.startswith(RELATIVE)}
    return settings_in(own), felt, job.cpus()


def assert_alike(wrapped, bare):
    (seen, felt, cpus), (bare_seen, bare_felt, bare_cpus) = seen_and_felt(wrapped), seen_and_felt(bare)
    # The envelope's accounting can bring the leaf a controller more.
    assert {name: seen.get(name) for name in bare_seen} == bare_seen and cpus <= bare_cpus
    assert {name: felt.get(name) for name in bare_felt} == bare_felt and bare_seen


@pytest.fixture
def schedulers(node):
    """I/O weights need BFQ, and real-time tasks a budget in the parent."""
    if IN_WORKER:
        run("modprobe", "bfq")
    if IN_GUEST:
        Path("/sys/block/vda/queue/scheduler").write_text("bfq")
    node.parent.make()
    if (budget := node.parent.folder("cpu") / "cpu.rt_runtime_us").exists():
        budget.write_text("200000")


@pytest.mark.thorough
@on_every_node
def test_every_field_of_linux_resources_acts_as_it_does_bare(node, schedulers):
    ran = set()
    for resources in every_field():
        jobs = {}
        for mode in "bare", "enforce", "observe":
            node.configure(mode="off" if mode == "bare" else mode)
            job = node.bundle(bare=mode == "bare")
            job.spec["linux"]["resources"] = resources
            if job.save().created(job.launch()):
                jobs[mode] = job
            # What the runtime or the kernel refuses, it refuses under us too.
            assert (mode in jobs) == ("bare" in jobs), (resources, job.output())
            if mode != "bare" and jobs:
                assert_alike(job, jobs["bare"])
                job.delete()
            elif not jobs and IN_GUEST:
                break
        ran |= set(resources) if jobs else set()
        node.delete_all()
    needs_a_kernel = {"hugepageLimits", "unified" if V2 else "network"} if IN_GUEST else set()
    assert ran >= {"devices", "memory", "cpu", "blockIO", "pids", *needs_a_kernel} and node.summary()["fault"] is None


@on_every_node
def test_settings_last_through_a_move_an_update_and_a_reload(node, schedulers):
    first, *_ = every_field()
    jobs = [node.bundle(bare=bare) for bare in (False, True)]
    for job in jobs:
        job.spec["linux"]["resources"] = first | ({"blockIO": {"weight": 500}} if IN_GUEST else {})
        job.save().create()
    node.bundle(shares=100).create().delete()
    node.configure(reserved_cpus=cpu_list([CPUS[0], *CPUS[2:]]))
    assert node.summary() and jobs[0].cpus() == {CPUS[1]}
    assert_alike(*jobs)
    for job in jobs:
        job.call("update --resources -", input=json.dumps({"memory": {"reservation": 16 * MIB}}))
        job.call("update --resources -", input=json.dumps({"cpu": {"quota": 100000, "period": 200000}}))
    assert_alike(*jobs)
    if node.systemd:
        run("systemctl", "daemon-reload")
        assert [job.quota() for job in jobs] == [0.5, 0.5]
        assert len({seen_and_felt(job)[1].get("memory.low") for job in jobs}) == 1


@pytest.mark.worker("runc+systemd", "runc")
@each_mode
def test_a_reservation_protects_the_page_cache(node, mode):
    node.configure(mode=mode)

    def kept(bare):
        jobs = [node.bundle(f"write /share/{bare}{number} 32 cpus sleep 600", bare=bare) for number in range(2)]
        jobs[0].spec["linux"]["resources"]["memory"] = {"reservation": 48 * MIB}
        for job in jobs:
            until(job.save().create().start().found)
        limit = node.parent.folder("memory") / "memory.max"
        limit.write_text(str(45 * MIB))
        sizes = [int(read(cgroups_of(job.pid)[""] / "memory.current")) / MIB for job in jobs]
        limit.write_text("max")
        node.delete_all()
        for file in node.share.iterdir():
            file.unlink()
        return sizes
    bare = kept(True)
    assert bare[0] > 32 > 14 > bare[1] and kept(False) == approx(bare, abs=3)


@on_every_node
@pytest.mark.parametrize("keys, cpu", [({}, {"quota": 20000}), ({"mode": "observe"}, {"quota": 20000}),
                                       ({"cap": True, "placement": "shared"}, {"shares": 100})],
                         ids=["enforce", "observe", "cap"])
def test_throttling_is_counted_whole(node, keys, cpu):
    def throttled():
        return throttled_seconds_in(own) + throttled_seconds_in(envelope)
    node.configure(**keys)
    job = node.start("hold spin 600", **cpu)
    own, envelope = cgroups_of(job.pid)["" if V2 else "cpu"], job.envelope()
    # The envelope's quota is only a backstop. It is the wider one, so that the job sees its own throttling.
    assert (job.quota(), quota_in(envelope)) == ((1, 1.04) if "cap" in keys else (0.2, None))
    if "cap" in keys:  # a cap is a whole CPU at least, and a busy machine may never offer more than that
        (own / QUOTA_FILE).write_text("20000")
    with favoured(node.parent):
        job.release()
        until(lambda: throttled_seconds_in(own) > 0.1)
    if node.runtime == "runc":
        before = throttled_seconds_in(own)
        stats = json.loads(job.call("events --stats").stdout)["data"]["cpu"]
        assert before <= stats["throttling"]["throttledTime"] / 1e9 <= throttled_seconds_in(own)
    before = throttled()
    assert before - 1e-6 <= job.live()["cpu"]["throttled_seconds"] <= throttled() + 1e-6
    # systemd may remove the job's cgroup before the last reading, and the supervisor's one before it then counts.
    if node.systemd:
        live = node.state / "live" / job.run_key()
        until(lambda: json.loads(read(live) or "{}").get("cpu", {}).get("throttled_seconds", 0) >= before - 1e-6)
    job.call("kill", "KILL")
    assert job.finish()["cpu"]["throttled_seconds"] >= before - 1e-6


@v1_host
def test_an_idle_container_meets_its_neighbours_as_an_idle_one(node):
    node.configure(placement="shared")
    job = node.start(cpus=str(CPUS[0]))
    assert read(job.envelope() / "cpu.idle") == "0\n"
    (cgroups_of(job.pid)["cpu"] / "cpu.idle").write_text("1")  # as runc does from 1.2
    job.update(cpu={"idle": 1})
    assert read(job.envelope() / "cpu.idle") == "1\n"


@v1_host
@each_mode
def test_a_real_time_budget_reaches_the_job(node, schedulers, mode):
    node.configure(mode=mode)
    job = node.start(realtimeRuntime=20000)
    os.sched_setscheduler(job.pid, os.SCHED_FIFO, os.sched_param(1))
    for usec in 40000, 10000:
        job.update(cpu={"realtimeRuntime": usec})
        assert int(read(job.envelope() / "cpu.rt_runtime_us")) == usec
    greedy = node.bundle(realtimeRuntime=500000)
    assert not greedy.created(greedy.launch()) and node.summary()["fault"] is None


@v1_host
def test_a_jobs_own_cgroups_are_kept_and_hurt_no_neighbour(node):
    job = node.start()
    own = cgroups_of(job.pid)
    both = cpu_list(CPUS[:2])
    for name, cpus in {"first": CPUS[0], "second": CPUS[1], "all": both, "none": "\n"}.items():
        (own["cpuset"] / name).mkdir()
        (own["cpuset"] / name / "cpuset.cpus").write_text(str(cpus))
    (own["cpu"] / "wide").mkdir()
    (own["cpu"] / "wide/cpu.cfs_quota_us").write_text("200000")

    def sets():
        return [cpu_set(read(own["cpuset"] / name / "cpuset.cpus")) for name in ("first", "second", "all", "none")]
    job.update(memory={"limit": 64 * MIB, "swap": 64 * MIB})
    assert sets() == [{CPUS[0]}, {CPUS[1]}, set(CPUS[:2]), set()]
    owner = node.start(shares=100)
    assert sets() == [set(CPUS[:2]) - owner.cpus()] * 3 + [set()]
    owner.delete()
    assert sets() == [{CPUS[0]}, {CPUS[1]}, set(CPUS[:2]), set()]
    for _ in range(2):
        node.start(shares=100)
    job.update(cpu={"shares": 100})  # finds no room, and is capped
    assert job.quota() == quota_in(own["cpu"] / "wide") == 1


def test_a_job_that_lifts_its_own_quota_is_still_capped(node):
    node.configure(cap=True, placement="shared")
    job = node.start(shares=100)
    own = cgroups_of(job.pid)["" if V2 else "cpu"]
    (own / QUOTA_FILE).write_text("max" if V2 else "-1")
    assert (job.quota(), quota_in(job.envelope())) == (None, 1.04) and job.envelope() in own.parents


@pytest.mark.host
@pytest.mark.v1
@pytest.mark.worker("runc")
@each_mode
def test_a_parents_quota_fails_only_the_job_that_asks_for_more(node, mode):
    node.configure(mode=mode)
    node.parent.make()
    (node.parent.folder("cpu") / ("cpu.max" if V2 else "cpu.cfs_quota_us")).write_text("150000")
    owner, overflowing = node.start(shares=100), node.start(shares=200)
    assert overflowing.quota() == (None if mode == "observe" else 2 if V2 else 1.5)
    overflowing.update(memory={"limit": 64 * MIB, "swap": 64 * MIB})
    owner.delete()
    assert overflowing.quota() is None
    outcomes = [job.created(job.launch()) for job in [node.bundle(quota=180000, bare=bare) for bare in (True, False)]]
    assert outcomes == [V2, V2] and node.metrics()["node_healthy"] == 1


def test_a_bad_parent_is_the_nodes_fault_only_for_a_schedulers_job(node):
    node.parent.make()
    for env, healthy in ([], 1), (["_CONDOR_SLOT=slot1"], 0):
        job = node.bundle(env=env)
        job.spec["linux"]["cgroupsPath"] = f"{node.parent.path}/cgroup.procs/{job.id}"
        assert "choose another parent" in job.save().refusal() and node.metrics()["node_healthy"] == healthy


@on_every_node
def test_status_gives_the_jobs_own_cgroup(node):
    job = node.start()
    own = cgroups_of(job.pid)["" if V2 else "cpu"]
    named = Path(f"{CGROUPS}{'' if V2 else '/cpu'}{job.live()['cgroup']}")
    assert named == (own.parent if own.name == "container" else own)
