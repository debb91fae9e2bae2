"""Records against jobs that know their own cost."""
import os
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from harness.machine import HELPERS, IN_GUEST, V2, cgroups_of, kill, read, until, uptime
from harness.node import findings

# Under emulation, what the runtime does between `start` and the job's first step takes this long.
# It only ever adds.
SLACK = 0.5 if IN_GUEST else 0
CPU_SLACK = 0.15 if IN_GUEST else 0


def assert_exact(record, cpu, wall=None):
    error = 0.01 * cpu + 0.03
    assert cpu - error <= record["cpu"]["seconds"] <= cpu + error + CPU_SLACK
    assert record["cpu"]["user_seconds"] + record["cpu"]["system_seconds"] == approx(record["cpu"]["seconds"], abs=1e-5)
    assert wall is None or record["wall_seconds"] == approx(wall, abs=0.1 + 2 * SLACK)


@pytest.mark.parametrize("steps", ["burn 0.05", "burn 0.5", "workers 10 1.2", "orphans 3 1.2"])
def test_cpu_and_wall_time_match_the_jobs_own_account(node, lazy_parent, steps):
    job = node.start(f"{steps} report exit 3", shares=200)
    record, own = job.finish(), job.found()
    assert_exact(record, own["cpu"], own["wall"])
    assert (record["status"], record["exit_code"]) == ("finished", 3)
    assert record["cpu"]["peak"] == record["cpu"]["average"]
    assert own["wall"] < 1 or record["cpu"]["average"] == approx(own["cpu"] / own["wall"], rel=0.05)
    assert record["cpu"]["efficiency"] == approx(record["cpu"]["average"] / 2, abs=1e-3)


@pytest.mark.everywhere
@pytest.mark.v1
def test_every_field_is_measured(node):
    job = node.start("allocate 20 burn 1.5 report", shares=100, memory=200 << 20, uid=1000)
    record = job.finish()
    assert_exact(record, job.found()["cpu"], job.found()["wall"])
    assert 20 << 20 <= record["memory"]["peak_anon_bytes"] <= record["memory"]["peak_bytes"] < 60 << 20
    assert (record["memory"]["limit_bytes"], record["memory"]["oom_kills"], record["uid"]) == (200 << 20, 0, 1000)
    assert record["cpu"]["setup_seconds"] > 0 and record["timeline"]["cores"]
    if V2:
        assert record["cpu"]["waiting_seconds"] is not None and record["io"]["write_bytes"] is not None


def test_a_reader_of_the_parents_memory_stat_hides_no_anonymous_memory(node):
    """As cAdvisor is. Its reads can leave the kernel's figure stale in all but the job's own cgroup."""
    node.configure(usage={"sample_seconds": 0.05})
    stat = node.parent.folder("memory") / "memory.stat"
    for _ in range(8):
        job = node.bundle("allocate 20 cpus sleep 0.25", shares=100).create()
        start = subprocess.Popen(node.command("start", job.id))
        until(lambda: [read(stat) for _ in range(100)] and job.output(), pause=0)
        assert start.wait() == 0 and job.finish()["memory"]["peak_anon_bytes"] >= 19 << 20


@pytest.mark.alone
def test_the_peak_is_the_busiest_window(node):
    node.configure(usage={"sample_seconds": 0.05, "peak_window_seconds": 0.5})
    job = node.start("sleep 1 reset spin 1 report sleep 1", shares=100)
    record, own = job.finish(), job.found()
    assert record["cpu"]["peak"] == approx(own["cpu"] / own["wall"], rel=0.05)
    assert record["cpu"]["average"] == approx(own["cpu"] / 3, rel=0.05)
    cores = record["timeline"]["cores"]
    assert max(cores[2:18] + cores[43:]) < 0.1 and sum(cores[23:38]) > 12


def test_exec_counts(node):
    job = node.start("await /share/go report", shares=100)
    before = job.cpu_seconds()
    own = findings(job.call("exec", "/bin/job", "burn", "0.5", "report").stdout)["cpu"]
    with_runtime = job.cpu_seconds() - before
    (node.share / "go").touch()
    assert own <= with_runtime
    assert_exact(job.finish(), with_runtime + job.found()["cpu"])


@pytest.mark.everywhere
def test_a_pause_is_suspension(node):
    job = node.start("await /share/go burn 0.5 report", shares=100)
    job.pause()
    paused = uptime()
    time.sleep(1.2)  # its monitor checks once a second
    assert job.live()["state"] == "paused"
    job.call("resume")
    paused = uptime() - paused
    (node.share / "go").touch()
    record = job.finish()
    assert record["suspended_seconds"] == approx(paused, abs=0.1 + SLACK)
    active = record["wall_seconds"] - record["suspended_seconds"]
    assert record["cpu"]["average"] == approx(record["cpu"]["seconds"] / active, rel=0.01)


def test_waiting_for_start_and_for_delete_adds_nothing(node):
    job = node.bundle("burn 0.2 report", shares=200).create()
    time.sleep(0.4)
    job.start().wait()
    until(lambda: node.summary()["containers"] == 0)
    time.sleep(0.4)
    assert_exact(job.finish(), job.found()["cpu"], job.found()["wall"])


@pytest.mark.everywhere
@pytest.mark.v1
def test_an_oom_kill_is_told_from_a_sigkill(node, lazy_parent):
    hog = node.start("burn 0.2 report allocate 300", shares=100, memory=32 << 20).wait()
    victim = node.start("burn 0.5 report sleep 600", shares=100, memory=32 << 20)
    until(victim.found)
    victim.call("kill", "KILL")
    records = [hog.finish(), victim.finish()]
    assert [record["memory"]["oom_kills"] for record in records] == [1, 0]
    assert [record["exit_code"] for record in records] == [137, 137]
    assert_exact(records[1], victim.found()["cpu"])
    assert "ran out of memory" in node.cli("show", hog.id).stdout


def test_the_exit_code_is_known_while_the_job_is_a_zombie(node):
    # A parent that never reaps: kernels before 6.15 tell nobody else once it has.
    lazy = "import ctypes, subprocess, sys; ctypes.CDLL(None).prctl(36, 1); subprocess.run(sys.argv[1:]); input()"
    job = node.bundle("exit 5", uid=1000)
    reader, writer = os.pipe()
    parent = job.launch(prefix=["/usr/bin/python3", "-c", lazy], stdin=reader)
    job.pid = int(until(lambda: (job.folder / "pid").exists() and (job.folder / "pid").read_text()))
    until(lambda: job.call("start", check=False).returncode == 0)
    assert until(node.records)[0]["exit_code"] == 5
    os.write(writer, b"\n")
    parent.wait()


@pytest.mark.everywhere
def test_a_container_that_never_started_has_failed(node):
    unstarted = node.bundle(shares=100).create().delete()
    broken = node.bundle(shares=100)
    broken.spec["process"]["args"] = ["/no/such/program"]
    assert not broken.save().created(broken.launch())
    for job in unstarted, broken.delete():
        record = node.record(job.id)
        assert (record["status"], record["started"], record["cpu"]["seconds"]) == ("failed", None, None)


@pytest.mark.everywhere
def test_killing_the_monitor_changes_no_total(node):
    job = node.start("await /share/go burn 0.5 report", shares=100)
    kill(*node.helpers("monitor"))
    (node.share / "go").touch()
    record = job.finish()
    assert_exact(record, job.found()["cpu"])
    assert record["timeline"] is None and record["memory"]["peak_bytes"] > 0


def test_the_monitor_holds_nothing_that_it_does_not_need(node):
    node.configure(usage={"sample_seconds": 0.05})
    job = node.start(shares=100)
    (pid,) = node.helpers("monitor")
    until(lambda: not os.sched_getaffinity(pid) & job.cpus())
    held = {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").glob("[0-3]")}
    assert held <= {"/dev/null", "anon_inode:[pidfd]"} | {name for name in held if name.startswith("pidfd:")}
    assert cgroups_of(pid) == cgroups_of("self") and os.getsid(pid) == pid


def test_processes_left_in_the_hosts_pid_namespace_count(node):
    job = node.bundle(shares=100)
    job.spec["process"]["args"] = ["/bin/sh", "-c", "job burn 0.4 report &"]
    job.spec["linux"]["namespaces"] = [{"type": "mount"}]
    job.save().create().start()
    until(job.found)
    assert_exact(job.finish(), job.found()["cpu"], job.found()["wall"])


@pytest.mark.alone
def test_show_gives_a_verdict_on_running_and_ended_jobs(node):
    idle = node.start("spin 1.2", shares=200, name="idle-one")
    assert node.rows("show", "idle")[0]["status"] == "running"
    idle.finish()
    assert "asked for 2 CPUs, used 1.0" in node.cli("show", "idle").stdout
    node.configure(placement="shared", cap=True)
    node.start("workers 4 1", shares=100, name="idle-not").finish()
    assert [record["id"] for record in node.rows("history", "--starved")] == ["idle-not"]
    assert "could be idle-not or idle-one" in node.cli("show", "idle", check=False).stderr


def test_a_job_that_waits_behind_strangers_is_starved_and_not_idle(node):
    job = node.bundle("spin 2.5", shares=100).create()
    # Each in a session of its own, so that autogroups do not weigh them as one.
    strangers = [subprocess.Popen(["taskset", "-c", str(*job.cpus()), HELPERS / "job", "spin", "30"],
                                  start_new_session=True) for _ in range(4)]
    try:
        record = job.start().finish()
    finally:
        for stranger in strangers:
            stranger.kill()
            stranger.wait()
    assert record["cpu"]["efficiency"] < 0.5 and record["verdict"] == "starved"
    assert "Other processes took its CPUs" in node.cli("show", job.id).stdout
