"""Advice that is followed, causes that are injected, clusters, and where the node's time goes."""
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from pytest import approx

from harness.machine import BIN, CPUS, HELPERS, IN_GUEST, V2, read, run, until, uptime
from harness.zoo import CASES, MIB, ZOO, Animal, follow, inject, outcome, start, stock


@pytest.fixture(scope="module")
def folder(needs):
    """On a disk, since a file in RAM is no page cache."""
    needs("xz", "sqlite3", "g++") if not IN_GUEST else needs()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        stock(Path(name))
        yield Path(name)


# Only this machine has the real programs and a disk. The emulated node has a disk, and cgroup v2.
ON_V2 = "spike", "mapped", "mapped-warm", "rereader", "writer", "writer-spike"
EVERYDAY = "steady", "last-spike", "tmpfs", "rereader-warm", "in-step", "short-lived", "sort", "sqlite", "python-pool"


def marks_of(name):
    if name == "streamer":  # on cgroup v1, the huge pages of the whole node would raise its advice
        return [pytest.mark.alone]
    on_v2 = [pytest.mark.worker, pytest.mark.host] + [pytest.mark.thorough] * (name != "mapped")
    return [pytest.mark.heavy] + (on_v2 if name in ON_V2 else [pytest.mark.thorough] * (name not in EVERYDAY))


def huge_pages_mib():
    """All that the node's processes have ever been given. cgroup v1 cannot tell which were the job's."""
    return 0 if V2 else 2 * int(dict(map(str.split, read("/proc/vmstat").splitlines())).get("thp_fault_alloc", 0))


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks_of(name)) for name in ZOO])
def test_a_job_that_follows_its_advice_is_neither_killed_nor_short_of_memory(node, folder, name):
    before = huge_pages_mib()
    first, told = follow(node, folder, ZOO[name], 2)
    unsure = huge_pages_mib() - before if name == "streamer" else 0
    assert (first["exit_code"], told["exit_code"], told["memory"]["oom_kills"]) == (0, 0, 0)
    assert told["cause"] != "memory" and told["memory"]["verdict"] != "tight", str([first, told])
    advised = first["advice"]["memory_bytes"] / MIB
    if (need := ZOO[name].need) and first["wall_seconds"] >= 2:
        assert need <= advised <= 2 * (need + unsure), str(first)
    assert advised >= {"rereader": 400, "rereader-warm": 400, "writer-spike": 300}.get(name, 0)
    if name in ("two-threads", "in-step", "late-team"):
        assert first["advice"]["cpus"] == 2


@pytest.mark.heavy
def test_a_job_that_reads_part_of_a_file_again_keeps_room_for_all_of_it(node, folder):
    """With less, the start of the file has been pushed out by the time that it comes back to it."""
    job = Animal("cat data >/dev/null; head -c 150M data >/dev/null; sleep 4")
    first = next(follow(node, folder, job, 1))
    assert first["advice"]["memory_bytes"] >= 400 * MIB, str(first)


@pytest.mark.alone
@pytest.mark.parametrize("case, pressure", [
    pytest.param(case, pressure, id=f"{case.cause}-{'psi' if pressure else 'no-psi'}")
    for case in {case.cause: case for case in reversed(CASES)}.values()
    for pressure in [False] + [True] * (case.cause in ("io", "memory"))])
def test_an_injected_cause_is_found(node, folder, case, pressure):
    record = inject(node, folder, case, pressure)
    assert (record["cause"], record["cpu"]["waiting_seconds"] is not None) == (case.cause, pressure), record
    assert record["advice"]["cpus"] == {"threads": 6, "serial": 1, "throttled": 1}.get(case.cause, case.cpus)
    assert f"Cause: {case.cause}. " in node.cli("show", record["id"]).stdout
    assert [row["run"] for row in node.rows("history", "--cause", case.cause)] == [record["run"]]
    if case.cause == "io":  # it sleeps for nothing else
        assert record["io"]["waiting_seconds"] > 0.75 * (1 - record["cpu"]["demand"]) * record["wall_seconds"]
    if case.cause == "strangers":
        assert record["verdict"] == "starved" and record["cpu"]["foreign_delay_seconds"] > 1
    if case.cause == "memory":
        assert (record["memory"]["verdict"], record["advice"]["memory_bytes"]) == ("tight", 2 * case.memory)


@pytest.mark.alone
def test_an_observed_job_that_uses_more_than_it_asked_for_is_told_so(node, folder):
    node.configure(mode="observe")
    record = outcome(node, start(node, folder, "job workers 2 2.5", 1))
    assert (record["advice"]["cpus"], record["verdict"]) == (2, "starved")
    assert record["cpu"]["borrowed_seconds"] == approx(record["cpu"]["seconds"] - record["wall_seconds"], abs=0.1)
    assert "it should ask for 2" in node.cli("show", record["id"]).stdout


@pytest.mark.heavy
def test_a_peak_between_two_samples_counts_when_the_cache_has_filled_the_limit(node, folder):
    node.configure(usage={"sample_seconds": 2})
    record = outcome(node, start(node, folder, "job write out 600 sleep 2 allocate 300 free", 1, 500 * MIB))
    assert record["memory"]["oom_kills"] == 0 and record["advice"]["memory_bytes"] >= 300 * MIB


@pytest.mark.worker
def test_memory_in_swap_counts(node):
    run("sh", "-ec", "dd if=/dev/zero of=/swap bs=1M count=300; chmod 600 /swap; mkswap /swap; swapon /swap")
    try:
        record = outcome(node, start(node, node.share, "job allocate 200 sleep 3", 1, 64 * MIB))
    finally:
        run("sh", "-c", "swapoff /swap; rm /swap")
    assert record["memory"]["peak_swap_bytes"] > 130 * MIB
    assert 250 * MIB <= record["advice"]["memory_bytes"] <= 400 * MIB
    assert "went to swap" in node.cli("show", record["id"]).stdout


@pytest.mark.everywhere
def test_a_pilot_that_kills_a_payload_for_a_limit_of_its_own_had_room(node):
    pilot = """cd /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup); mkdir pilot payload; echo $$ >pilot/cgroup.procs
               echo +memory >cgroup.subtree_control; echo 40M >payload/memory.max""" if V2 else """
               cd /sys/fs/cgroup/memory$(sed -n s/^[0-9]*:memory://p /proc/self/cgroup); mkdir payload
               echo 40M >payload/memory.limit_in_bytes"""
    command = f"{pilot}; sh -c 'echo $$ >payload/cgroup.procs; exec job allocate 100'; sleep 2.1"
    record = outcome(node, start(node, node.share, command, 1, 1000 * MIB))
    assert (record["memory"]["oom_kills"], record["memory"]["verdict"]) == (1, "fits")
    assert record["advice"]["memory_bytes"] == 1000 * MIB and record["cause"] != "memory"
    assert "had room" in node.cli("show", record["id"]).stdout and node.rows("history", "--memory", "oom") == []


def test_a_cluster_gets_one_request_that_is_safe_for_all_of_its_jobs(node):
    node.configure(placement="shared")

    def submit(proc, steps):
        job = node.condor_bundle("alice", 140 + proc, steps, shares=200, memory=1024 * MIB)
        (node.folder / f"execute/dir_{140 + proc}.recover").write_text(
            f'DockerContainerName = "HTCJob14_{proc}_slot1_PID7"\n')
        return job.create().start()
    jobs = [submit(proc, f"allocate {size} sleep 2.2") for proc, size in enumerate([30, 40, 173])]
    records = [job.finish() for job in jobs]
    (cluster,) = node.rows("show", "14")
    needed = cluster["figures"]["memory_needed_bytes"]
    assert (needed["median"], needed["largest"]) == tuple(record["memory"]["needed_bytes"] for record in records[1:])
    assert [each["job"] for each in needed["outliers"]] == ["14.2"] and cluster["causes"] == {"idle": 3}
    assert node.cli("show", "14").stdout.endswith("  request_cpus = 1\n  request_memory = 250M\n")
    submit(3, "sleep 600")
    said = node.cli("show", "14").stdout
    assert "1 still running" in said and "  request_memory = 1G\n" in said and "would do with" in said


def test_a_user_without_root_is_pointed_to_the_pool(node):
    node.start("").finish()
    until(lambda: not node.helpers("monitor"))
    shutil.copy(BIN / "runslot", node.share)
    for args in ["show", "14.0"], ["show", "14"], ["history"]:
        assert "add --pool" in run(node.share / "runslot", *node.program[1:], *args, user=65534, check=False).stderr


@pytest.mark.alone
@pytest.mark.parametrize("load", ["backfill", "strangers", "borrowed", "owned_idle"])
def test_the_nodes_time_is_divided_as_it_was_used(node, load):
    """An owner keeps its CPU half busy, and the load has the other CPU, or all that is left."""
    def parts():
        found = node.metrics()
        return uptime(), {name.split('"')[1]: value for name, value in found.items() if name.startswith("node_cpu")}
    owner = node.start("bursts 1 0.01 0.01", shares=100)
    (other,) = set(CPUS[:2]) - owner.cpus()
    stranger = subprocess.Popen(["taskset", "-c", str(other), HELPERS / "job", *["spin", "9"] * (load == "strangers")])
    if load == "backfill":
        node.start("workers 2 9", env=["RUNSLOT_BACKFILL=1"])
    elif load == "owned_idle":
        node.start("sleep 9", shares=100)
    began, before = parts()
    brief = node.start("spin 2") if load == "borrowed" else None  # it comes and goes between the readings
    now = node.summary()["cpu_use"]
    time.sleep(2)
    brief = brief and brief.finish()
    ended, after = parts()
    stranger.kill()
    stranger.wait()
    cores = {name: (after[name] - before[name]) / (ended - began) for name in after}
    expected = dict.fromkeys(cores, 0) | {"owners": 0.5, "owned_idle": 0.5, "unowned": len(CPUS) - 2} | {
        "backfill": {"backfill": 1.5, "owned_idle": 0}, "strangers": {"strangers": 1},
        "owned_idle": {"owned_idle": 1.5},
        "borrowed": {"borrowed": 1}}[load]
    assert now == approx(expected, abs=0.2) and sum(now.values()) == approx(len(CPUS), rel=0.01), str(now)
    if brief:
        expected["borrowed"] = brief["cpu"]["seconds"] / (ended - began)
        expected["unowned"] += 1 - expected["borrowed"]
    assert cores == approx(expected, abs=0.15) and sum(cores.values()) == approx(len(CPUS), rel=0.01), str(cores)
