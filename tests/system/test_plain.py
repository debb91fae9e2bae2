"""HTCondor's plain and Apptainer jobs, on the emulated worker node. The tests share it, in this order."""
import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from harness.loans import holding, plant_loan
from harness.machine import (SOURCE, V2, cgroups_of, cpu_seconds_in, cpu_set, kill, read, run, until, uptime,
                             wait_for_exit, weight_in)
from harness.pool import DEDICATED, PARALLEL, assert_same_figures
from harness.worker import (APPTAINER, COMPLETED, CONFIG, DOCKER, EXECUTE, HELD, IDLE, IMAGE, JOB, ON_HOLD, RUNNING,
                            SHARE, TERMINATED, WITH_APPTAINER, Worker, ads, assert_timer_is_off_until_enabled,
                            envelopes, pids_of, rows)

pytestmark = pytest.mark.plain
ROUNDING = 0.001  # of a record's figures
FOR_THE_STARTD = Path("/run/runslot/condor")  # the cron job prints each file in it
OUT_OF_MEMORY = 34

# As much of NVIDIA's driver as HTCondor needs to hide a device.
A_GPU = """
mknod -m 666 /dev/nvidia0 c 195 0
mknod -m 666 /dev/nvidiactl c 195 255
mount -t tmpfs driver /proc/driver
mkdir -p /proc/driver/nvidia/gpus/0
printf 'Model: None\\nGPU UUID: GPU-1\\nDevice Minor: 0\\n' >/proc/driver/nvidia/gpus/0/information
"""
PROBE = f"""
printf '[%s]' "$@"; echo
env | sort; ls /proc/self/fd; cat /proc/self/limits /proc/self/oom_score_adj; umask; nice
grep -E '^(SigBlk|SigIgn|NoNewPrivs|Cap|Groups)' /proc/self/status
echo setuid $({SHARE}/setuid-id -u)
cat /dev/nvidia0 2>&1
own=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
for at in $own $own/..; do
  mkdir $at/pilot 2>/dev/null && echo $$ >$at/pilot/cgroup.procs && echo in a cgroup of its own && break
done
exit 3
"""


def faults():
    """The marks that close the gate. A change of the config makes one lapse."""
    return [mark for mark in Path("/run/runslot").glob("*fault") if mark.stat().st_mtime > CONFIG.stat().st_mtime]


def what_jobs_notice(worker):
    def script(text, more=""):
        return f"\"'a b' '' c\"\nexecutable = {worker.script(text)}\n{more}"
    cases = {
        "probe": script(PROBE, 'environment = "LD_LIBRARY_PATH=/x BASH_ENV=/y TMPDIR=/z"'),
        "signal": script("kill -SEGV $$"),
        "memory": 'allocate 400 sleep 1\n+HookKeyword = "RUNSLOT"',
        "no interpreter": script("#!/nowhere\n"),
        "checkpoint": script("[ -e state ] && exec echo resumed; touch state; exit 85",
                             "should_transfer_files = yes\ncheckpoint_exit_code = 85\n"
                             "transfer_checkpoint_files = state\ntransfer_output_files = \"\""),
        "soft kill": script("trap 'echo got USR1; exit' USR1; echo ready now; sleep 600 & wait", "kill_sig = SIGUSR1"),
    }
    jobs = dict(zip(cases, worker.submit(*cases.values())))
    jobs["soft kill"].said("ready")
    run("condor_rm", jobs["soft kill"].id)
    noticed = {}
    for name, job in jobs.items():
        ad = job.outcome()
        output = re.sub(r"(?m)(dir_|slot1_|STARTER_PID=|^_CONDOR_ANCESTOR_)[0-9=:]+", r"\1", read(job.output))
        noticed[name] = {"output": sorted(output.splitlines()), "held": ad["JobStatus"] == HELD,
                         "exit": [ad.get(key) for key in ("ExitCode", "ExitSignal")],
                         "out of memory": ad.get("HoldReasonCode") == OUT_OF_MEMORY,
                         "errno": name == "no interpreter" and ad.get("HoldReasonSubCode")}
    return noticed, jobs


@pytest.fixture(scope="module")
def site(request):
    """Runs some jobs on the node as it was, and then sets runslot up."""
    worker = Worker(request.config.getoption("--condor"))
    shutil.copy("/usr/bin/id", SHARE / "setuid-id")
    (SHARE / "setuid-id").chmod(0o4755)
    run("sh", "-ec", A_GPU)
    run("runslot", "setup", "docker")
    run("start-docker")
    worker.start()
    try:
        (worker.earlier,) = worker.submit("sleep 2")  # HTCondor counts whole seconds, so a brief job may have none
        worker.before = what_jobs_notice(worker)[0]
        worker.earlier.outcome()
        worker.clear()
        run("runslot", "setup", "htcondor")
        run("condor_reconfig")
        until(lambda: worker.machine().get("RunslotOpen"), pause=1)
        yield worker
    finally:
        run("systemctl", "stop", "condor", "docker", "docker.socket")
        run("sh", "-c", "rm /dev/nvidia0 /dev/nvidiactl; umount /proc/driver")
        for what in "htcondor", "docker":
            run("runslot", "setup", what, "--undo")


@pytest.fixture
def worker(site):
    yield site
    site.configure()
    site.clear()


@contextlib.contextmanager
def site_setting(text):
    """A starter reads it as it starts."""
    file = Path("/etc/condor/config.d/50-site.conf")
    file.write_text(text)
    try:
        yield file
    finally:
        file.unlink()


@contextlib.contextmanager
def other_slots(text, ready, count=1):
    """Restarts the startd with these settings, and waits until so many of its slots are open and `ready`."""
    with site_setting(text) as file:
        run("condor_restart", "-fast", "-daemon", "startd")
        until(lambda: len(ads("condor_status", "-constraint", f"RunslotOpen && {ready}")) == count, pause=1)
        yield file


@contextlib.contextmanager
def stopped(pids):
    for pid in pids:
        kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            kill(pid, signal.SIGCONT)


def startd_would_hold(job):
    """What the startd's policy makes of the job's slot, once it has read all that runslot has published so far."""
    mark, number = FOR_THE_STARTD / "mark", time.monotonic_ns()
    FOR_THE_STARTD.mkdir(exist_ok=True)
    (SHARE / "mark").write_text(f"Mark = {number}\n- mark update:true\n")
    shutil.move(shutil.copy(SHARE / "mark", mark.with_name(".mark")), mark)
    policy = run("condor_config_val", "-startd", "WANT_HOLD").stdout.strip()
    slot = ["condor_status", "-direct", "node.test", "-constraint", f'JobId =?= "{job.id}" && Mark =?= {number}']
    try:
        return until(lambda: ON_HOLD in job.events() or run(*slot, "-af", policy).stdout, pause=0.5) != "false\n"
    finally:
        mark.unlink()


@contextlib.contextmanager
def a_window(*flags):
    holder = subprocess.Popen(["runslot", "exclusive", *flags, "--", "sh", "-c", "echo open; read -r _"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        yield holder
    finally:
        holder.communicate(b"\n")


class Arrivals:
    """Jobs that have passed HTCondor's gate, and wait just before they reach ours, as in a long transfer."""

    def __init__(self, worker, *jobs):
        self.go = worker.signal_file()
        before = worker.script(f"touch {self.go}.$$; exec {JOB} await {self.go}")
        self.jobs = worker.submit(*(f'{job}\n+PreCmd = "{before}"' for job in jobs))
        until(lambda: len(list(SHARE.glob(f"{self.go.name}.*"))) == len(jobs), pause=0.5)


def post_command(worker):
    """A line for a submit file, the file that shows that the job has ended, and the one that lets the starter go on."""
    ended, go = worker.signal_file(), worker.signal_file()
    script = worker.script(f"touch {ended}; exec {JOB} await {go}")
    return f'+PostCmd = "{script}"', ended, go


def processes_of(job, state="running"):
    """Its starter, supervisor and first process."""
    key = job.live(state)["run"]
    (first,) = [pid for pid in pids_of("job|runslot-job") if key in read(f"/proc/{pid}/cgroup")]
    starter = int(read(f"/proc/{first}/stat").split()[3])
    supervisor = int(re.search(r"TracerPid:\s+(\d+)", read(f"/proc/{starter}/status"))[1])
    return {"starter": starter, "supervisor": supervisor, "first": first}


def advice_in_ad(job):
    return run("condor_q", job.id, "-af", "RunslotCauseUsage", "RunslotAdvisedMemoryUsage").stdout.split()


@pytest.mark.v1
def test_a_job_notices_nothing_but_its_grant(worker):
    after, jobs = what_jobs_notice(worker)
    assert after == worker.before
    assert {"[a b][][c]", "setuid 0", "NoNewPrivs:\t0", "LD_LIBRARY_PATH=/x"} <= set(after["probe"]["output"])
    assert "cat: /dev/nvidia0: Operation not permitted" in after["probe"]["output"]
    assert ("in a cgroup of its own" in after["probe"]["output"]) == V2
    assert (after["probe"]["exit"], after["signal"]["exit"]) == ([3, None], [None, signal.SIGSEGV])
    assert after["memory"]["out of memory"] and after["no interpreter"]["errno"] == 2
    assert after["checkpoint"]["output"] == ["resumed"] and "got USR1" in after["soft kill"]["output"]
    records = {name: record for name, job in jobs.items() for (record,) in [job.records()]}
    assert [records[name]["exit_code"] for name in ("probe", "signal", "checkpoint")] == [3, 139, 0]
    assert records["memory"]["memory"]["oom_kills"] > 0 and records["no interpreter"]["status"] == "failed"
    assert_same_figures(jobs["probe"].in_pool(), records["probe"])
    assert jobs["memory"].in_pool()["memory"]["verdict"] == "oom"
    # The starter may report this hold before it reads our last figures. So the record promises nothing, and
    # the ad calls only the last ones final.
    held = jobs["memory"].ad()
    assert records["memory"]["job"]["delivered"] is False
    assert not held.get("RunslotFinalUsage") or held["RunslotCpuSecondsUsage"] == records["memory"]["cpu"]["seconds"]


@pytest.mark.thorough
def test_a_job_that_is_held_for_memory_after_an_update_has_advice(worker):
    go = worker.signal_file()
    (job,) = worker.submit(f"await {go} allocate 400")
    until(lambda: advice_in_ad(job)[-1] == "256", pause=1)
    go.touch()
    assert job.outcome()["HoldReasonCode"] == OUT_OF_MEMORY and advice_in_ad(job) == ["memory", "512"]
    run("condor_rm", job.id)
    until(lambda: run("condor_history", job.id, "-af", "RunslotAdvisedMemoryUsage").stdout == "512\n", pause=1)


@pytest.mark.v1
def test_plain_and_docker_jobs_share_one_pool(worker):
    with site_setting("STARTER_UPDATE_INTERVAL = 3\nSTARTER_INITIAL_UPDATE_INTERVAL = 3"):
        busy, wide, docker = worker.submit("perf cpus burn 0.1 sleep 600",
                                           "cpus sleep 600\nrequest_cpus = 2",
                                           f"cpus burn 0.1 sleep 600\nrequest_cpus = 2\n{DOCKER}")
        cpus = [job.cpus() for job in (busy, wide, docker)]
    assert list(map(len, cpus)) == [1, 2, 2] and len(set.union(*cpus)) == 5
    live = [job.live() for job in (busy, wide, docker)]
    assert [cpu_set(row["grant"]["cpuset"]) for row in live] == cpus and len(rows("status")) == 3
    assert [(row["kind"], row["job"]["owner"]) for row in live] == [("plain", "alice")] * 2 + [("container", "alice")]
    assert busy.said("own") == "filtered"

    # Under systemd, a reload rewrites the cgroups that it takes for its own.
    run("systemctl", "daemon-reload")
    first = processes_of(wide)["first"]
    assert os.sched_getaffinity(first) == cpus[1]
    leaf = cgroups_of(first)["" if V2 else "memory"]
    limits = [read(at / ("memory.max" if V2 else "memory.limit_in_bytes")) for at in (leaf, leaf.parent)]
    assert f"{256 << 20}\n" in limits

    for job in busy, docker:
        until(lambda: job.ad().get("RunslotCpuSecondsUsage", 0) > 0, pause=2)
    # The startd then advertises at once, and not within two minutes. But the starters go back to a report a minute.
    run("condor_reconfig")
    until(lambda: worker.machine()["RunslotFreeCpus"] == 3, pause=1)
    running = busy.in_pool()
    assert 0 < running["cpu"]["seconds"] <= cpu_seconds_in(busy.envelope()) + 1e-6  # cgroup v1 counts nanoseconds
    assert (running["status"], running["measured_by"], running["run"]) == ("running", "runslot", live[0]["run"])
    run("condor_rm", "-all")
    assert [len(job.wait().records()) for job in (busy, wide, docker)] == [1, 1, 1]


@pytest.mark.thorough
def test_an_apptainer_job_gets_the_same(worker):
    if not APPTAINER.exists():
        pytest.skip(f"needs {APPTAINER}, from conda-forge")
    go = worker.signal_file()
    with site_setting(WITH_APPTAINER):
        jobs = worker.submit(f"cpus await {go}", f"cpus sleep 600\n{DOCKER}",
                             f"perf cpus burn 0.5 await {go} open /etc/debian_version\nrequest_cpus = 2\n"
                             f"container_image = {IMAGE}/\ntransfer_container = false\n"
                             "should_transfer_files = yes\nstream_output = true")
        cpus = [job.cpus() for job in jobs]
    assert len(set.union(*cpus)) == 4 and [cpu_set(job.live()["grant"]["cpuset"]) for job in jobs] == cpus
    go.touch()
    ad, (record,) = jobs[2].outcome(), jobs[2].records()
    assert (jobs[2].said("own"), jobs[2].said("open"), record["kind"]) == ("filtered", "fails", "plain")
    assert ad["RunslotCpuSecondsUsage"] == record["cpu"]["seconds"] >= 0.5


@pytest.mark.v1
def test_short_jobs_have_their_true_usage_in_the_history(worker, request):
    jobs = worker.submit(*["burn 0.2 report"] * (20 if V2 and request.config.getoption("--all") else 4))
    for job in jobs:
        job.wait()
    cluster = jobs[0].id.split(".")[0]
    until(lambda: len(ads("condor_history", cluster)) == len(jobs), pause=1)
    history = ads("condor_history", cluster)
    worker.clear()
    records, in_pool = ({record["job"]["id"]: record for record in rows("history", "--job", cluster, *flags)}
                        for flags in ([], ["--pool"]))
    for ad in history:
        record, own = records[f"{cluster}.{ad['ProcId']}"], jobs[ad["ProcId"]].said("cpu")
        assert_same_figures(in_pool[record["job"]["id"]], record)
        assert (record["suspended_seconds"], ad["RunslotFinalUsage"]) == (0, 1)
        assert ad["RunslotCpuSecondsUsage"] == record["cpu"]["seconds"] >= own - ROUNDING and record["job"]["delivered"]


@pytest.mark.v1
def test_a_record_has_the_kernels_last_total(worker):
    """Its PostCmd keeps the envelope there after the job has ended."""
    line, ended, go = post_command(worker)
    (job,) = worker.submit(f"burn 0.2\n{line}")
    until(ended.exists, pause=0.5)
    (total,) = map(cpu_seconds_in, envelopes())
    go.touch()
    (record,) = job.records()
    assert record["cpu"]["seconds"] + record["cpu"]["setup_seconds"] == approx(total, abs=2 * ROUNDING)


def test_the_startd_cannot_replace_a_jobs_last_figures(worker):
    """Its PostCmd keeps the starter from reading them, while the startd writes its own file again."""
    (line, ended, go), grow = post_command(worker), worker.signal_file()
    (job,) = worker.submit(f"await {grow} allocate 100\nshould_transfer_files = yes\n{line}")
    job.live()
    grow.touch()
    until(ended.exists, pause=0.5)
    (file,) = Path("/var/lib/condor/execute").rglob(".update.ad")
    before = file.stat().st_mtime_ns
    run("condor_update_machine_ad", "/dev/stdin", input="Nudged = true\n")
    until(lambda: "for writing update ad" in read("/var/log/condor/StartLog") or file.stat().st_mtime_ns != before)
    assert file.stat().st_mtime_ns == before
    go.touch()
    assert_same_figures(job.wait().outcome() and job.in_pool(), job.records()[0])
    assert not (SHARE / ".update.ad.tmp").exists()


def test_a_job_keeps_its_figures_and_its_name_whatever_it_does(worker):
    go = worker.signal_file()
    locked = worker.script(f"{JOB} await {go} burn 0.2; chmod 500 $_CONDOR_SCRATCH_DIR")
    (job,) = worker.submit(f"x\nexecutable = {locked}")
    (foreign,) = worker.submit('cpus\n+AccountingGroup = "caf\udce9.alice"')
    job.live()
    go.touch()
    assert job.outcome()["RunslotCpuSecondsUsage"] == job.records()[0]["cpu"]["seconds"] >= 0.2
    foreign.cpus()
    worker.clear()
    assert [(record["job"]["owner"], record["job"]["group"]) for record in rows("history", "--job", foreign.id)] == \
        [("alice", "caf\ufffd")]


@pytest.mark.thorough
def test_figures_reach_a_scratch_folder_that_only_the_starter_can_see(worker):
    """As one on LVM, from HTCondor 24.3."""
    setup = Path("/etc/condor/config.d/99-runslot.conf")
    text = setup.read_text()
    real = re.search(r"RUNSLOT_REAL_STARTER = (.*)", text)[1]
    hiding = worker.script("""#!/bin/bash
        exec unshare --mount bash -c 'mount -t tmpfs -o mode=755,uid=$(id -u condor) lvm $_CONDOR_EXECUTE &&
                                      exec "$@"' bash %s "$@" """ % real)
    go = worker.signal_file()
    setup.write_text(text.replace(f"= {real}", f"= {hiding}"))
    try:
        with site_setting("STARTER_UPDATE_INTERVAL = 3\nSTARTER_INITIAL_UPDATE_INTERVAL = 3"):
            (job,) = worker.submit(f"burn 0.3 cpus await {go} burn 0.3")
            job.cpus()
    finally:
        setup.write_text(text)
    assert not list(Path("/var/lib/condor/execute").glob("dir_*"))
    (early,) = until(lambda: [ad for ad in [job.ad()] if "RunslotCpuSecondsUsage" in ad], pause=2)
    assert early["RunslotFinalUsage"] == 0
    go.touch()
    assert job.outcome()["RunslotCpuSecondsUsage"] == job.records()[0]["cpu"]["seconds"] >= 0.6


def test_a_hold_never_reaches_the_next_job_of_the_claim(worker):
    go, whole_node = worker.signal_file(), "request_cpus = 20"
    # Until the startd hears of the hold, its file stays.
    with stopped(pids_of("runslot")):
        bad, good = worker.submit(f"x\nexecutable = {worker.script('#!/nowhere')}\n{whole_node}",
                                  f"await {go}\n{whole_node}")
        (hold,) = until(lambda: list(map(read, FOR_THE_STARTD.glob("[!.]*.hold"))), pause=0.5)
    run("condor_rm", bad.id)
    assert good.live()["job"]["slot"] in hold and "RunslotHoldTime" in hold
    # As if the next job had begun in the very second of the hold.
    late = FOR_THE_STARTD / "late"
    late.write_text(re.sub(r"\b\d{10}\b", str(int(time.time())), hold))
    late.chmod(0o644)
    try:
        assert not startd_would_hold(good)
    finally:
        late.unlink()
    go.touch()
    assert good.outcome()["JobStatus"] == COMPLETED


@pytest.mark.thorough
def test_a_busy_job_has_its_cpus_usage(worker):
    (job,) = worker.submit("workers 2 2 report\nrequest_cpus = 2")
    ad, (record,) = job.outcome(), job.records()
    assert ad["CpusUsage"] == approx(record["cpu"]["average"])
    assert ad["CpusUsage"] >= job.said("cpu") / record["wall_seconds"] - 2 * ROUNDING


@pytest.mark.v1
def test_both_kinds_are_weighed_on_one_scale(worker):
    """Weights count only among siblings. `bench/plain shares` measures what they come to."""
    worker.configure(placement="shared", reserved_cpus="0-6")
    jobs = worker.submit(*(f"cpus sleep 600\nrequest_cpus = {cpus}" for cpus in (8, 1)))
    names = [run("docker", "run", "-d", "--network=none", f"--cpu-shares={shares}", "busybox:node", "sleep",
                 600).stdout.strip() for shares in (800, 100)]
    try:
        pids = run("docker", "inspect", "--format", "{{.State.Pid}}", *names).stdout.split()
        assert [job.cpus() for job in jobs] + [os.sched_getaffinity(int(pid)) for pid in pids] == [{7}] * 4
        folders = [job.envelope("cpu") for job in jobs] + [cgroups_of(pid)["" if V2 else "cpu"].parent for pid in pids]
        assert [weight_in(folder) for folder in folders] == [800, 100, 800, 100]
        # On cgroup v1 Docker's default driver is cgroupfs, which keeps its containers in a parent of their own.
        assert len({folder.parent for folder in folders}) == (1 if V2 else 2)
    finally:
        run("docker", "rm", "-f", *names)


@pytest.mark.v1
def test_a_window_freezes_jobs_and_holds_arrivals_and_both_can_be_ended(worker):
    restless = f"await {worker.signal_file()}"  # it looks for the file fifty times a second
    stubborn = f"x\nexecutable = {worker.script(f'trap : TERM; {JOB} {restless}')}"
    busy, removed, vacated = worker.submit(restless, stubborn, stubborn)
    folders = [job.envelope() for job in (busy, removed, vacated)]
    arrivals = Arrivals(worker, "cpus", "cpus", "cpus")
    began = uptime()
    with a_window("--freeze") as holder:
        holder.stdout.readline()
        opened, before = uptime(), list(map(cpu_seconds_in, folders))
        arrivals.go.touch()
        for job in arrivals.jobs:
            job.live("waiting")
        assert list(map(cpu_seconds_in, folders)) == before
        run("condor_rm", removed.id, arrivals.jobs[0].id)
        run("condor_vacate_job", vacated.id, arrivals.jobs[1].id)
        # HTCondor itself would wait ten minutes for each.
        until(lambda: len(pids_of("condor_starter")) == 2, pause=1)
        assert [job.found() for job in arrivals.jobs] == [{}] * 3
        run("condor_rm", vacated.id)
        frozen = uptime() - opened
    assert [job.outcome()["ExitCode"] for job in arrivals.jobs[1:]] == [0, 0]
    assert [record["status"] for record in arrivals.jobs[0].records()] == ["failed"]
    assert frozen - ROUNDING <= busy.live()["suspended_seconds"] <= uptime() - began


@pytest.mark.thorough
def test_a_window_waits_for_a_job_and_suspension_is_counted(worker):
    go = worker.signal_file()
    (job,) = worker.submit(f"await {go}")
    job.live()
    began = uptime()
    run("condor_suspend", job.id)
    so_far = until(lambda: job.live("paused")["suspended_seconds"])
    run("condor_continue", job.id)
    job.live()
    most = uptime() - began
    with a_window("--drain") as holder:
        until(lambda: worker.machine()["RunslotOpen"] is False, pause=1)
        assert rows("status", "--node")[0]["windows"][0]["started"] is None
        go.touch()
        assert holder.stdout.readline() == b"open\n"
    assert job.outcome()["RunslotSuspendedSecondsUsage"] == job.records()[0]["suspended_seconds"]
    assert so_far <= job.records()[0]["suspended_seconds"] <= most


@pytest.mark.thorough
def test_no_job_starts_before_the_required_score(worker):
    arrivals = Arrivals(worker, "cpus")
    worker.configure(window={"required_scores": ["Speed"]})
    arrivals.go.touch()
    arrivals.jobs[0].live("waiting")
    run("runslot", "exclusive", "--publish", "--", "echo", "Speed = 7")
    assert arrivals.jobs[0].outcome()["ExitCode"] == 0


@pytest.mark.thorough
def test_rules_and_modes_apply(worker):
    worker.configure(perf={"allow": ["self"]},
                     rules=[{"match": {"uid": pwd.getpwnam("bob").pw_uid, "kind": "plain"}, "mode": "observe"}])
    denied, counting, greedy = worker.submit("perf cpus", 'perf cpus\nenvironment = "RUNSLOT_PERF=self"',
                                             'cpus\nenvironment = "RUNSLOT_EXCLUSIVE=node"')
    (observed,) = worker.submit("perf cpus", user="bob")
    assert [(len(job.cpus()), job.said("own") != "filtered", job.said("cpu") != "filtered")
            for job in (denied, counting, observed)] == [(1, False, False), (1, True, False), (8, True, True)]
    assert observed.wait().records()[0]["grant"]["mode"] == "observe"
    ad = greedy.outcome()
    assert ad["JobStatus"] == HELD and "window.allow_jobs" in ad["HoldReason"] and not greedy.found()


@pytest.mark.v1
@pytest.mark.thorough
def test_a_job_that_is_left_alone_keeps_its_weight(worker):
    worker.configure(rules=[{"match": {"uid": pwd.getpwnam("bob").pw_uid}, "mode": "off"}])
    (job,) = worker.submit("cpus sleep 600\nrequest_cpus = 8", user="bob")
    assert len(job.cpus()) == 8
    (envelope,) = envelopes()
    assert read(envelope / ("cpu.weight" if V2 else "cpu.shares")) == "800\n"


@pytest.mark.thorough
def test_a_stalled_system_bus_keeps_no_plain_job_away(worker):
    run("systemctl", "kill", "--signal=STOP", "dbus")
    try:
        container = subprocess.Popen(["docker", "run", "--rm", "--network=none", "busybox:node", "true"])
        until(faults, pause=1)
    finally:
        run("systemctl", "kill", "--signal=CONT", "dbus")
    assert container.wait() != 0
    try:
        ad = until(lambda: [ad for ad in [worker.machine()] if not ad["RunslotHealthy"]], pause=1)[0]
        assert ad["RunslotHealthyForPlainJobs"] and worker.submit("cpus")[0].outcome()["ExitCode"] == 0
    finally:
        worker.configure()


@pytest.mark.parametrize("mode", ["observe", "off"])
@pytest.mark.thorough
def test_jobs_run_with_a_broken_config_unless_it_enforces(worker, mode):
    worker.configure(mode=mode, placment="pinned")
    (job,) = worker.submit("perf cpus")
    assert job.outcome()["ExitCode"] == 0 and len(job.cpus()) == 8 and job.said("own") != "filtered"


def test_a_faulty_node_leaves_a_job_in_the_queue(worker):
    arrivals = Arrivals(worker, "cpus")
    (job,) = arrivals.jobs
    worker.configure(placment="pinned")
    until(lambda: "placment" in worker.machine()["RunslotReason"], pause=1)
    arrivals.go.touch()
    until(lambda: not pids_of("condor_starter|condor_shadow"), pause=1)
    (ad,) = until(lambda: [ad for ad in [job.ad()] if ad["JobStatus"] != RUNNING], pause=1)
    # The schedd may try its claim once more. After that, no slot matches.
    assert (ad["JobStatus"], ad["NumShadowStarts"] <= 2, job.found()) == (IDLE, True, {})
    assert run("condor_status", "-constraint", "PartitionableSlot", "-af", "START").stdout == "undefined\n"
    worker.configure()
    assert (job.outcome()["ExitCode"], job.ad().get("NumHolds", 0)) == (0, 0)


def test_a_job_can_neither_forge_its_grant_nor_disturb_a_supervisor(worker):
    forge = worker.script('sed -i "s/^Cpus = .*/Cpus = 200/" $_CONDOR_MACHINE_AD; '
                          'echo ClusterId = 9 >$_CONDOR_JOB_AD; :')
    go = worker.signal_file()
    (victim,) = worker.submit(f"await {go} cpus")
    victim.live()
    pest = worker.script(f"""#!/usr/bin/python3
import glob, os, socket
open_ones = []
for path in glob.glob("/run/runslot.keepers/*") * 200:
    try:
        open_ones.append(each := socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK))
        each.connect(path)
        each.send(os.urandom(4))
    except OSError:
        pass
open("{go}", "w")
os.execv("{JOB}", ["job", "cpus", "sleep", "600"])""")
    (forger,) = worker.submit(f'x\nexecutable = {pest}\n+PreCmd = "{forge}"\n'
                              'environment = "_CONDOR_SLOT=slot9 OMP_NUM_THREADS=8 RUNSLOT_CONFIG=/dev/null"')
    assert (len(forger.cpus()), forger.live()["grant"]["cpus"], forger.live()["job"]["slot"][:6]) == (1, 1, "slot1_")
    assert (victim.outcome()["ExitCode"], len(victim.cpus()), victim.records()[0]["job"]["delivered"]) == (0, 1, True)


@pytest.mark.v1
def test_a_jobs_own_scripts_close_no_node_and_erase_no_record(worker):
    before, after = (worker.script(f"exec runslot-job {command}") for command in ("/bin/sleep 2", "/nonexistent"))
    jobs = worker.submit(f'cpus\n+PreCmd = "{before}"', f'burn 0.7\n+PostCmd = "{after}"')
    until(lambda: faults() or all(TERMINATED in job.events() for job in jobs), pause=0.5)
    assert not faults() and [job.events().count(EXECUTE) for job in jobs] == [1, 1] and len(jobs[0].cpus()) == 1
    (record,) = jobs[1].records()
    assert record["status"] == "finished" and record["cpu"]["seconds"] >= 0.7


def test_a_script_that_passes_for_the_wrapper_harms_only_its_own_job(worker):
    worker.configure(mode="observe")
    go = worker.signal_file()
    (victim,) = worker.submit(f"await {go}")
    slot = victim.live("observed")["job"]["slot"]
    scripts = [worker.script(f"#!/bin/bash\n_CONDOR_SLOT={slot} exec -a {name} runslot-job /nonexistent")
               for name in ("runslot-job", "/usr/bin/./runslot-job")]
    pests = worker.submit(*(f'cpus\n+PreCmd = "{script}"' for script in scripts), user="bob")
    until(lambda: all(len(job.events()) > 2 for job in pests) or ON_HOLD in victim.events(), pause=0.5)
    assert not startd_would_hold(victim)
    go.touch()
    assert victim.outcome()["JobStatus"] == COMPLETED and not faults()


@pytest.mark.thorough
def test_a_sites_own_wrapper_runs_inside_the_grant(worker):
    wrapper = worker.script(f'{JOB} cpus; exec "$@"')
    with site_setting(f"USER_JOB_WRAPPER = {wrapper}"):
        (job,) = worker.submit("time ran exit 4")
        assert (job.outcome()["ExitCode"], len(job.cpus()), "ran" in job.found()) == (4, 1, True)


@pytest.mark.thorough
def test_ssh_sessions_and_interactive_jobs_are_inside_the_grant(worker):
    Path("/run/sshd").mkdir(exist_ok=True)
    (job,) = worker.submit("cpus sleep 600")
    cpus = job.cpus()
    visit = job.tool("condor_ssh_to_job", "-auto-retry", job.id, JOB, "cpus", "perf").stdout
    assert f"cpus {min(cpus)},\nown filtered" in visit and len(rows("status")) == 1 and job.live()
    session = job.tool("condor_submit", "-interactive", "request_cpus=2", "request_memory=256",
                       input=f"{JOB} cpus; exit\n").stdout
    assert re.search(r"cpus \d,\d,\s", session), session


def test_a_job_is_named_at_its_end_if_the_startd_was_swamped_at_its_start(worker):
    go, dropped = worker.signal_file(), worker.signal_file()
    (swamped := Path("/usr/local/bin/condor_status")).symlink_to(worker.script(
        f'case $* in *splitSlotName*) echo query >>{dropped}; exit 1;; esac; exec /usr/bin/condor_status "$@"'))
    try:
        (job,) = worker.submit(f"await {go}")
        until(lambda: read(dropped).count("query") == 3, pause=0.5)
    finally:
        swamped.unlink()
    go.touch()
    job.wait()
    until(lambda: not pids_of("runslot-monitor"), pause=0.5)
    newest = max(rows("history", "--all"), key=lambda record: record["recorded"])
    assert (newest["job"]["id"], newest["job"]["owner"]) == (job.id, "alice")


@pytest.mark.v1
def test_no_job_is_lost_when_a_running_jobs_helper_is_killed(worker):
    go = worker.signal_file()
    jobs = dict(zip(["starter", "supervisor"], worker.submit(*[f"burn 0.1 cpus await {go}"] * 2)))
    for name, job in jobs.items():
        job.cpus()
        kill(processes_of(job)[name])
    until(lambda: jobs["starter"].events().count(EXECUTE) == 2, pause=1)
    jobs["starter"].cpus()
    until(lambda: {processes_of(job)["supervisor"] for job in jobs.values()} == set(pids_of("runslot-.*")), pause=1)
    go.touch()
    for name, job in jobs.items():
        assert (job.outcome()["JobStatus"], job.ad()["ExitCode"]) == (COMPLETED, 0)
    worker.clear()
    assert [len(job.records()) for job in jobs.values()] == [2, 1]  # one for each time that it ran
    assert [record["job"]["delivered"] for job in jobs.values() for record in job.records()] == [False, True, True]
    assert all(record["cpu"]["seconds"] >= 0.1 for job in jobs.values() for record in job.records())


@pytest.mark.thorough
def test_no_job_is_lost_when_a_waiting_jobs_wrapper_or_supervisor_is_killed(worker):
    arrivals = Arrivals(worker, "cpus", "cpus")
    with a_window("--freeze") as holder:
        holder.stdout.readline()
        arrivals.go.touch()
        for name, job in zip(["first", "supervisor"], arrivals.jobs):
            kill(processes_of(job, "waiting")[name])
        until(lambda: not pids_of("condor_starter") and not rows("status"), pause=1)
    for job in arrivals.jobs:
        assert (job.outcome()["ExitCode"], len(job.cpus()), job.ad().get("NumHolds", 0)) == (0, 1, 0)


@pytest.mark.v1
@pytest.mark.thorough
def test_a_restart_of_htcondor_loses_nothing_and_stops_the_procds_counter(worker):
    go = worker.signal_file()
    # The schedd restarts too, and looks for the old starter until the job's lease ends.
    (job,) = worker.submit(f"burn 0.3 cpus await {go}\njob_lease_duration = 30")
    job.cpus()
    assert "condor_procd can still open" in run("runslot", "doctor", "--no-trial", check=False).stdout
    run("systemctl", "restart", "condor")
    until(lambda: job.events().count(EXECUTE) == 2, pause=1)
    job.live()
    assert {"Seccomp:\t2" in read(f"/proc/{pid}/status") for pid in pids_of("condor_procd")} == {True}
    found = [json.loads(line) for line in run("runslot", "doctor", "--json", check=False).stdout.splitlines()]
    assert [each["message"] for each in found if each["level"] != "ok"] == [
        "HTCondor offers 20 CPUs, but only 8 can be granted"]
    assert [each for each in found if re.fullmatch(r"a plain job ran on CPUs \d, and was recorded", each["message"])]
    go.touch()
    assert job.outcome()["ExitCode"] == 0
    assert [record["status"] for record in job.records(2)] == ["finished"] * 2


@pytest.mark.v1
@pytest.mark.thorough
def test_a_job_ends_when_htcondor_starts_again_though_its_helpers_were_killed(worker):
    worker.configure(rules=[{"match": {"uid": pwd.getpwnam("bob").pw_uid}, "mode": "off"}])
    jobs = [job for user in ("alice", "bob") for job in worker.submit("cpus sleep 600", user=user)]
    for job in jobs:
        job.cpus()
    for pid in pids_of("runslot-monitor"):
        kill(pid)
    orphans = pids_of("job")
    run("systemctl", "kill", "--signal=KILL", "condor")
    run("systemctl", "stop", "condor")
    worker.start()
    assert [wait_for_exit(pid) for pid in orphans] == [True, True]


@pytest.mark.thorough
def test_doctors_trial_fails_when_plain_jobs_would(worker):
    with site_setting("USER_JOB_WRAPPER = /nowhere"):
        assert "did not run a trial job" in run("runslot", "doctor", check=False).stdout


def test_the_timer_for_fit_is_off_and_its_service_reads_the_pool(worker):
    assert_timer_is_off_until_enabled("runslot-fit")
    run("systemctl", "start", "runslot-fit.service")  # this fails if the command does


def test_elastic_jobs_of_both_kinds_lend_through_a_reload(worker):
    worker.configure(placement="elastic", reserved_cpus="0-4",
                     rules=[{"match": {"min_cpus": 2}, "placement": "pinned"}])
    has_mpi = worker.script(f'echo mpi "$OMPI_MCA_orte_set_default_slots"; exec {JOB} sleep 600')
    (pilot,) = worker.submit(f"x\nexecutable = {has_mpi}\nrequest_cpus = 2")
    assert (pilot.said("mpi"), pilot.live()["grant"]["placement"]) == ("hwthreads", "pinned")
    worker.clear()
    worker.configure(placement="elastic", reserved_cpus="0-5")
    state = Path("/run/runslot")
    with holding(state / "broker.lock"):
        lender, borrower = worker.submit(f"cpus sleep 600\n{DOCKER}", "cpus sleep 600")
        for job in lender, borrower:
            job.cpus()
        envelope, lent = borrower.envelope(), lender.live()
        plant_loan(state, borrower.live()["run"], cpu_set(lent["owns"]))

        def borrows():
            return (read(envelope / "cpu.weight"), read(envelope / "cpuset.cpus.effective")) == ("1\n", "6-7\n")
        until(lambda: rows("status") and borrows())
        run("systemctl", "daemon-reload")
        assert borrows() and borrower.live()["lenders"] == [lent["run"]]


@pytest.mark.thorough
def test_jobs_in_backfill_slots_own_nothing_whatever_they_claim(worker):
    slots = "".join(f"NUM_SLOTS_TYPE_{n} = 1\nSLOT_TYPE_{n} = 100%\nSLOT_TYPE_{n}_PARTITIONABLE = true\n"
                    for n in (1, 2))
    denial = worker.script('sed -i "/^BackfillSlot/d" $_CONDOR_MACHINE_AD')
    fill = "cpus sleep 600\nrequest_cpus = 2\nrequirements = BackfillSlot =?= true\n"
    worker.configure(reserved_cpus="0-5")
    with other_slots(f"{slots}SLOT_TYPE_2_BACKFILL = true\n", "BackfillSlot"):
        fills = worker.submit(fill, f'{fill}+PreCmd = "{denial}"\nenvironment = "RUNSLOT_BACKFILL=0"', fill + DOCKER)
        rows_of_fills = [job.cpus() and job.live("backfill") for job in fills]
        (real,) = worker.submit("cpus sleep 600\nrequest_cpus = 2\nrequirements = BackfillSlot =!= true")
        assert (real.cpus(), real.live()["owns"], real.live()["grant"]["capped"]) == ({6, 7}, "6-7", False)
    run("systemctl", "daemon-reload")
    for row in rows_of_fills:
        (envelope,) = Path("/sys/fs/cgroup/system.slice").glob(f"*runslot?{row['run']}*")
        assert (read(envelope / "cpu.idle"), read(envelope / "cpuset.cpus.effective")) == ("1\n", "6-7\n")
    assert [row["runs"] for row in rows("forecast", "--pool", "--job", worker.earlier.id)] == [1] * 3


@pytest.mark.thorough
def test_a_pilot_gives_each_of_its_own_jobs_a_grant_and_its_record_has_the_whole(worker):
    (SHARE / "pool.conf").write_text(read("/etc/condor/config.d/00-node.conf").split("\n", 1)[1] + (
        "START = TARGET.IsPayload =?= true\nIsPilot = true\nSTARTD_ATTRS = IsPilot\nDOCKER =\n"
        "STARTD_NAME = pilot\nMASTER_NAME = pilot\nSEC_DEFAULT_AUTHENTICATION_METHODS = FS\n"
        "ALLOW_DAEMON = *\nALLOW_ADMINISTRATOR = *\nCLAIM_WORKLIFE = 0\n"
        "SEC_USE_FAMILY_SESSION = false\n"))  # or it would take this host's collector for its own
    # It proves who it is by a file in the host's /tmp.
    with site_setting("ALLOW_ADVERTISE_STARTD = *\nALLOW_ADVERTISE_MASTER = *\nMOUNT_UNDER_SCRATCH =\n"):
        run("condor_reconfig")
        (pilot,) = worker.submit(f"{SHARE}/pool.conf\nexecutable = {SOURCE}/examples/pilot/glidein\nrequest_cpus = 4\n"
                                 "request_memory = 1000\nshould_transfer_files = yes\nenvironment = PATH=/usr/bin\n"
                                 "transfer_output_files = payloads.jsonl")
        until(lambda: ads("condor_status", "-constraint", "IsPilot =?= true"), pause=2)
        go = worker.signal_file()
        payloads = worker.submit(*[f"cpus await {go} burn 1\nrequest_cpus = 2\n+IsPayload = true\n"
                                   "requirements = TARGET.IsPilot =?= true"] * 2)
        one, other = (job.cpus() for job in payloads)
        assert (len(one), len(other), one | other) == (2, 2, cpu_set(pilot.live()["grant"]["cpuset"]))
        go.touch()
        assert [job.outcome()["ExitCode"] for job in payloads] == [0, 0]
        run("pkill", "-TERM", "-u", "alice", "-x", "condor_master")
        (whole,) = pilot.wait().records()
    inner = [json.loads(line) for line in read(SHARE / "payloads.jsonl").splitlines()]
    assert [(record["grant"]["held_by"], record["cpu"]["seconds"] >= 1) for record in inner] == [("cgroup", True)] * 2
    assert whole["cpu"]["seconds"] > sum(record["cpu"]["seconds"] for record in inner)


@pytest.mark.thorough
def test_slots_with_a_prefix_and_more_cpus_than_a_weight_can_say(worker):
    slots = "NUM_CPUS = 160\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = true\n"
    modest = worker.script('sed -i "s/^Cpus = .*/Cpus = 1/" $_CONDOR_MACHINE_AD')
    go = worker.signal_file()
    with other_slots(f"{slots}SLOT_TYPE_1_NAME_PREFIX = gpu\nCLAIM_WORKLIFE = 0\n", 'regexp("^gpu1@", Name)'):
        wide, forger, missing, docker = worker.submit(
            "cpus\nrequest_cpus = 150", f'await {go}\nrequest_cpus = 150\n+PreCmd = "{modest}"',
            f"x\nexecutable = {worker.script('#!/nowhere')}", f"cpus\n{DOCKER}")
        assert missing.outcome()["JobStatus"] == HELD
        forger.live()
        go.touch()
        records = [job.wait().records()[0] for job in (wide, forger, docker)]
    assert [(record["grant"]["shares"], record["job"]["slot"][:5], record["job"]["delivered"])
            for record in records] == [(15000, "gpu1_", True)] * 2 + [(100, "gpu1_", True)]
    assert [record["grant"]["cpus"] for record in records[:2]] == [8, 8]


TWO_DEDICATED = (f"{DEDICATED}NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = cpus=1\nSLOT_TYPE_1_PARTITIONABLE = false\n"
                 "JOB_EPOCH_HISTORY = $(SPOOL)/epoch_history\n")


def dedicated_slots():
    return other_slots(TWO_DEDICATED, "isString(DedicatedScheduler)", 2)


def has_reported(job, seconds):
    return run("condor_q", job.id, "-af", f"sum(RunslotRank1) >= {seconds}").stdout == "true\n"


@pytest.mark.parametrize("late, policy", [(0, "WAIT_FOR_ALL"),
                                          pytest.param(1, "WAIT_FOR_ALL", marks=pytest.mark.thorough),
                                          pytest.param(0, "WAIT_FOR_NODE0", marks=pytest.mark.thorough)])
def test_a_parallel_job_has_the_cpu_time_of_all_its_ranks(worker, late, policy):
    """Under HTCondor's default policy, rank 0's exit ends the job, and the other rank is killed."""
    go, rest = worker.signal_file(), "" if policy == "WAIT_FOR_ALL" else "sleep 600"
    rank = worker.script(f"[ $_CONDOR_PROCNO = {late} ] && rest='await {go}' || rest='{rest}'\n"
                         f"exec {JOB} burn $((1 + _CONDOR_PROCNO)) $rest")
    with dedicated_slots():
        (job,) = worker.submit(f'x\nexecutable = {rank}\n{PARALLEL}+ParallelShutdownPolicy = "{policy}"')
        if rest:
            until(lambda: has_reported(job, 2), pause=1)
        else:
            job.records()
        go.touch()
        ranks = sum(record["cpu"]["seconds"] for record in job.records(2))
        until(lambda: ads("condor_history", job.id), pause=1)

    record = job.in_pool()
    # A rank that is killed has used a little more since its last report.
    assert (3 if rest else ranks) - ROUNDING <= record["cpu"]["seconds"] <= ranks + ROUNDING and ranks >= 3
    assert record["grant"]["cpus"] == 2
    row = run("condor_history", job.id, "-print-format", SOURCE / "examples/htcondor-node/accounting.cpf").stdout
    assert sum(map(float, row.split()[-2:])) == approx(record["cpu"]["seconds"], abs=0.002)
    remote = run("condor_history", "-name", run("condor_status", "-schedd", "-af", "Name").stdout.strip(), job.id,
                 "-af", "RunslotRanksUserCpuSecondsUsage").stdout
    assert float(remote) == approx(record["cpu"]["user_seconds"], abs=0.001)
    lines = run("runslot", "history", "--pool", "--apel").stdout.splitlines()
    (line,) = [line.split("|") for line in lines if f"#{job.id}#" in line]
    assert (int(line[3]) + int(line[4]), line[9]) == (round(record["cpu"]["seconds"]), "2")


@pytest.mark.thorough
def test_each_run_of_a_parallel_job_has_only_its_own_ranks(worker):
    """In its second run, rank 1 cannot report, and the ad still has its report of the first."""
    go = worker.signal_file()
    rank = worker.script(f"exec {JOB} burn $((1 + _CONDOR_PROCNO)) write {go}.$_CONDOR_PROCNO 0 await {go}")
    with dedicated_slots() as settings:
        (job,) = worker.submit(f"x\nexecutable = {rank}\n{PARALLEL}")
        until(lambda: Path(f"{go}.0").exists() and has_reported(job, 2), pause=1)
        assert job.in_pool()["job"]["state"] == "running"
        run("condor_hold", job.id)
        both = sum(record["cpu"]["seconds"] for record in job.records(2))
        settings.write_text(f"{TWO_DEDICATED}ENABLE_CHIRP = false\n")
        go.touch()
        run("condor_release", job.id)
        (ad,) = until(lambda: ads("condor_history", job.id), pause=1)
        runs = {row["job"]["starts"]: row for row in rows("history", "--pool", "--job", job.id)}
    assert set(runs) == {1, 2} and 3 <= runs[1]["cpu"]["seconds"] <= both + ROUNDING
    assert runs[2]["cpu"]["seconds"] == approx(ad["RunslotCpuSecondsUsage"], abs=ROUNDING)
    assert runs[2]["exit_code"] == 0
