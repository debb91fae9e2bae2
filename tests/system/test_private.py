"""Private pools: for any user, in a cgroup that is delegated or with none."""
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness.machine import (BIN, CPUS, HELPERS, PATIENCE, children_cpu_seconds, cpu_set, kill, processes_naming, read,
                             run, seeing_proc_stat, until, wait_for_exit)
from harness.node import findings

USER = 65534


class Private:
    """A pool of an ordinary user, whose calls begin with `prefix`."""

    def __init__(self, home):
        self.home, self.folder, self.job = home, home / "own/pool", home / "job"
        self.prefix = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]

    def argv(self, *args):
        return [*map(str, [*self.prefix, self.home / "runslot", "--private", self.folder, *args])]

    def __call__(self, *args, **options):
        return run(*self.argv(*args), cwd=self.home, **options)

    def start(self, *args):
        return subprocess.Popen(self.argv("run", *args), text=True, cwd=self.home, stdin=subprocess.PIPE,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def payload(self, *flags):
        """It lasts until its input ends. Gives it, its CPUs and its pid."""
        job = self.start(*flags, "--", "sh", "-c", f"{self.job} cpus; echo $$; cat")
        said = job.stdout.readline()
        assert said, job.stderr.read()
        return job, cpu_set(findings(said)["cpus"]), int(job.stdout.readline())

    def rows(self, *args):
        return [json.loads(line) for line in self(*args, "--json").stdout.splitlines()]


@pytest.fixture
def pool(needs):
    needs("setpriv")
    with tempfile.TemporaryDirectory(prefix="runslot-private-") as name:
        home = Path(name)
        for program in BIN / "runslot", BIN / "runslot-hook", HELPERS / "job":
            shutil.copy(program, home)
        (home / "own").mkdir()
        os.chown(home / "own", USER, USER)
        # As HTCondor's EXECUTE is, the folder above is neither root's nor the user's.
        os.chown(home, 1, 1)
        home.chmod(0o755)
        try:
            yield Private(home)
            until(lambda: not processes_naming(home))
            assert not [file for part in ("runs", "trees") for file in home.glob(f"own/*/state/{part}/*")]
        finally:
            for pid in processes_naming(home):
                kill(pid)


def test_payloads_without_a_cgroup_get_disjoint_cpus_and_the_perf_rule(pool):
    pool.prefix[:0] = ["taskset", "-c", ",".join(map(str, CPUS[:2]))]
    (sharer, _, pid), (first, one, _) = pool.payload(), pool.payload("--cpus=1")
    assert os.sched_getaffinity(pid) == set(CPUS[:2]) - one
    second, other, _ = pool.payload("--cpus=1")
    assert one | other == set(CPUS[:2]) and "0 of 2 CPUs free, 3 jobs" in pool("status").stdout
    assert "is full" in pool("run", "--cpus=1", "--", "true", check=False).stderr
    for job in first, second:
        job.communicate()
    assert os.sched_getaffinity(pid) == set(CPUS[:2])
    sharer.communicate()
    assert findings(pool("run", "--", pool.job, "perf").stdout)["own"] == "filtered"
    records = pool.rows("history")
    assert [(record["grant"]["held_by"], record["uid"], record["status"]) for record in records] == [
        ("affinity", USER, "finished")] * 4
    assert "by affinity" in pool("show", records[0]["id"]).stdout
    assert "4 runs" in pool("report", "-o", pool.folder / "page").stdout + read(pool.folder / "page")


def test_a_payloads_cpu_is_with_the_others_when_its_caller_returns(pool, needs):
    """The payload's supervisor takes its grant away first, and moves the others after that."""
    needs("strace")
    pool.prefix[:0] = ["taskset", "-c", ",".join(map(str, CPUS[:2]))]
    sharer, _, pid = pool.payload()
    pool.prefix[:0] = ["strace", "-Dfo/dev/null", "--seccomp-bpf", "-esched_setaffinity",
                       "-einject=sched_setaffinity:delay_enter=100ms"]
    owner, own, _ = pool.payload("--cpus=1")
    assert os.sched_getaffinity(pid) == set(CPUS[:2]) - own
    owner.send_signal(signal.SIGSTOP)
    owner.stdin.close()
    reaper = int(read(f"/proc/{pid}/stat").split()[3])
    until(lambda: os.sched_getaffinity(reaper) == set(CPUS[:2]))  # it is moved first
    owner.send_signal(signal.SIGCONT)
    os.waitid(os.P_PID, owner.pid, os.WEXITED | os.WNOWAIT)  # strace keeps its output open for longer
    assert os.sched_getaffinity(pid) == set(CPUS[:2])
    sharer.communicate()


def test_make_is_a_queue_in_a_pool_that_would_refuse_a_job(pool, needs):
    needs("make")
    pool.prefix[:0] = ["taskset", "-c", ",".join(map(str, CPUS[:2]))]
    holder, _, _ = pool.payload("--cpus=2")
    rule = f"1 2 3 4 5 6:\n\t@{' '.join(pool.argv('run', '--wait', '--', pool.job, 'cpus'))}\n"
    (pool.home / "Makefile").write_text(rule)
    make = subprocess.Popen(["make", "-j6", *"123456"], cwd=pool.home, stdout=subprocess.PIPE, text=True)
    until(lambda: pool.rows("status", "--node")[0]["waiters"] == 6)
    holder.communicate()
    said = make.communicate(timeout=PATIENCE)[0].splitlines()
    assert make.returncode == 0 and [len(cpu_set(line.split()[1])) for line in said] == [1] * 6
    assert len(pool.rows("history")) == 7


@pytest.mark.parametrize("script", [
    "{job} burn 0.5 report", "for turn in $(seq 20); do {job} burn 0.025 report; done",
    "setsid sh -c '{job} sleep 0.2 burn 0.3 report &'; ({job} burn 0.2 report &)"], ids=["one", "brief", "orphans"])
def test_a_payload_without_a_cgroup_has_its_true_cpu_time(pool, script):
    before = children_cpu_seconds()
    done = pool("run", "--cpus=1", "--", "sh", "-c", script.format(job=pool.job) + "; exit 3", check=False)
    with_runslot = children_cpu_seconds() - before
    own = sum(float(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("cpu "))
    (record,) = pool.rows("history")
    assert (done.returncode, record["exit_code"]) == (3, 3)
    assert 0.5 <= own <= record["cpu"]["seconds"] <= with_runslot


@pytest.mark.parametrize("victim, number", [("caller", signal.SIGKILL), ("caller", signal.SIGTERM),
                                            ("payload", signal.SIGKILL)])
def test_a_payload_that_is_killed_leaves_no_process_and_no_cpu_taken(pool, victim, number):
    job = pool.start("--cpus=1", "--", "sh", "-c",
                     f"setsid {pool.job} sleep 600 & {pool.job} burn 0.2; echo $$; exec cat")
    pid = int(job.stdout.readline())
    os.kill(job.pid if victim == "caller" else pid, number)
    assert job.wait(timeout=PATIENCE) == -number
    until(lambda: not processes_naming(pool.home))
    (record,) = pool.rows("history")
    assert 0.2 <= record["cpu"]["seconds"] < 0.4  # once
    assert pool.rows("status", "--node")[0]["containers"] == 0


def test_a_payload_that_crashes_has_that_on_record(pool):
    assert pool("run", "--", "sh", "-c", "ulimit -c 0; kill -SEGV $$", check=False).returncode == -signal.SIGSEGV
    assert pool.rows("history")[0]["exit_code"] == 139


@pytest.mark.slow
def test_a_payload_that_binds_itself_to_anothers_cpu_is_moved_back(pool):
    """As Open MPI binds its first rank to the node's first CPU."""
    job, own, pid = pool.payload("--cpus=1")
    bound = pool.start("--cpus=1", "--", "taskset", "-c", *own, "sh", "-c", "echo $$; exec cat")
    pid = int(bound.stdout.readline())
    until(lambda: not os.sched_getaffinity(pid) & own)
    for each in job, bound:
        each.communicate()


def with_orphan(pool):
    """A payload that has used 0.2 CPU seconds, and has left a process behind. It lasts until its input ends."""
    job = pool.start("--cpus=1", "--", "sh", "-c", f"setsid {pool.job} sleep 600 >&- 2>&- & {pool.job} burn 0.2; "
                     "echo $PPID $!; cat; kill $!")
    return job, *map(int, job.stdout.readline().split())


def test_a_reaper_that_is_killed_takes_its_job_with_it(pool):
    job, reaper, orphan = with_orphan(pool)
    kill(reaper)
    assert job.wait(timeout=PATIENCE) == -signal.SIGKILL and not Path(f"/proc/{orphan}").exists()
    (record,) = pool.rows("history")
    assert (record["status"], record["exit_code"], record["cpu"]["seconds"]) == ("finished", 137, None)


def test_a_payload_ends_with_its_caller_though_the_pools_folder_is_gone(pool):
    job, _, orphan = with_orphan(pool)
    pool.folder.rename(pool.home / "gone")
    kill(job.pid)
    assert wait_for_exit(orphan)


@pytest.mark.slow
def test_a_payload_is_recorded_though_the_pools_folder_was_made_anew(pool):
    job, _, _ = with_orphan(pool)
    pool.folder.rename(pool.home / "gone")
    pool("run", "--", "true")
    until(lambda: pool.rows("status"))  # its supervisor has put it back
    job.communicate()
    record = pool.rows("history")[-1]
    assert (record["status"], record["exit_code"]) == ("finished", 0) and record["cpu"]["seconds"] >= 0.18


@pytest.mark.slow
@pytest.mark.parametrize("freed", ["before its end", "after its end"])
def test_a_full_disk_makes_no_figure_false_and_takes_no_cpu(pool, freed):
    pool.prefix[:0] = ["taskset", "-c", str(CPUS[0])]
    mount = f"mount -t tmpfs -o size=1M,uid={USER},mode=700 pool {pool.home}/own; echo; cat"
    with subprocess.Popen(["unshare", "--mount", "sh", "-ec", mount], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as space:
        space.stdout.readline()
        pool.prefix[:0] = ["nsenter", f"--mount=/proc/{space.pid}/ns/mnt"]
        job, _, _ = with_orphan(pool)
        filler = Path(f"/proc/{space.pid}/root{pool.home}/own/filler")
        assert "No space" in run("cp", "/dev/zero", filler, check=False).stderr
        if freed == "before its end":
            filler.unlink()
        said = job.communicate()[1]
        assert job.returncode == 0 and " 0s of CPU" not in said
        assert "the node is full" not in pool("run", "--cpus=1", "--", "true", check=False).stderr
        filler.unlink(missing_ok=True)
        pool("run", "--cpus=1", "--", "true")
        record = pool.rows("history")[0]
    assert record["status"] == "finished" and record["exit_code"] in (0, None)
    assert record["cpu"]["seconds"] >= 0.18 if freed == "before its end" else (record["cpu"]["seconds"] or 1) >= 0.18


def test_what_cannot_be_enforced_is_refused(pool):
    for flag in "--memory=1G", "--cpus=0.5", "--backfill":
        done = pool("run", flag, "--", "echo", "ran", check=False)
        assert (done.returncode, done.stdout) == (125, "") and "cannot be enforced" in done.stderr
    assert "whole node" in pool("exclusive", "--", "true", check=False).stderr
    assert pool("run", "--", "/nowhere", check=False).returncode == 127
    assert pool.rows("history")[0]["status"] == "failed"
    (pool.folder / "config.json").write_text('{"confine_cgroups": ["user.slice"]}')
    assert "not for a private pool" in pool("run", "--", "true", check=False).stderr


def test_a_folder_that_is_not_this_callers_pool_is_named(pool):
    def refusal(*prefix):
        return run(*prefix, *pool.argv("run", "--", "true"), cwd=pool.home, check=False).stderr
    run("taskset", "-c", CPUS[0], *pool.argv("run", "--", "true"), cwd=pool.home)
    assert f"pool of CPUs {CPUS[0]}, and this process has CPUs {CPUS[1]}" in refusal("taskset", "-c", CPUS[1])
    assert "is a pool on the host" in refusal("unshare", "--uts", "sh", "-c", 'hostname other; exec "$@"', "sh")
    pool.folder.chmod(0o770)
    assert "others can write" in refusal()
    os.chown(pool.folder, 0, 0)
    assert "belongs to uid 0" in refusal()


def test_a_pool_that_is_smaller_than_what_it_sees_keeps_off_busy_cpus(pool):
    stat, idle_ticks = pool.home / "stat", dict.fromkeys(CPUS[:2], 0)
    pool.prefix[:0] = [*seeing_proc_stat(stat), "taskset", "-c", ",".join(map(str, CPUS[:2]))]
    run("install", "-d", "-m", "700", "-o", USER, pool.folder)
    (pool.folder / "config.json").write_text('{"pool_cpus": 1}')

    def chosen_after_a_rest_of(cpu):
        """The other CPU has been busy all the time."""
        idle_ticks[cpu] += 60 * os.sysconf("SC_CLK_TCK")
        stat.write_text("cpu  0 0 0 0 0 0 0 0 0 0\n" +
                        "".join(f"cpu{each} 0 0 0 {ticks} 0 0 0 0 0 0\n" for each, ticks in idle_ticks.items()))
        time.sleep(0.1)  # a pool does not choose again any sooner
        return cpu_set(findings(pool("run", "--cpus=2", "--", pool.job, "cpus").stdout)["cpus"])
    chosen_after_a_rest_of(CPUS[0])  # it has no earlier reading
    for cpu in CPUS[:2] * 3:
        assert chosen_after_a_rest_of(cpu) == {cpu}


def test_a_container_with_a_quota_no_privileges_and_a_read_only_cgroup_gets_a_pool_of_that_size(node, pool):
    os.chown(pool.home / "own", 1000, 1000)
    calls = f"{pool.home}/runslot --private {pool.folder}"
    worker = node.bundle(bare=True, uid=1000, quota=100000, period=100000)
    worker.spec["process"] |= {"noNewPrivileges": True, "args": ["/bin/sh", "-ec", (
        f"{calls} status --node; {calls} run --cpus 4 -- job cpus perf; {calls} history --json")]}
    worker.spec["linux"]["namespaces"].append({"type": "cgroup"})
    worker.spec["mounts"] += [{"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
                              {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup",
                               "options": ["ro"]}]
    worker.spec["mounts"] += [{"destination": str(at), "type": "bind", "source": str(at), "options": ["rbind"]}
                              for at in ("/usr", "/lib", "/lib64", "/opt", pool.home)]  # /opt has EL9's glibc
    said = worker.save().create().start().wait().output()
    assert "1 of 1 CPU free" in said
    assert (findings(said)["cpus"].count(","), findings(said)["own"]) == (1, "filtered"), said
    assert json.loads(said.splitlines()[-1])["grant"]["held_by"] == "affinity"
    run("rm", "-r", pool.folder)


@pytest.mark.guest("runc+systemd")
def test_a_delegated_cgroup_gives_each_payload_one_of_its_own(node, pool):
    run("systemd-run", "--unit=pilot", "--uid", USER, "-p", "Delegate=yes", "-p", "AllowedCPUs=4-7", "sleep", 600)
    home = Path("/sys/fs/cgroup/system.slice/pilot.service")
    until(lambda: (home / "cgroup.procs").stat().st_uid == USER)
    enter = f'cd {home}; cd runslot-callers 2>/dev/null; echo $$ >cgroup.procs; cd /; exec "$@"'
    pool.prefix[:0] = ["sh", "-c", enter, "sh"]
    try:
        (first, one, pid), (second, other, _) = pool.payload("--cpus=1", "--memory=64M"), pool.payload("--cpus=3")
        own = home / read(f"/proc/{pid}/cgroup").split("/")[-1].strip()
        assert (len(one), one | other) == (1, {4, 5, 6, 7}) and "0 of 4 CPUs free" in pool("status").stdout
        assert [read(own / file).strip() for file in ("cpuset.cpus", "cpu.weight", "memory.max")] == [
            str(*one), "100", str(64 << 20)]
        second.communicate()
        assert pool("run", "--cpus=0.5", "--memory=32M", "--", pool.job, "allocate", 99, check=False).returncode == -9
        run("systemctl", "set-property", "--runtime", "pilot", "AllowedCPUs=2-3")
        assert "1 of 2 CPUs free" in pool("status").stdout and len(os.sched_getaffinity(pid)) == 1
        first.communicate()
        assert [(record["grant"]["held_by"], record["memory"]["oom_kills"]) for record in pool.rows("history")] == [
            ("cgroup", 0), ("cgroup", 1), ("cgroup", 0)]
        until(lambda: not processes_naming(pool.home))
        assert [child.name for child in home.iterdir() if child.is_dir()] == ["runslot-callers"]
    finally:
        run("systemctl", "stop", "pilot")


@pytest.mark.guest("runc+systemd")
def test_a_job_of_a_newer_htcondor_makes_its_cgroups_beside_its_scope(node, pool):
    home = Path("/sys/fs/cgroup/system.slice/pilot.service/job.slice")
    starter = (f"cd {home.parent}; mkdir -p starter job.slice/job.scope; echo $$ >starter/cgroup.procs; "
               "echo +cpu +cpuset +memory >cgroup.subtree_control; cd job.slice; "
               f"chown {USER} cgroup.procs cgroup.subtree_control .; exec sleep 600")
    run("systemd-run", "--unit=pilot", "-p", "Delegate=yes", "sh", "-ec", starter.replace("$", "$$"))
    pool.prefix[:0] = ["sh", "-c", f'echo $$ >{home}/job.scope/cgroup.procs; exec "$@"', "sh"]
    try:
        until(lambda: home.exists() and home.stat().st_uid == USER)
        payload, _, pid = pool.payload("--cpus=1", "--memory=64M")
        assert read(home / read(f"/proc/{pid}/cgroup").split("/")[-1].strip() / "memory.max") == f"{64 << 20}\n"
        payload.communicate()
        assert [record["grant"]["held_by"] for record in pool.rows("history")] == ["cgroup"]
    finally:
        run("systemctl", "stop", "pilot")
