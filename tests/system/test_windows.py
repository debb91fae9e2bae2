"""Benchmark windows, with bare runtime calls."""
import fcntl
import os
import random
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.machine import (CGROUPS, HELPERS, IN_GUEST, PATIENCE, V2, cgroups_of, cpu_seconds_in, kill,
                             node_seconds, read, removed, run, seeing_proc_stat, until, uptime, wait_for_exit)
from harness.node import findings

JOB = HELPERS / "job"
RESTLESS = "await /share/never"  # it wakes fifty times a second
BUSY = "user", "nice", "system", "irq", "softirq"
both_runtimes = pytest.mark.guest("runc+systemd", *["crun+systemd"] * V2)


class Window:
    """`runslot exclusive` around a command that lasts until it is told to end."""

    def __init__(self, node, *flags):
        self.node = node
        self.mark = node.share / f"window{next(node.numbers)}"
        command = f'echo $RUNSLOT_WINDOW >{self.mark}; exec {JOB} await {self.mark}.end'
        self.process = node.spawn("exclusive", *flags, "--", "sh", "-c", command, start_new_session=True)

    def queued(self):
        until(lambda: str(self.mark) in read(self.node.state / "closed"))
        return self

    def opened(self):
        self.token = until(lambda: read(self.mark).strip())
        return self

    def end(self):
        self.mark.with_suffix(".end").touch()
        stderr = self.process.communicate(timeout=PATIENCE)[1]
        assert self.process.returncode == 0, stderr
        return stderr


@pytest.fixture
def window(node):
    made = []
    yield lambda *flags: made.append(Window(node, *flags)) or made[-1]
    for each in made:
        each.mark.with_suffix(".end").touch()
        each.process.kill()
        each.process.wait()


def runs(job):
    """It is not frozen, and it gets on. Use it on a job that is RESTLESS."""
    before = job.cpu_seconds()
    return not job.is_frozen() and until(lambda: job.cpu_seconds() > before)


def test_the_command_gives_the_exit_code_and_gets_our_signals(node):
    assert node.cli("exclusive", "--", JOB, "exit", 7, check=False).returncode == 7
    holder = node.spawn("exclusive", "--", "sh", "-c", "trap 'exit 9' TERM; echo in; while sleep 0.05; do :; done")
    holder.stdout.readline()
    holder.terminate()
    assert holder.wait(timeout=PATIENCE) == 9
    assert [row["exit_code"] for row in node.rows("history", "--windows")] == [7, 9]


def test_drain_waits_for_jobs_and_freezes_services(node, window):
    job, service = node.start("await /share/go", shares=100), node.start(RESTLESS)
    draining = window().queued()
    assert job.id in draining.process.stderr.readline()
    assert not draining.mark.exists() and runs(service)
    (node.share / "go").touch()
    draining.opened()
    assert service.is_frozen() and service.live()["state"] == "frozen"
    draining.end()
    assert runs(service)


def freeze_and_arrival(node, window):
    job = node.start(RESTLESS, shares=100)
    before = uptime()
    frozen = window("--freeze").opened()
    began = uptime()
    arrival = node.start("time began report", shares=100)
    assert job.is_frozen() and "began" not in arrival.found() and arrival.live()["state"] == "waiting"
    for each in job, arrival:
        assert "benchmark window" in each.call("exec", "/bin/true", check=False).stderr
    ended = uptime()
    frozen.end()
    after = uptime()
    assert runs(job)
    waited = arrival.finish()
    assert arrival.found()["began"] > ended and waited["wall_seconds"] < uptime() - ended
    assert ended - began <= node.record(job.delete().id)["suspended_seconds"] <= after - before
    (record,) = node.rows("history", "--windows")
    assert {(held["id"], held["how"]) for held in record["held"]} == {(job.id, "frozen"), (arrival.id, "waiting")}
    assert ended - began <= record["seconds"] <= after - before and record["outcome"] == "finished"


def test_frozen_time_is_suspension_and_time_at_the_gate_is_not_wall_time(node, window):
    freeze_and_arrival(node, window)


@both_runtimes
@pytest.mark.v1
def test_a_freeze_and_an_arrival_under_systemd(node, window):
    freeze_and_arrival(node, window)


def crash(node, window, victims):
    job = node.start(RESTLESS, shares=100)
    frozen = window("--freeze").opened()
    arrival = node.start("time began", shares=100)
    doomed = [pid for name in victims.split() for pid in node.helpers(name)]
    for pid in doomed:
        kill(pid)
    if victims == "guard":
        until(lambda: node.helpers("guard"))
    killed = uptime()
    (os.killpg if "group" in victims else os.kill)(frozen.process.pid, signal.SIGKILL)
    until(lambda: runs(job))
    assert arrival.wait().found()["began"] > killed
    until(lambda: [row["outcome"] for row in node.rows("history", "--windows")] == ["abandoned"])


@pytest.mark.parametrize("victims", ["", "group", "guard", "monitor"])
def test_no_window_outlives_its_holder(node, window, victims):
    crash(node, window, victims)


@both_runtimes
def test_a_crash_under_systemd(node, window):
    crash(node, window, "group")


def test_supervisors_reopen_the_node_when_holder_and_guard_die_together(node, window):
    job = node.start(RESTLESS, shares=100)
    frozen = window("--freeze").opened()
    kill(frozen.process.pid, signal.SIGSTOP)
    kill(*node.helpers("guard"))
    kill(frozen.process.pid)
    until(lambda: runs(job))


def test_arrivals_can_be_refused_and_exempt_ones_go_on(node, window):
    node.configure(window={"arrivals": "refuse"}, rules=[{"match": {"uid": 1}, "mode": "off"},
                                                         {"match": {"uid": 2}, "mode": "observe"}])
    exempt = [node.start(RESTLESS, uid=uid) for uid in (1, 2)]
    window("--freeze").opened()
    assert "window.arrivals" in node.bundle(shares=100).refusal()
    assert all(map(runs, exempt))


def test_run_waits_for_the_window(node, window):
    closed = window().opened()
    job = node.bundle("time began", shares=100)
    call = job.launch("run")
    time.sleep(0.3)  # time for it to run, if it did
    ended = uptime()
    closed.end()
    assert call.wait(timeout=PATIENCE) == 0 and job.found()["began"] > ended


def test_a_users_pause_outlasts_the_window(node, window):
    before, during = node.start(RESTLESS, shares=100), node.start(RESTLESS, shares=100)
    before.pause()
    frozen = window("--freeze").opened()
    during.call("pause")
    frozen.end()
    for job in before, during:
        assert job.is_frozen()
        job.call("resume")
        assert runs(job)


@pytest.mark.slow
def test_a_waiting_job_that_is_paused_as_its_window_ends_runs_once_resumed(node, window):
    def fidget(job):
        while not job.found():
            job.call("pause", check=False)
            job.call("resume", check=False)
            assert not wait_for_exit(job.pid, 0), "it was killed"
            time.sleep(dice.uniform(0, 0.01))
    dice = random.Random(3)
    with ThreadPoolExecutor() as pool:
        for _ in range(20):
            closed = window().opened()
            jobs = [node.start("time began sleep 600") for _ in range(3)]
            fidgeting = [pool.submit(fidget, job) for job in jobs]
            time.sleep(dice.uniform(0, 0.05))
            closed.end()
            for each in fidgeting:
                each.result()
            node.delete_all()


@pytest.mark.parametrize("trouble", ["damaged", "locked"])
@pytest.mark.slow
def test_a_start_that_cannot_be_noted_still_waits_for_the_window(node, window, trouble):
    job = node.bundle("time began", shares=100).create()
    closed = window().opened()
    with (node.state / "runs.lock").open("r+") as lock:
        if trouble == "locked":
            fcntl.lockf(lock, fcntl.LOCK_EX)
        else:
            (node.state / "runs" / job.run_key()).write_text("{")
        call = subprocess.Popen(node.command("start", job.id))
        time.sleep(11 if trouble == "locked" else 0)  # longer than it waits for the lock
    assert call.wait(timeout=PATIENCE) == 0 and not job.found() and job.live()["state"] == "waiting"
    ended = uptime()
    closed.end()
    assert job.finish()["status"] == "finished" and job.found()["began"] > ended


@pytest.mark.slow
def test_a_job_whose_run_is_lost_with_its_supervisor_still_waits_for_the_window(node, window):
    job = node.bundle("time began", shares=100).create()
    envelopes = [at for at in node.parent.below() if "runslot" in at.name]
    closed = window().opened()
    kill(*job.supervisors())
    (node.state / "runs" / job.run_key()).write_text("{")
    call = subprocess.Popen(node.command("start", job.id))
    time.sleep(4)  # time for it to give up and let the job run, if it did
    assert not job.found()
    ended = uptime()
    closed.end()
    assert call.wait(timeout=PATIENCE) == 0 and job.wait().found()["began"] > ended
    job.delete()
    for envelope in envelopes:  # nothing knows of it any longer
        until(lambda: removed(envelope))


@pytest.mark.guest("runc+systemd")
@pytest.mark.v1
def test_foreign_jobs_thaw_when_the_holders_whole_unit_is_killed(node):
    foreign = node.start(RESTLESS, bare=True)
    hierarchy = "" if V2 else "freezer"
    name = cgroups_of(foreign.pid)[hierarchy].relative_to(CGROUPS / hierarchy)
    node.configure(window={"foreign_cgroups": [f"/{name}"]})
    run("systemd-run", "--unit=benchmark", *node.program, "exclusive", "--freeze", "--", "sh", "-c",
        f"touch {node.share}/open; sleep 600")
    until((node.share / "open").exists)
    assert foreign.is_frozen()
    run("systemctl", "kill", "--signal=KILL", "benchmark")
    until(lambda: runs(foreign))
    run("systemctl", "reset-failed", check=False)


def test_windows_queue_in_order(node, window):
    first, second, third = window().opened(), window().queued(), window().queued()
    arrival = node.start("time began", shares=100)
    first.end()
    second.opened()
    assert not third.mark.exists()
    second.end()
    assert third.opened() and arrival.output() == ""
    third.end()
    assert arrival.wait().found()["began"]


def test_foreign_cgroups_are_drained_or_frozen(node, window):
    foreign = node.start(RESTLESS, bare=True)
    node.configure(window={"foreign_cgroups": [f"{node.parent.path}/{foreign.id}" if not V2 else
                                               str(cgroups_of(foreign.pid)[""]).removeprefix("/sys/fs/cgroup")]})
    frozen = window("--freeze").opened()
    assert foreign.is_frozen()
    kill(frozen.process.pid)
    until(lambda: runs(foreign))
    draining = window().queued()
    assert "1 task in" in draining.process.stderr.readline()
    kill(foreign.pid)
    draining.opened()


def test_a_foreign_cgroup_is_found_in_each_form_or_named(node, window):
    foreign = node.start(RESTLESS, bare=True)
    folder = cgroups_of(foreign.pid)["" if V2 else "freezer"]
    name = folder.relative_to(CGROUPS if V2 else CGROUPS / "freezer")
    for form in name, f"/{name}", CGROUPS / name, folder:
        node.configure(window={"foreign_cgroups": [str(form), "/htcodnor"]})
        frozen = window("--freeze").opened()
        assert foreign.is_frozen()
        assert re.findall(r'"(.*)", which does not exist', frozen.end()) == ["/htcodnor"]
    assert '"/htcodnor", which does not exist' in node.cli("doctor", "--no-trial", check=False,
                                                           env={"DOCKER_HOST": f"unix://{node.folder}/none"}).stdout


def test_a_window_says_which_jobs_it_will_not_hold(node):
    node.configure(mode="observe", rules=[{"match": {"uid": 1}, "mode": "off"},
                                          {"match": {"uid": 2}, "mode": "enforce"}])
    observed, exempt, enforced = [node.start(uid=uid) for uid in range(3)]
    said = node.cli("exclusive", "--freeze", "--", "true").stderr
    assert [job.id in said for job in (observed, exempt, enforced)] == [True, True, False]
    assert "mode is observe, so jobs that arrive will start" in said


def exclusive_on(node, others_use, script, *flags):
    """No test can make the machine quiet, so /proc/stat is a file here. It counts so many seconds in the window."""
    stat = node.folder / "stat"
    stat.write_text("cpu  0 0 0 0 0 0 0 0 0 0\n")
    count = f"echo cpu {others_use * os.sysconf('SC_CLK_TCK')} 0 0 0 0 0 0 0 0 0 1<>{stat}"
    return run(*seeing_proc_stat(stat), *node.program, "exclusive", *flags, "--", "sh", "-c", f"{count}; {script}",
               check=False)


def test_a_noisy_score_is_marked_and_strict_publishes_none(node):
    def publish(others_use, score, *flags):
        return exclusive_on(node, others_use, f"echo {score}", "--publish", *flags)

    def scores():
        return {name: (score["value"], score["noisy"]) for name, score in node.summary()["scores"].items()}
    assert publish(0, "A = 1", "--strict").returncode == 0
    assert publish(0, "no score", "--strict").returncode == 123
    assert publish(0, "A = 9; exit 5", "--strict").returncode == 5
    assert publish(60, "A = 2", "--strict").returncode == 123 and scores() == {"A": (1, False)}
    assert exclusive_on(node, 60, "true", "--strict").returncode == 123
    noisy = publish(60, "A = 3")
    assert noisy.returncode == 0 and "marked as noisy" in noisy.stderr and scores() == {"A": (3, True)}
    assert "not quiet" in node.cli("status").stdout
    assert 'RunslotNoisyScores = "A"' in node.cli("condor", "cron", "--once").stdout
    assert [row["published"] for row in node.rows("history", "--windows")] == [["A"], [], [], [], None, ["A"]]


def test_a_container_with_the_token_or_admitted_gets_every_cpu(node, window):
    node.start(shares=200)
    plain = window("--freeze").opened()
    member = node.start("cpus", shares=100, env=[f"RUNSLOT_WINDOW={plain.token}"])
    record = member.finish()
    assert member.found()["cpus"].count(",") == 2
    plain.end()
    assert record["window"] == node.rows("history", "--windows")[0]["window"]
    window("--freeze", "--admit").opened()
    assert node.start("cpus").wait().found()["cpus"].count(",") == 2
    for env in ["_CONDOR_SLOT=slot1"], ["_CONDOR_SLOT=slot1", f"RUNSLOT_WINDOW={plain.token}"]:
        assert node.start(env=env).live()["state"] == "waiting"


def test_a_job_can_hold_the_node_where_the_site_allows(node):
    ask = {"shares": 100, "env": ["RUNSLOT_EXCLUSIVE=node"]}
    assert "window.allow_jobs" in node.bundle(**ask).refusal()
    node.configure(window={"allow_jobs": True})
    earlier = node.start("await /share/go time ended", shares=100)
    holder = node.start("time began cpus sleep 0.1 time ended", **ask)
    later = node.start("time began", shares=100)
    (node.share / "go").touch()
    first, second, third = (job.wait().found() for job in (earlier, holder, later))
    assert first["ended"] < second["began"] and second["ended"] < third["began"]
    assert second["cpus"].count(",") == 2
    until(lambda: [row["run"] for row in node.rows("history", "--windows")] == [node.record(holder.id)["run"]])


def test_bad_input_reopens_the_node_and_says_what_happened(node, window):
    def fails(code, words, *args):
        result = node.cli("exclusive", *args, check=False)
        assert result.returncode == code and words in result.stderr and node.summary()["closed"] is None
    fails(127, "no such command", "--", "no-such-benchmark")
    fails(125, "--timeout cannot be", "--timeout", "soon", "--", "true")
    fails(124, "was stopped", "--timeout", 0.3, "--", JOB, "sleep", 600)
    job = node.start(shares=100)
    fails(124, f"timed out waiting for container {job.id}", "--timeout", 0.3, "--", "true")
    draining = window().queued().process
    draining.send_signal(signal.SIGINT)
    assert "interrupted" in draining.communicate(timeout=PATIENCE)[1] and draining.returncode == 130
    assert node.summary()["closed"] is None


def window_beside(node, stranger):
    """Opens a window when a shell's script has made the file `ready`, and ends it when the script has made `done`.
    In between there is the file `open`. A window names only the five busiest strangers, so this one sees no other
    processes. Gives what it said, its record, and the script's entry in that."""
    script = (f"sh -c '{stranger}; : >done; read line <fifo' & echo $! >stranger; {JOB} await ready; "
              f'exec "$@" exclusive -- sh -c ": >open; exec {JOB} await done"')
    os.mkfifo(node.share / "fifo")
    # timeout(1) is the namespace's first process, which signals and orphans treat apart.
    said = run("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "timeout", 600, "sh", "-c", script, "sh",
               *node.program, cwd=node.share).stderr
    (record,) = node.rows("history", "--windows")
    (entry,) = [each for each in record["strangers"] if each["pid"] == int(read(node.share / "stranger"))]
    return said, record, entry


def test_a_stranger_is_named(node):
    before = node_seconds(*BUSY)
    said, record, entry = window_beside(node, f": >ready; {JOB} await open burn 0.5")
    assert "not quiet" in said and f"sh (pid {entry['pid']}" in said and entry["cpu_seconds"] >= 0.45
    # The node's total is sampled at ticks, so it may miss some of the stranger's time.
    assert 0.25 < record["outside_cpu_seconds"] <= node_seconds(*BUSY) - before


def test_a_parent_is_blamed_only_for_what_its_children_used_in_the_window(node):
    """As a startd would be, which reaps a starter and the hours of its job just after a drain."""
    earlier = f'sh -c "{JOB} burn 0.3; {JOB} burn 0.3 write ready 0 await open; :"'
    *_, entry = window_beside(node, f"{earlier}; {JOB} burn 0.2")
    assert 0.15 <= entry["cpu_seconds"] < 0.45  # in CPU time, and with either earlier child it would be more


def test_published_scores_open_the_gate(node):
    node.configure(window={"required_scores": ["HS23"]})
    job = node.start("time began", shares=100, env=["_CONDOR_SLOT=slot1"])
    node.cli("exclusive", "--publish", "--", "sh", "-c", "echo HS23 = 1; exit 1", check=False)
    assert "HS23" in node.summary()["closed"] and job.live()["state"] == "waiting"
    result = node.cli("exclusive", "--publish", "--", "printf", r"hello\r\nHS23 = 12.5\r\nBad = $(x)\nKind = \"a\"")
    assert "hello" in result.stdout and 'not published: "Bad = $(x)"' in result.stderr
    assert job.finish()["status"] == "finished"
    assert {name: score["value"] for name, score in node.summary()["scores"].items()} == {"HS23": 12.5, "Kind": "a"}
    assert "HS23 = 12.5" in node.cli("condor", "cron", "--once").stdout
    file = node.ledger.parent / "scores.json"
    file.write_text(file.read_text().replace('"processor": "', '"processor": "another '))
    assert node.summary()["scores"] == {} and "HS23" in node.summary()["closed"]
    node.configure(mode="off", window={"required_scores": ["HS23"]})
    assert "RunslotOpen = true" in node.cli("condor", "cron", "--once").stdout


def test_jobs_take_no_cpu_time_from_a_window(node, window):
    """bench/window gives the benchmark's own figure, which other load on the machine also lowers."""
    jobs = [node.start("workers 2 600", shares=100) for _ in range(2)]
    window("--freeze").opened()
    assert all(job.is_frozen() for job in jobs)
    jobs += [node.start("workers 2 600", shares=100) for _ in range(2)]
    before = sum(cpu_seconds_in(job.envelope("cpuacct")) for job in jobs)
    time.sleep(0.5)
    assert sum(cpu_seconds_in(job.envelope("cpuacct")) for job in jobs) - before < 0.01


@pytest.mark.v1
def test_a_job_can_be_frozen_in_the_middle_of_an_exec(node):
    node.start("again", shares=100)
    for _ in range(5 if IN_GUEST else 40):
        node.cli("exclusive", "--freeze", "--", "true")


@pytest.mark.slow
@pytest.mark.heavy
def test_no_arrival_runs_inside_a_window_or_is_lost(node):
    node.configure(placement="shared")
    dice, created = random.Random(5), threading.Event()

    def arrive(delay):
        job = node.bundle("time a sleep 0.002 time b sleep 0.002 time c", shares=100)
        job.create()
        created.set()
        time.sleep(delay)
        return job.start()

    jobs = []
    with ThreadPoolExecutor() as pool:
        for _ in range(200):
            created.clear()
            arrival = pool.submit(arrive, dice.uniform(0, 0.02))
            # The window sets out at a step of the arrival's, so that the two meet however slow the machine is.
            step = dice.choice([lambda: True, lambda: any(node.state.glob("runs/*")), created.is_set,
                                arrival.done])
            until(lambda: arrival.done() or step())
            time.sleep(dice.uniform(0, 0.02))
            mode = dice.choice(["--freeze", "--drain"])
            window = findings(node.cli("exclusive", mode, "--", JOB, *"time from sleep 0.02 time to".split()).stdout)
            jobs.append(arrival.result().wait().delete())
            assert not any(window["from"] <= jobs[-1].found()[step] <= window["to"] for step in "abc")
    assert [(record["id"], record["status"]) for record in node.records()] == [(job.id, "finished") for job in jobs]
    assert any(row["held"] for row in node.rows("history", "--windows", "--all"))
