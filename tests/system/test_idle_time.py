"""Backfill, lending between elastic jobs, and the forecast of what enforcing would cost.

bench/throughput measures what they give.
"""
import contextlib
import fcntl
import json
import os

import pytest

from harness.loans import holding, plant_loan
from harness.machine import CPUS, HELPERS, IN_GUEST, SYSTEMD, cpu_list, cpu_set, favoured, kill, read, run, until

BACKFILL = ["RUNSLOT_BACKFILL=1"]
BOTH = set(CPUS[:2])


def is_idle(job):
    return read(job.envelope() / "cpu.idle") == "1\n"


def reload_systemd():
    if SYSTEMD:
        run("systemctl", "daemon-reload")


def is_free(lock):
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True


@contextlib.contextmanager
def no_broker(node):
    """Takes the broker's lock from the supervisors, so that no load changes the loans."""
    file = node.state / "broker.lock"
    with file.open() as theirs, file.with_suffix(".new").open("w") as ours:
        fcntl.flock(ours, fcntl.LOCK_EX)
        os.rename(ours.name, file)
        until(lambda: is_free(theirs))  # its last round is over
        yield


@contextlib.contextmanager
def a_loan(node):
    """Gives a lender and a borrower. The loan is the broker's own decision, and no broker ends it in this block."""
    def has_loan():
        return (borrower.cpus(), borrower.weight()) == (BOTH, 1)
    node.configure(placement="elastic")
    lender, borrower = node.start(shares=100), node.start("hold workers 2 600", shares=100)
    with contextlib.ExitStack() as brokerless:
        def loan_stands():
            brokerless.close()
            until(has_loan)
            brokerless.enter_context(no_broker(node))
            return has_loan()  # a last round may have ended it
        with favoured(node.parent):
            borrower.release()
            until(loan_stands)
        yield lender, borrower


@contextlib.contextmanager
def a_planted_loan(node):
    node.configure(placement="elastic", backfill_siblings=True)  # the guest's two CPUs are one core
    with holding(node.state / "broker.lock"):
        lender, borrower = node.start(shares=100), node.start(shares=100)
        plant_loan(node.state, borrower.run_key(), lender.cpus())
        until(lambda: node.rows("status") and borrower.weight() == 1)
        yield lender, borrower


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
    fill = node.job("--backfill", "--cpus", 1, "--", HELPERS / "job", "burn", 0.1, "cpus", "await", node.share / "go")
    assert cpu_set(fill.stdout.readline().split()[1]) == BOTH
    inside = node.cli("exclusive", "--freeze", "--", *node.program, "status", "--json").stdout
    assert json.loads(inside)["state"] == "frozen"
    (node.share / "go").touch()
    assert "it ran as backfill" in fill.communicate()[1]
    (totals,) = node.rows("history", "--by", "kind")
    assert (totals["backfill_runs"], totals["granted_cpu_seconds"]) == (1, None)
    assert totals["backfill_cpu_seconds"] == totals["cpu_seconds"] >= 0.1


def test_backfill_runs_on_a_jobs_cpu_and_status_calls_it_no_stranger(node):
    job = node.start(shares=100)
    fill = node.start("hold burn 0.2", env=BACKFILL)
    assert is_idle(fill) and not is_idle(job) and fill.envelope().parent == job.envelope().parent
    assert fill.cpus() == BOTH
    os.sched_setaffinity(fill.pid, job.cpus())
    assert "outside any job" not in node.cli("status").stdout
    with favoured(node.parent):
        fill.release().wait()
    assert node.record(job.delete().id)["cpu"]["foreign_seconds"] > 0.15


@pytest.mark.everywhere
@pytest.mark.v1
@pytest.mark.slow
def test_a_hungry_job_borrows_until_its_neighbour_leaves(node):
    with (a_planted_loan if IN_GUEST else a_loan)(node) as (lender, borrower):
        fill = node.start(env=BACKFILL)
        reload_systemd()
        assert (borrower.cpus(), borrower.weight(), lender.weight()) == (BOTH, 1, 100)
        assert fill.cpus() == lender.cpus() < BOTH and borrower.envelope().parent == lender.envelope().parent
        assert borrower.live()["lenders"] == [lender.run_key()]
        assert f"B borrows the idle time of A, on {cpu_list(sorted(lender.cpus()))}" in node.cli("status").stdout
        lender.delete()
        until(lambda: (borrower.cpus(), borrower.weight(), fill.cpus()) == (BOTH, 100, BOTH))


@pytest.mark.slow
@pytest.mark.parametrize("victims", ["its own", "all"])
def test_a_killed_supervisor_leaves_no_job_at_a_borrowers_weight(node, victims):
    def has_its_own():
        return (len(borrower.cpus()), borrower.weight()) == (1, 100)
    with a_loan(node) as (lender, borrower):
        for pid in borrower.supervisors() + lender.supervisors() * (victims == "all"):
            kill(pid)
        if victims == "all":  # nothing of ours runs until the next call
            node.cli("status", "--node")
            until(has_its_own)
    with favoured(node.parent):  # or the machine's load would end the loan
        until(has_its_own)


@pytest.mark.slow
def test_a_borrower_that_loses_its_cpu_to_a_stranger_gets_its_weight_back(node):
    with a_loan(node) as (_, borrower):
        node.start("workers 2 600", bare=True)
    until(lambda: borrower.weight() == 100)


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


def test_the_forecast_reads_an_observed_jobs_timeline(node):
    node.configure(mode="observe")
    assert node.start("", shares=100).finish()["timeline"]["cores"]
    until(lambda: not node.helpers("monitor"))
    # It rests for a second and then uses two CPUs for a second. On one CPU it would need three.
    run("sqlite3", node.ledger, """UPDATE records SET json = json_set(json, '$.wall_seconds', 2, '$.cpu.seconds', 2,
                                   '$.timeline', json('{"step_seconds": 1, "cores": [0, 2]}'))""")
    told = node.cli("forecast")
    assert "Slowed under pinned" in told.stdout and "too few" in told.stderr and "too short" in told.stderr
    pinned = node.rows("forecast")[0]
    assert (pinned["worst_slowdown"], pinned["slowed_runs"]) == (1.5, 1)
