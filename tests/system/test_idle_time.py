"""Backfill, lending between elastic jobs, and the forecast of what enforcing would cost."""
import json
import os
import subprocess
import time

import pytest
from pytest import approx

from harness.machine import CPUS, HELPERS, SYSTEMD, V2, cpu_list, cpu_set, kill, read, run, until

BACKFILL = ["RUNSLOT_BACKFILL=1"]
BOTH = set(CPUS[:2])


def is_idle(job):
    return read(job.envelope() / "cpu.idle") == "1\n"


def reload_systemd():
    if SYSTEMD:
        run("systemctl", "daemon-reload")


def slowdown_of(job, seconds=2):
    """The wall time of its work over its CPU time."""
    def times():
        return [int(word) for word in read(f"/proc/{job.pid}/schedstat").split()[:2]]
    before = times()
    time.sleep(seconds)
    ran, waited = (now - then for now, then in zip(times(), before))
    return 1 + waited / ran


def a_loan(node, **keys):
    node.configure(placement="elastic", **keys)
    lender, borrower = node.start(shares=100), node.start("workers 2 600", shares=100)
    until(lambda: (borrower.cpus(), borrower.weight()) == (BOTH, 1))
    return lender, borrower


@pytest.mark.everywhere
@pytest.mark.v1
def test_backfill_that_comes_first_leaves_the_job_its_cpus(node):
    fill = node.bundle("sleep 600", shares=200, env=BACKFILL)
    fill.spec["linux"]["resources"]["memory"] = {"reservation": 1 << 20}  # its leaf's settings are then copied up
    fill.save().create().start()
    job = node.start(shares=200)
    fill.update(cpu={"shares": 100})
    reload_systemd()
    assert (job.cpus(), job.quota(), job.live()["state"]) == (BOTH, None, "running")
    assert (fill.cpus(), fill.quota(), fill.live()["state"], is_idle(fill)) == (BOTH, 1, "backfill", True)
    grant = node.record(fill.delete().id)["grant"]
    assert (grant["placement"], grant["cpus"], grant["requested_cpus"]) == ("backfill", None, 1)
    assert node.record(job.delete().id)["grant"]["shared_seconds"] == 0


def test_each_way_to_be_backfill(node):
    node.configure(rules=[{"match": {"uid": 1234}, "placement": "backfill"}])
    noted = node.bundle("sleep 600")
    noted.spec["annotations"] = {"io.runslot.backfill": "true"}
    jobs = [noted.save().create().start(), node.start(uid=1234, env=["RUNSLOT_BACKFILL=0"]), node.start(shares=100)]
    assert list(map(is_idle, jobs)) == [True, True, False]
    assert "RUNSLOT_BACKFILL cannot be" in node.bundle(env=["RUNSLOT_BACKFILL=maybe"]).refusal()
    node.configure(window={"allow_jobs": True})
    assert "backfill cannot have the node" in node.bundle(env=[*BACKFILL, "RUNSLOT_EXCLUSIVE=node"]).refusal()


@pytest.mark.everywhere
def test_a_window_holds_backfill_and_totals_show_it_apart(node):
    fill = node.job("--backfill", "--cpus", 1, "--", HELPERS / "job", "burn", 0.3, "cpus", "await", node.share / "go")
    assert cpu_set(fill.stdout.readline().split()[1]) == BOTH
    inside = node.cli("exclusive", "--freeze", "--", *node.program, "status", "--json").stdout
    assert json.loads(inside)["state"] == "frozen"
    (node.share / "go").touch()
    assert "it ran as backfill" in fill.communicate()[1]
    (totals,) = node.rows("history", "--by", "kind")
    assert (totals["backfill_runs"], totals["granted_cpu_seconds"]) == (1, None)
    assert totals["backfill_cpu_seconds"] == totals["cpu_seconds"] >= 0.3


@pytest.mark.alone
@pytest.mark.parametrize("has_idle", [True, False], ids=["cpu.idle", "least weight"])
def test_backfill_takes_idle_time_and_is_not_blamed_for_it(node, has_idle):
    fill = node.start("workers 2 600", env=BACKFILL)
    if not has_idle:
        (fill.envelope() / "cpu.idle").write_text("0")
        (fill.envelope() / ("cpu.weight" if V2 else "cpu.shares")).write_text("1" if V2 else "10")
    job = node.start("bursts 1 0.05 0.05", shares=100)
    before = fill.cpu_seconds()
    assert slowdown_of(job) < 1.15  # under equal weights it is 2
    assert fill.cpu_seconds() - before > 2
    assert "no jobs" not in node.cli("status").stdout
    assert node.record(job.delete().id)["cpu"]["foreign_seconds"] > 0.7
    assert "other processes" not in node.cli("show", job.id).stdout


@pytest.mark.everywhere
@pytest.mark.v1
@pytest.mark.slow
def test_a_hungry_job_borrows_until_its_neighbour_leaves(node):
    lender, borrower = a_loan(node)
    fill = node.start(env=BACKFILL)
    reload_systemd()
    assert (borrower.cpus(), borrower.weight(), lender.weight()) == (BOTH, 1, 100)
    assert fill.cpus() == lender.cpus() < BOTH
    assert borrower.live()["lenders"] == [lender.run_key()]
    assert f"B borrows the idle time of A, on {cpu_list(sorted(lender.cpus()))}" in node.cli("status").stdout
    lender.delete()
    until(lambda: (borrower.cpus(), borrower.weight(), fill.cpus()) == (BOTH, 100, BOTH))


@pytest.mark.alone
def test_a_lender_keeps_its_speed(node):
    node.configure(placement="elastic")
    lender, borrower = node.start("bursts 1 0.03 0.07", shares=100), node.start("workers 2 600", shares=100)
    until(lambda: borrower.weight() == 1)
    before = borrower.cpu_seconds()
    assert slowdown_of(lender) < 1.15  # under equal weights it is 1.4
    assert (borrower.cpu_seconds() - before) / 2 > 1.4


@pytest.mark.slow
@pytest.mark.parametrize("victims", ["its own", "all"])
def test_a_killed_supervisor_leaves_no_job_at_a_borrowers_weight(node, victims):
    lender, borrower = a_loan(node)
    for pid in borrower.monitors() + lender.monitors() * (victims == "all"):
        kill(pid)
    if victims == "all":  # nothing of ours runs until the next call
        node.cli("status", "--node")
    until(lambda: (len(borrower.cpus()), borrower.weight()) == (1, 100))


@pytest.mark.alone
def test_a_borrower_that_loses_its_cpu_to_a_stranger_gets_its_weight_back(node):
    lender, borrower = a_loan(node)
    stranger = node.start("workers 2 600", bare=True)
    until(lambda: borrower.weight() == 100)
    stranger.delete()


@pytest.mark.everywhere
def test_elastic_jobs_share_an_overcommitted_node_by_weight(node):
    node.configure(placement="elastic")
    jobs = [node.start(shares=100) for _ in range(3)]
    assert [(job.cpus(), job.quota(), job.weight()) for job in jobs] == [(BOTH, None, 100)] * 3
    jobs.pop().delete()
    until(lambda: [len(job.cpus()) for job in jobs] == [1, 1])


def test_a_rule_matches_by_the_size_of_the_request(node):
    node.configure(placement="shared", rules=[{"match": {"min_cpus": 2}, "placement": "pinned"},
                                              {"match": {"min_cpus": 1, "max_cpus": 1}, "placement": "elastic"}])
    for request in {"shares": 200}, {"quota": 100000}, {"shares": 100, "quota": 200000}, {}, {"shares": 900}:
        node.start("", **request).finish()
    node.job("--cpus", 2, "--", "true").communicate()
    records = node.records()
    assert [each["grant"]["placement"] for each in records] == "pinned elastic elastic shared pinned pinned".split()
    assert "9 CPUs, from its 900 shares, quota or cpuset; it got 2" in node.cli("explain", records[4]["id"]).stdout


@pytest.mark.alone
def test_the_forecast_is_what_enforcing_then_does(node):
    def wall(mode):
        node.configure(mode=mode, usage={"sample_seconds": 0.1})
        work = f"sleep 1; {HELPERS}/job burn 1 & {HELPERS}/job burn 1; wait"
        node.job("--cpus", 1, "--", "sh", "-c", work).communicate()
        return node.records()[-1]["wall_seconds"]
    observed = wall("observe")
    told = node.cli("forecast")
    assert "Slowed under pinned" in told.stdout and "too few" in told.stderr and "too short" in told.stderr
    pinned = node.rows("forecast")[0]
    assert pinned["worst_slowdown"] == approx(wall("enforce") / observed, rel=0.1) and pinned["slowed_runs"] == 1


@pytest.mark.guest
def test_mpirun_starts_a_rank_on_each_thread_of_one_core(node, needs):
    needs("mpirun")
    node.configure(reserved_cpus="0-5")
    name = "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus"

    def ranks(**more):
        job = node.job("--cpus", 2, "--", "mpirun", "--allow-run-as-root", "-np", 2, "echo", "rank",
                       env=os.environ | more, stdin=subprocess.DEVNULL)
        return job.communicate()[0].count("rank")
    assert (ranks(), ranks(**{name: "0"})) == (2, 0)
    for own, expected in ([], "1"), ([f"{name}=0"], "0"):
        job = node.start(shares=200, env=own)
        variables = read(f"/proc/{job.pid}/environ").split("\0")
        assert [entry for entry in variables if name in entry] == [f"{name}={expected}"]
        job.delete()
