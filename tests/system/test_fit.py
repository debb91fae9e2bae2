"""`runslot fit` on a real pool. Most clusters get their finished runs from ads that a test adds to the history."""
import contextlib
import itertools
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.machine import HELPERS, SOURCE, read, run, until
from harness.pool import Pool
from harness.worker import HELD, IDLE, RUNNING

pytestmark = pytest.mark.heavy
SLOTS = """
NUM_CPUS = 16
MEMORY = 4096
START = TARGET.Unwelcome =!= true
PERIODIC_EXPR_INTERVAL = 1
MOUNT_UNDER_SCRATCH =
DAGMAN_USE_STRICT = 0
JOB_EPOCH_HISTORY = $(SPOOL)/epoch_history
"""
# It notes its slot's memory and its request, and fails in less than its argument says.
SCRIPT = """#!/bin/sh
memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
echo "$memory $(sed -n 's/^RequestMemory = //p' "$_CONDOR_JOB_AD")" >>"runs.$1"
while [ -e "linger.$1" ]; do sleep 0.2; done
[ "$memory" -ge "$2" ] || { [ -z "$3" ] || kill -"$3" $$; exit 1; }
"""
# Or a first run could get the slot that a second run has left.
OWN_SIZE = "requirements = TARGET.PartitionableSlot =?= true || TARGET.Memory == RequestMemory\n"
CHANGES_BY_ITSELF = {"ServerTime", "AutoClusterId", "AutoClusterAttrs", "LastRejMatchReason", "LastRejMatchTime",
                     "LastRejMatchNegotiator", "EditedClusterAttrs"}


@pytest.fixture(scope="module")
def pool(needs, packages, request):
    needs("debootstrap", "nsenter")
    with tempfile.TemporaryDirectory(prefix="runslot-fit-") as folder, \
            contextlib.closing(Pool(Path(folder), SLOTS, request.config.getoption("--condor"))) as pool:
        shutil.copy(HELPERS / "job", folder)
        (pool.folder / "script").write_text(SCRIPT)
        (pool.folder / "script").chmod(0o755)
        pool("useradd", "bob")
        pool.install(packages[".deb"])
        yield pool


@pytest.fixture(autouse=True)
def empty_queue(pool):
    yield
    pool("condor_rm", "-all", check=False)
    until(lambda: not pool.ads("condor_q", "-allusers"), pause=0.3)


def as_user(pool, *argv, user="alice", **options):
    return pool("runuser", "-u", user, "--", *argv, **options)


def submit(pool, jobs, more="", user="alice", queue=None):
    """Each job is what it needs, in MiB, and perhaps a signal to die of. None starts before `let_run`."""
    return int(as_user(pool, "condor_submit", "-terse", "-", user=user, input=(
        "executable = ./script\nshould_transfer_files = no\nrequest_memory = 1024\nrequest_disk = 1024\n"
        f"+Unwelcome = true\narguments = \"$(Cluster).$(Process) $(job)\"\n{OWN_SIZE}{more}\n"
        f"queue {queue or 'job'} from (\n" + "\n".join(jobs) + "\n)\n")).stdout.split(".")[0])


def let_run(pool, *which):
    pool("condor_qedit", *which, "Unwelcome", "false")


def add_runs(pool, cluster, needs=(100,) * 8, **others):
    pool.add_finished([pool.ad_as_written(cluster) | others], needs)


def fit(pool, *args, user="alice"):
    return pool.rows("fit", *args, user=user)


def values(pool, cluster, name="RequestMemory"):
    return pool("condor_q", "-allusers", cluster, "-af", name).stdout.split()


def as_written(pool, *which):
    """An attribute that is undefined counts as missing, as it does for HTCondor."""
    return [line for line in pool("condor_q", "-allusers", "-long", *which).stdout.split("\n")
            if line.partition(" = ")[0] not in CHANGES_BY_ITSELF and not line.endswith(" = undefined")]


def runs_of(pool, job):
    """The memory of each of its runs, which is also what its ad asked for as that run began."""
    runs = [line.split() for line in read(pool.folder / f"runs.{job}").splitlines()]
    assert all(memory == request for memory, request in runs), runs
    return [int(memory) for memory, _ in runs]


def wait_until_settled(pool, cluster):
    """Gives the reason of each job that stays held."""
    unsettled = "JobStatus != 5 || PeriodicRelease =?= true || PeriodicRemove =?= true"
    until(lambda: not pool.ads("condor_q", "-allusers", "-constraint", f"ClusterId == {cluster} && ({unsettled})"),
          pause=0.5)
    return [ad["HoldReason"] for ad in pool.queue(cluster)]


def exit_codes(pool, cluster):
    ads = pool.ads("condor_history", "-constraint", f"ClusterId == {cluster} && ProcId < 1000")
    return [ad.get("ExitCode") for ad in sorted(ads, key=lambda ad: ad["ProcId"])]


def test_it_proposes_applies_once_and_undoes(pool):
    cluster = submit(pool, ["100"] * 20, "max_retries = 2\nperiodic_release = NumJobStarts < 3")
    before = as_written(pool, cluster)
    add_runs(pool, cluster, [100] * 4)
    assert "too few runs" in fit(pool, cluster, "--apply")[0]["left_alone"]
    add_runs(pool, cluster, [100] * 14 + [900] * 2)
    (row,) = fit(pool, cluster)
    # 16 CPUs would do with 256M each, and 4 jobs fit as they are. A retry costs a whole run.
    assert (row["memory_bytes"] >> 20, row["expected_retries"], row["edited"]) == (256, 2, False)
    assert row["gain"] == pytest.approx(1 / (4 / 16 + 0.1), abs=0.01)
    assert f"runslot fit {cluster}" in pool.runslot("show", "--pool", cluster, user="alice").stdout
    assert "Nothing has changed" in pool.runslot("fit", cluster, user="alice").stdout
    assert as_written(pool, cluster) == before

    refused = pool.runslot("fit", cluster, "--apply", user="bob", check=False)
    assert refused.returncode == 1 and "may edit" in refused.stderr and as_written(pool, cluster) == before
    assert fit(pool, cluster, "--apply")[0]["edited"] and values(pool, cluster) == ["256"] * 20
    once = as_written(pool, cluster)
    assert 'RunslotFitNote = "runslot fit: 256M' in "".join(once)
    assert not fit(pool, cluster, "--apply")[0]["edited"] and as_written(pool, cluster) == once

    add_runs(pool, cluster, [300] * 30)
    assert fit(pool, "--all", "--apply")[0]["edited"] and values(pool, cluster) == ["384"] * 20
    pool.runslot("fit", cluster, "--undo", user="alice")
    assert as_written(pool, cluster) == before


def test_an_edit_that_the_schedd_refuses_in_part_changes_nothing(pool):
    add_runs(pool, cluster := submit(pool, ["100"], "max_retries = 2"))
    before = as_written(pool, cluster)
    with pool.site_config("PROTECTED_JOB_ATTRS = RequestMemory"):
        pool("condor_reconfig")
        until(lambda: pool("condor_config_val", "-schedd", "PROTECTED_JOB_ATTRS", check=False).stdout.count("Request"))
        refused = pool.runslot("fit", cluster, "--apply", user="alice", check=False)
    assert refused.returncode == 1 and "RequestMemory" in refused.stderr
    assert as_written(pool, cluster) == before


def test_a_kill_at_any_point_leaves_each_job_as_it_was_or_with_its_whole_way_back(pool, needs):
    needs("strace")
    add_runs(pool, cluster := submit(pool, ["100"] * 3, "max_retries = 2"))
    before = as_written(pool, cluster)
    edits_cut_short = 0
    for message in itertools.count(1):  # Each process dies as it sends this one.
        killed = run("strace", "-f", "-o", "/dev/null", "-e", "trace=sendto", "-e",
                     f"inject=sendto:signal=KILL:when={message}", *pool.command("runslot", "fit", cluster, "--apply"),
                     check=False)
        edits_cut_short += "condor_qedit gives no reason" in killed.stderr
        if killed.returncode == 0 or as_written(pool, cluster) != before:
            break
    assert edits_cut_short > 1  # or none was killed before its commit
    assert values(pool, cluster) == ["256"] * 3 and not fit(pool, cluster, "--apply")[0]["edited"]


def test_a_job_that_fails_in_any_way_runs_again_with_its_own_request(pool):
    plain = submit(pool, ["100", "900", "900 SEGV", "2000"])
    held_on_exit = submit(pool, ["900", "2000"], "on_exit_hold = ExitCode != 0\nperiodic_remove = JobStatus == 5")
    retried = submit(pool, ["900", "2000"], "max_retries = 1")
    released = submit(pool, ["2000"], "on_exit_hold = ExitCode != 0\nperiodic_release = MY.NumJobStarts < 2")
    by_usage = submit(pool, ["900"], "request_memory = ifThenElse(MemoryUsage =?= undefined, 1024, MemoryUsage * 2)")
    clusters = plain, held_on_exit, retried, released, by_usage
    for cluster in clusters:
        add_runs(pool, cluster)
    assert [row["edited"] for row in fit(pool, "--all", "--apply")] == [True] * 5
    let_run(pool, "alice")
    held = [wait_until_settled(pool, cluster) for cluster in clusters]
    assert list(map(len, held)) == [0, 0, 0, 1, 0], held
    assert [runs_of(pool, f"{plain}.{proc}") for proc in range(4)] == [[256]] + [[256, 1024]] * 3
    assert exit_codes(pool, plain) == [0, 0, 0, 1]
    assert [runs_of(pool, f"{held_on_exit}.{proc}") for proc in range(2)] == [[256, 1024]] * 2
    # The first run costs none of the owner's tries.
    assert [runs_of(pool, f"{retried}.{proc}") for proc in range(2)] == [[256, 1024], [256, 1024, 1024]]
    assert runs_of(pool, f"{released}.0") == [256, 1024, 1024]
    assert runs_of(pool, f"{by_usage}.0") == [256, 1024]


def test_a_slot_that_turns_a_job_away_does_not_cost_it_its_first_run(pool):
    add_runs(pool, cluster := submit(pool, ["100", "900"]))
    fit(pool, cluster, "--apply")
    pool("condor_qedit", cluster, "NumShadowStarts", "1")  # which is all that such a start leaves
    fit(pool, cluster, "--undo")
    assert values(pool, cluster) == ["1024"] * 2
    assert fit(pool, cluster, "--apply")[0]["waiting"] == 2
    let_run(pool, cluster)
    assert wait_until_settled(pool, cluster) == []
    assert [runs_of(pool, f"{cluster}.{proc}") for proc in range(2)] == [[256], [256, 1024]]


def test_shadows_that_reconnect_leave_the_way_back_and_no_job_is_released_for_ever(pool):
    add_runs(pool, cluster := submit(pool, ["900"], "on_exit_hold = ExitCode != 0"))
    add_runs(pool, broken := submit(pool, ["100"], "should_transfer_files = yes\ntransfer_input_files = missing"))
    fit(pool, "--all", "--apply")
    (linger := pool.folder / f"linger.{cluster}.0").touch()
    let_run(pool, "alice")
    until((pool.folder / f"runs.{cluster}.0").exists, pause=0.3)
    pool("condor_qedit", cluster, "NumShadowStarts", "4")  # as after three restarts of the schedd
    linger.unlink()
    assert wait_until_settled(pool, cluster) == [] and runs_of(pool, f"{cluster}.0") == [256, 1024]
    assert len(wait_until_settled(pool, broken)) == 1 and values(pool, broken, "NumHolds") == ["4"]


def test_jobs_that_could_end_worse_are_left_alone_with_the_reason(pool):
    cases = {"periodic_remove = NumJobStarts > 1": "periodic_remove reads \"NumJobStarts\"",
             "periodic_remove = MemoryUsage > RequestMemory": "periodic_remove reads \"RequestMemory\"",
             "requirements = NumJobStarts == 0": "requirements reads",
             "on_exit_remove = NumJobCompletions >= 3": "on_exit_remove reads",
             "request_memory = 1024 * (1 + (NumHolds ?: 0))": "request_memory reads",
             "request_memory = TARGET.Memory": "not known until they are matched",
             "request_cpus = 4": "memory does not limit",
             "+RunslotFit = false": "opt out",
             '+RoutedFromJobId = "7.0"': "pilots",
             "universe = parallel\nmachine_count = 1\nhold = true": "parallel"}
    for more in cases:
        add_runs(pool, submit(pool, ["100"], more))
    before = as_written(pool)
    for row, reason in zip(fit(pool, "--all", "--apply"), cases.values(), strict=True):
        assert reason in row["left_alone"]
    assert as_written(pool) == before

    add_runs(pool, cluster := submit(pool, ["100"]))
    for policy, is_safe in ("ResidentSetSize > 2048 * RequestMemory", False), ("JobRunCount > 10", True):
        with pool.site_config(f"SYSTEM_PERIODIC_REMOVE = $(SITE_POLICY)\nSITE_POLICY = {policy}"):
            pool("condor_reconfig")
            until(lambda: policy in pool("condor_config_val", "-schedd", "SITE_POLICY", check=False).stdout)
            assert fit(pool, cluster, "--apply")[0]["edited"] == is_safe
    as_user(pool, "condor_qedit", cluster, "RunslotFit", "false")
    fit(pool, "--all", "--apply", user="root")
    assert values(pool, cluster, "unparse(RequestMemory)") == ["1024"]


def test_running_jobs_are_left_alone_and_their_old_claims_go(pool):
    cluster = submit(pool, ["100"] * 8, "requirements = true")
    add_runs(pool, cluster)
    lingering = [pool.folder / f"linger.{cluster}.{proc}" for proc in range(4)]
    for file in lingering:
        file.touch()
    let_run(pool, cluster)
    until(lambda: all((pool.folder / f"runs.{cluster}.{proc}").exists() for proc in range(4)), pause=0.3)
    until(lambda: pool.ads("condor_q", "-allusers", "-constraint", "time() > JobStartDate + 1 && ProcId == 3"))
    (row,) = fit(pool, cluster, "--apply")
    assert (row["waiting"], row["started"]) == (4, 4)
    assert [(ad["JobStatus"], "RunslotFitMemory" in ad) for ad in pool.queue(cluster)] \
        == [(RUNNING, False)] * 4 + [(IDLE, True)] * 4
    for file in lingering:
        file.unlink()
    wait_until_settled(pool, cluster)
    assert [runs_of(pool, f"{cluster}.{proc}") for proc in range(8)] == [[1024]] * 4 + [[256]] * 4


def test_jobs_that_materialize_later_are_covered(pool):
    cluster = submit(pool, ["100", "900", "100", "900", "2000"], "max_materialize = 2")
    until(lambda: len(pool.queue(cluster)) == 2, pause=0.3)
    before = as_written(pool, cluster), as_written(pool, "-factory", cluster)
    add_runs(pool, cluster)
    assert fit(pool, cluster, "--apply")[0]["to_come"] == 3 and not fit(pool, cluster, "--apply")[0]["edited"]
    fit(pool, cluster, "--undo")
    assert (as_written(pool, cluster), as_written(pool, "-factory", cluster)) == before
    fit(pool, cluster, "--apply")
    # Those that get a request or a policy of their own from their line of the submit file keep it.
    mixed = submit(pool, ["1024 100", "2048 2000"], "max_materialize = 1\nrequest_memory = $(size)", queue="size, job")
    ruled = submit(pool, ["1 100", "2 900"], "max_materialize = 1\non_exit_remove = ExitCode != $(code)",
                   queue="code, job")
    for each in mixed, ruled:
        until(lambda: pool.queue(each), pause=0.3)
        add_runs(pool, each)
        assert fit(pool, each, "--apply")[0]["edited"]
    for each in cluster, mixed, ruled:
        let_run(pool, each)
    until(lambda: [len(exit_codes(pool, each)) for each in (cluster, mixed, ruled)] == [5, 2, 2], pause=0.5)
    assert [runs_of(pool, f"{cluster}.{proc}") for proc in range(5)] == [[256], [256, 1024]] * 2 + [[256, 1024]]
    assert [runs_of(pool, f"{mixed}.{proc}") for proc in range(2)] == [[256], [2048]]
    assert [runs_of(pool, f"{ruled}.{proc}") for proc in range(2)] == [[256], [1024]]


def test_undoing_a_factory_leaves_a_running_job_its_way_back(pool):
    cluster = submit(pool, ["900", "100"], "max_materialize = 1\non_exit_hold = ExitCode != 0")
    until(lambda: pool.queue(cluster), pause=0.3)
    add_runs(pool, cluster)
    fit(pool, cluster, "--apply")
    (linger := pool.folder / f"linger.{cluster}.0").touch()
    let_run(pool, cluster)
    until((pool.folder / f"runs.{cluster}.0").exists, pause=0.3)
    fit(pool, cluster, "--undo")
    linger.unlink()
    until(lambda: exit_codes(pool, cluster) == [0, 0], pause=0.5)
    assert [runs_of(pool, f"{cluster}.{proc}") for proc in range(2)] == [[256, 1024], [1024]]


def test_like_nodes_of_a_dag_are_one_cluster_and_no_other_user_has_a_say(pool):
    (pool.folder / "node.sub").write_text("executable = $(program)\nrequest_memory = 1024\n+Unwelcome = true\nqueue\n")
    (pool.folder / "all.dag").write_text("".join(f'JOB n{number} node.sub\nVARS n{number} program="{program}"\n'
                                                 for number, program in enumerate(["script"] * 3 + ["job"])))
    dag = int(re.search(r"cluster (\d+)", as_user(pool, "condor_submit_dag", "all.dag").stdout)[1])
    nodes = until(lambda: len(ads := pool.ads("condor_q", "alice", "-constraint", f"DAGManJobId == {dag}")) == 4
                  and sorted((ad["Cmd"].endswith("job"), ad["ClusterId"]) for ad in ads), pause=0.5)
    scripts, other = [cluster for _, cluster in nodes[:3]], nodes[3][1]
    intruder = submit(pool, ["100"], f"+DAGManJobId = {dag}", user="bob")
    add_runs(pool, scripts[0], [1] * 50, Owner='"bob"', ClusterId=intruder)
    assert "too few runs" in fit(pool, scripts[1])[0]["left_alone"]
    for number in range(6):
        add_runs(pool, scripts[0], [300], ClusterId=1000 + number)
    (row,) = fit(pool, scripts[1], "--apply")
    assert (row["cluster"], row["dag"], row["waiting"]) == (str(dag), True, 3)
    assert [values(pool, cluster) for cluster in (*scripts, other, intruder)] == [["384"]] * 3 + [["1024"]] * 2
    assert [row["owner"] for row in fit(pool, "--all", user="bob")] == ["bob"]


def test_the_submit_lines_of_show_have_the_same_way_back(pool):
    cluster = submit(pool, ["100"], "request_memory = 1000")
    add_runs(pool, cluster, [200] * 21 + [900] * 2)
    said = pool.runslot("show", "--pool", cluster, user="alice").stdout
    lines = re.search(r"(?m)^  request_memory = ifThenElse.*\n.*\n.*\n", said)[0]
    assert lines.splitlines()[1].strip() in read(SOURCE / "docs/fit.md")
    let_run(pool, next_time := submit(pool, ["200", "900"], lines.replace("1000", "1024")))
    wait_until_settled(pool, next_time)
    assert [runs_of(pool, f"{next_time}.{proc}") for proc in range(2)] == [[256], [256, 1024]]


def test_real_runs_size_a_cluster_and_a_job_that_is_killed_for_memory_comes_back(pool):
    cluster = pool.submit(["1 allocate 20 sleep 2"] * 6 + ["1 allocate 350", "1 allocate 700"],
                          OWN_SIZE + "request_memory = 512\n+Unwelcome = $(Process) >= 6")
    until(lambda: len(exit_codes(pool, cluster)) == 6, pause=0.5)
    assert fit(pool, cluster, "--apply")[0]["memory_bytes"] == 256 << 20
    let_run(pool, cluster)
    until(lambda: [(ad["JobStatus"], ad["NumShadowStarts"]) for ad in pool.queue(cluster)
                   if "NumShadowStarts" in ad] == [(HELD, 2)] and len(exit_codes(pool, cluster)) == 7, pause=0.5)
    (ad,) = pool.ads("condor_history", f"{cluster}.6")
    has_own_retry = "TransformOnEvict" in ad
    assert (ad["ExitCode"], ad["MemoryProvisioned"], ad.get("NumHolds", 0)) == (0, 512, 0 if has_own_retry else 1)
    assert has_own_retry == ("Version: 25." in ad["CondorVersion"])

    until(lambda: pool("condor_status", "-af", "Memory").stdout.split() == ["4096"], pause=0.5)  # no slot is stuck

    offer = re.search(r"condor_qedit .*", pool.runslot("fit", cluster, user="alice").stdout)[0]
    assert f"{cluster}.7 RequestMemory 1024 " in offer
    as_user(pool, "sh", "-c", offer)
    until(lambda: exit_codes(pool, cluster) == [0] * 8, pause=0.5)
