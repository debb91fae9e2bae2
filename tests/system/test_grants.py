"""Weights, pinning and resizing, as the kernel has them. bench/shares measures what they give."""
import fcntl
import os
import shutil
import signal
import time

import pytest

from harness.machine import CPUS, V2, cgroups_of, cpu_list, cpu_set, kill, quota_in, read, run, until, weight_in

A, B = (CPUS * 2)[:2]
BOTH = {A, B}
everywhere = pytest.mark.everywhere


@everywhere
@pytest.mark.parametrize("keys, cpus, quota", [({}, 1, None), ({"placement": "shared", "cap": True}, 2, 1)],
                         ids=["pinned", "capped"])
@pytest.mark.v1
def test_ten_workers_get_one_cpu(node, keys, cpus, quota):
    node.configure(**keys)
    job = node.start("hold burners 10 0.01 hold", shares=100).held()
    os.sched_setaffinity(job.pid, CPUS)  # as a job may, to get more
    assert (len(job.release().held(2).cpus()), job.quota()) == (cpus, quota)
    record = job.release(2).finish()
    assert record["grant"]["capped"] == bool(quota) and (quota or record["cpu"]["throttled_seconds"] == 0)


def test_a_job_has_the_whole_node_without_us_or_when_observed(node):
    node.configure(mode="observe", cap=True)
    bare, job = node.start(shares=100, bare=True), node.start(shares=100)
    assert bare.cpus() == job.cpus() == set(CPUS)
    assert (bare.quota(), job.quota(), quota_in(job.envelope())) == (None, None, None)
    grant = node.record(job.delete().id)["grant"]
    assert (grant["mode"], grant["cpus"], grant["placement"]) == ("observe", 1, "pinned")


def weights_as_rivals(*jobs):
    """A weight acts only among siblings."""
    assert len({job.envelope().parent for job in jobs}) == 1
    return [job.weight() for job in jobs]


@everywhere
@pytest.mark.v1
def test_eight_cpus_weigh_eight_times_one(node):
    node.configure(placement="shared")
    assert weights_as_rivals(*(node.start(shares=shares, cpus=str(A)) for shares in (800, 100))) == [800, 100]


def test_a_cpuset_without_shares_weighs_as_its_size(node):
    jobs = node.start(cpus=str(A)), node.start(shares=100, cpus=str(A)), node.start(cpus=f"{A},{B}")
    assert weights_as_rivals(*jobs) == [100, 100, 200]


def test_observed_jobs_keep_the_weights_that_the_runtime_gave(node):
    node.configure(mode="observe")
    observed, bare = ([node.start(shares=shares, bare=bare) for shares in (2048, 512)] for bare in (False, True))
    assert weights_as_rivals(*observed) == [weight_in(cgroups_of(job.pid)["" if V2 else "cpu"]) for job in bare]


@everywhere
@pytest.mark.v1
def test_borrowed_cpus_go_before_their_owner_starts_and_come_back(node):
    node.configure(placement="elastic")
    elastic, service = node.start(shares=100), node.start()
    assert elastic.cpus() == BOTH and len(service.cpus()) == 1
    node.configure()
    owner = node.bundle("time began sleep 600", shares=100).create()
    assert len(elastic.cpus()) == 1 and elastic.cpus() | owner.cpus() == BOTH
    assert service.cpus() == BOTH
    until(owner.start().found)  # `start` returns a moment before the job runs
    kill(owner.pid)
    until(lambda: elastic.cpus() == BOTH and len(service.cpus()) == 1)
    assert owner.finish()["grant"]["shared_seconds"] > 0


@everywhere
def test_overflow_is_capped_and_promoted_oldest_first(node):
    first, _, older, newer = [node.start(shares=100) for _ in range(4)]
    assert (older.cpus(), older.quota()) == (BOTH, 1)
    assert "no room" in newer.live()["grant"]["fallback"]
    assert node.metrics()["overflow_containers"] == 2
    freed = first.cpus()
    first.delete()
    assert (older.cpus(), older.quota(), quota_in(older.envelope()), newer.quota()) == (freed, None, None, 1)
    assert node.record(older.delete().id)["grant"]["promoted"]


def test_a_fraction_is_shared_and_keeps_its_quota(node):
    job = node.start(quota=50000, period=100000)
    assert (job.cpus(), job.quota(), job.weight(), job.live()["grant"]["cpus"]) == (BOTH, 0.5, 50, 0.5)


def test_reserved_cpus_are_never_granted(node):
    node.configure(reserved_cpus=cpu_list([A, *CPUS[2:], 4000]))
    assert [node.start(**ask).cpus() for ask in ({"shares": 200}, {"shares": 100}, {})] == [{B}] * 3


def test_a_given_cpuset_counts_as_taken(node):
    given = node.start(cpus=f"{A},{A}")
    assert (given.cpus(), node.start(shares=100).cpus()) == ({A}, {B})
    overlapping = node.start(cpus=f"{B},{A},{B}")
    assert overlapping.cpus() == BOTH and "overlaps" in overlapping.live()["grant"]["fallback"]


def test_simultaneous_creates_grant_each_cpu_once(node):
    node.configure(when_full="refuse")
    jobs = [node.bundle(shares=100) for _ in range(12)]
    admitted = [job for job, call in [(job, job.launch()) for job in jobs] if job.created(call)]
    assert sorted(cpu for job in admitted for cpu in job.cpus()) == [A, B]
    assert all("the node is full" in job.output() for job in jobs if job not in admitted)


@everywhere
@pytest.mark.v1
def test_update_resizes_the_grant(node):
    node.configure(cap=True)
    job = node.start(shares=100)
    own = job.cpus()
    assert (job.quota(), quota_in(job.envelope())) == (1, 1.04)
    job.update(memory={"limit": 64 << 20, "swap": 64 << 20})
    assert (job.cpus(), job.weight(), job.quota()) == (own, 100, 1)
    job.update(cpu={"shares": 200, "quota": 0})
    assert (job.cpus(), job.weight(), job.quota()) == (BOTH, 200, 2)
    job.update(cpu={"cpus": str(B)})
    assert (job.cpus(), job.quota()) == ({B}, 1)
    assert job.call("exec", "/bin/job", "cpus").stdout == f"cpus {B},\n"
    node.call("update", "--cpu-quota", 50000, "--cpu-period=100000", job.id)
    assert (job.quota(), quota_in(job.envelope())) == (0.5, None)
    record = node.record(job.delete().id)
    assert (record["grant"]["cpus"], record["memory"]["limit_bytes"]) == (0.5, 64 << 20)


def test_a_refused_update_leaves_the_old_grant(node):
    node.configure(when_full="refuse")
    job, _ = node.start(shares=100), node.start(shares=100)
    before = job.cpus(), job.weight(), job.live()["grant"]
    for cpu, words in ({"shares": 200}, "full"), ({"cpus": "4000"}, "4000"), ({"cpus": "x"}, '"x"'):
        result = job.update(cpu=cpu, check=False)
        assert result.returncode != 0 and words in result.stderr
        assert (job.cpus(), job.weight(), job.live()["grant"]) == before


def test_an_ended_job_makes_room_before_its_supervisor_has_freed_its_cpus(node):
    node.configure(when_full="refuse")
    job = node.start(shares=100 * len(CPUS))
    assert node.summary()["containers"] == 1
    (supervisor,) = job.supervisors()
    with (node.state / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kill(job.pid)
        until((node.state / "ended" / job.run_key()).exists)
        kill(supervisor, signal.SIGSTOP)
        until(lambda: "T (stopped)" in read(f"/proc/{supervisor}/status"))
    try:
        assert len(node.start(shares=100).cpus()) == 1
    finally:
        kill(supervisor, signal.SIGCONT)


def test_the_first_matching_rule_wins_and_a_job_keeps_its_policy(node):
    node.configure(rules=[{"match": {"uid": 1000}, "placement": "shared"},
                          {"match": {"scheduler": "none"}, "mode": "off"}])
    user, exempt = node.start(uid=1000, shares=100), node.start(shares=100)
    assert exempt.rewritten() == exempt.spec
    node.configure()
    user.update(cpu={"shares": 200})
    assert [(row["id"], row["grant"]["placement"]) for row in node.rows("status")] == [(user.id, "shared")]


def test_status_draws_owners_and_borrowers(node):
    job = node.start(shares=100)
    node.start()
    text = node.cli("status").stdout
    assert "1 of 2 CPUs free" in text and "A owned" in text and "+ free, borrowed" in text
    assert job.id in text and "\x1b" not in text
    assert "\x1b[" in node.cli("status", "--color=always").stdout


@everywhere
@pytest.mark.v1
def test_a_delete_behind_our_back_frees_the_cpus(node):
    node.configure(when_full="refuse")
    job = node.start(shares=200)
    kill(*node.helpers("monitor"))
    node.call("delete", "--force", job.id, bare=True)
    assert node.start(shares=200).cpus() == BOTH
    assert node.record(job.id)["status"] == "finished"


def test_a_job_and_its_supervisor_killed_together_free_the_cpus(node):
    node.configure(when_full="refuse")
    job = node.start(shares=200)
    kill(*node.helpers("monitor"))
    kill(job.pid)
    assert node.start(shares=200).cpus() == BOTH


@pytest.mark.parametrize("damage", ["node", "topology", "runs/*", "everything"])
def test_damaged_state_is_rebuilt_and_jobs_keep_their_cpus(node, damage):
    node.configure(when_full="refuse")
    filler, job = node.start(shares=100), node.start(shares=100)
    filler.delete()
    own = job.cpus()
    if damage == "everything":
        shutil.rmtree(node.state)
        node.state.mkdir()
        until(lambda: job.run_key() in read(node.state / "node"))  # its supervisor has the only other copy
    for file in node.state.glob(damage):
        file.write_bytes(file.read_bytes()[:-9] + b"\0\xff")
    assert node.start(shares=100).cpus() == BOTH - own
    assert job.cpus() == own and "full" in node.bundle(shares=100).refusal()
    assert node.record(job.delete().id)["cpu"]["seconds"] is not None


def test_a_newly_reserved_cpu_is_vacated(node):
    job = node.start(shares=100)
    (own,) = job.cpus()
    node.configure(reserved_cpus=cpu_list([own, *CPUS[2:]]))
    node.start()
    assert job.cpus() == BOTH - {own}


def test_a_stopped_lock_holder_blocks_neither_kill_nor_delete(node):
    job = node.start(shares=100)
    holder = os.posix_spawnp("flock", ["flock", "--no-fork", str(node.state / "lock"), "sleep", "600"], {})
    try:
        until(lambda: run("flock", "-n", node.state / "lock", "true", check=False).returncode)
        kill(holder, signal.SIGSTOP)
        job.call("kill", "KILL")
        job.wait().call("delete")
    finally:
        kill(holder)
        os.waitpid(holder, 0)
    assert cpu_set(node.summary()["free"]) == BOTH
    assert node.record(job.id)["status"] == "finished"


def test_a_later_create_clears_away_what_no_delete_came_for(node):
    job = node.start("").wait()
    until(lambda: not node.helpers("monitor"))
    shutil.rmtree(node.root / job.id)
    os.utime(node.state / "ended" / job.run_key(), (0, time.time() - 60))
    node.bundle().create()
    assert not [each for each in node.leftovers() if job.run_key() in each]
