"""Our processes are killed at, or denied, their system calls."""
import collections
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness.machine import BIN, CPUS, PATIENCE, SOURCE, kill, read, run, until

pytestmark = pytest.mark.heavy
WRITES = "write,pwrite64,mkdir,rename,renameat2,linkat,fsync,fdatasync,ftruncate,fchmod,fchown,openat"
CHANGES = WRITES + ",unlink,rmdir,flock,clone,clone3,wait4,exit_group"
FAULTS = {"kill": (CHANGES, "signal=KILL"), "ENOSPC": (WRITES, "error=ENOSPC"), "EIO": (WRITES, "error=EIO")}


@pytest.fixture(autouse=True)
def own_notes(needs):
    """A sweep reads every container's note, so those of other tests would shift the numbers of its calls."""
    needs("mount")
    libc, new_mounts, folder = ctypes.CDLL(None), 0x20000, os.getcwd()
    os.makedirs("/run/runslot.notes", 0o700, exist_ok=True)
    with open("/proc/thread-self/ns/mnt") as usual:
        assert libc.unshare(new_mounts) == 0
        run("mount", "--make-rslave", "/")
        run("mount", "-t", "tmpfs", "-o", "mode=700", "none", "/run/runslot.notes")
        yield
        assert libc.setns(usual.fileno(), new_mounts) == 0
    os.chdir(folder)


def steps_in(trace):
    """Each call that changes state, as its name and its number among the calls of that name."""
    seen, steps = collections.Counter(), []
    for name, arguments in re.findall(r"^(\w+)\((.*)", trace, re.MULTILINE):
        seen[name] += 1
        # A window reads the `stat` of the machine's processes through children, which change nothing.
        only_reads = "O_RDONLY" in arguments or (seen[name] > 1 and re.search("CLONE_PIDFD|__WALL", arguments))
        if not only_reads:
            steps.append((name, seen[name]))
    return steps


class Life:
    """A container's life beside an elastic neighbour, with one of our processes under strace."""

    def __init__(self, node, victim):
        self.node, self.victim = node, victim
        self.trace, self.flags = node.folder / "trace", node.folder / "flags"
        # The wrapper names the hook that lies beside it, which here puts strace in front of the real one.
        programs = node.folder / "bin"
        programs.mkdir()
        node.wrapper[0] = shutil.copy(BIN / "runslot-runtime", programs)
        (programs / "runslot").symlink_to(BIN / "runslot")
        (programs / "runslot-hook").write_text(
            f'#!/bin/sh\n[ "$1" = {victim} ] && read -r flags <{self.flags} &&\n'
            f'exec {shutil.which("strace")} $flags {BIN}/runslot-hook "$@"\nexec {BIN}/runslot-hook "$@"\n')
        (programs / "runslot-hook").chmod(0o755)
        self.flags.write_text("")
        node.configure(placement="elastic")
        self.neighbour = node.start(shares=100)
        until(lambda: len(node.helpers("monitor")) == 1)
        self.settled = self.traces()

    def traces(self):
        """Less what changes while the neighbour lives: its samples, a cut write and its claim's words."""
        key = self.neighbour.run_key()
        return sorted(key if each.startswith(key) else each for each in self.node.leftovers()
                      if not re.search(rf"(live/|running/|/\.){key}", each))

    def live(self, *flags):
        """Does what Docker would, and gives the calls that failed."""
        node, failed = self.node, []
        strace = ["strace", "-o", str(self.trace), "-b", "execve", *flags]
        neighbour, job = self.neighbour, node.bundle("time began sleep 600", shares=100)

        def call(verb, *argv):
            prefix = strace if verb == self.victim else []
            if subprocess.run([*prefix, *argv], capture_output=True, timeout=PATIENCE).returncode != 0:
                failed.append(verb)
            return verb not in failed
        self.flags.write_text(" ".join(strace[1:]) + "\n")
        if not job.created(job.launch(prefix=["strace", "-D", *strace[1:]] * (self.victim == "create"))):
            failed.append("create")
        elif call("start", *node.command("start", job.id)):
            until(job.found)
            assert not job.cpus() & neighbour.cpus()
            if self.victim == "update":
                call("update", *node.command("update", "--cpu-share=200", job.id))
            if self.victim == "window":
                call("window", *map(str, node.program), "exclusive", "--freeze", "--", "true")
            tracer = self.victim == "monitor" and self.attach(strace, job)
            if self.victim == "delete":  # of a job that has ended, it is the runtime's work alone
                call("delete", *node.command("delete", "--force", job.id))
            if self.victim == "poststop":  # so that the hook has the record to write
                kill(*job.supervisors())
            kill(job.pid)
            assert not tracer or tracer.wait(timeout=PATIENCE) is not None
            if self.victim != "delete":
                call("delete", *node.command("delete", job.id))
        job.delete()
        self.flags.write_text("")

        records = [record for record in node.rows("history", "-n", 3) if record["id"] == job.id]
        if "began" in job.found():
            assert [record["status"] for record in records] == ["finished"] and records[0]["cpu"]["seconds"] > 0
        assert len(records) <= 1 and neighbour.cpus() == set(CPUS[:2])
        if self.victim == "window":
            until(lambda: neighbour.live()["state"] == "running")
        until(lambda: self.traces() == self.settled)
        return failed

    def attach(self, strace, job):
        tracer = subprocess.Popen([*strace, "-p", str(*job.supervisors())], stderr=subprocess.PIPE)
        tracer.stderr.readline()
        return tracer


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("victim", ["create", "prestart", "start", "update", "window", "monitor", "delete", "poststop"])
def test_a_fault_at_any_step_leaves_the_node_whole(node, needs, victim, fault):
    needs("strace")
    calls, effect = FAULTS[fault]
    life = Life(node, victim)
    assert not life.live("-e", f"trace={calls}") and not life.live("-e", f"trace={calls}")
    steps, struck = steps_in(life.trace.read_text()), 0
    for name, number in steps:
        print(f"{fault} at {name} number {number}")
        failed = life.live("-e", f"trace={name}", "-e", f"inject={name}:{effect}:when={number}")
        sign = "killed by SIGKILL" if fault == "kill" else f"{fault}.*INJECTED"
        struck += bool(re.search(sign, life.trace.read_text()))
        # Accounting never fails a job.
        assert fault == "kill" or set(failed) <= {victim} & {"create", "update", "window"}
    assert struck >= 0.7 * len(steps) > 0


@pytest.fixture
def starter(node):
    """A process that passes for HTCondor's starter."""
    program = shutil.copy(shutil.which("sleep"), node.folder / "condor_starter")
    with subprocess.Popen([program, "600"], cwd=node.folder) as process:
        yield process
        process.kill()


def with_htcondor_set_up(node):
    """A prefix for a call, which then finds the file that `setup htcondor` writes."""
    site = node.folder / "etc/condor/config.d"
    site.mkdir(parents=True)
    (site / "99-runslot.conf").touch()
    overlay = 'mount -t overlay -o "lowerdir=$0:/etc" none /etc && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", overlay, node.folder / "etc"]


@pytest.mark.parametrize("cause", ["config", "state"])
def test_htcondors_job_is_requeued_for_a_fault_that_has_already_passed(node, needs, starter, cause):
    needs("strace")
    node.start().delete()
    # A config that is newer than the mark of a fault clears it, as the next job that is let in does.
    os.utime(node.config, (time.time() + 600,) * 2)
    file = node.config if cause == "config" else node.state / "lock"
    once = ["strace", "-o/dev/null", f"-P{file}", "-einject=openat:error=EIO:when=1"]
    job = node.condor_bundle("alice", starter.pid, shares=100)
    job.create([*with_htcondor_set_up(node), *once]).call("start", check=False)
    assert starter.wait(PATIENCE) == -signal.SIGQUIT and json.loads(job.call("state").stdout)["status"] == "created"
    assert node.metrics()["node_healthy"] == 1
    job.delete()


def test_htcondors_job_is_not_requeued_for_its_own_ask(node, starter):
    job = node.condor_bundle("alice", starter.pid, shares=100)
    job.spec["process"]["env"].append("RUNSLOT_EXCLUSIVE=node")
    assert "does not allow" in job.save().refusal(with_htcondor_set_up(node))


@pytest.mark.worker
def test_a_process_that_is_stuck_in_an_exec_holds_up_nobody_else(node):
    """Whoever reads its /proc/PID/stat sleeps until the exec is over. One is a job, and one is not."""
    run("modprobe", "fuse")
    node.configure(perf={"allow": ["self"]})
    command = ["unshare", "--mount", SOURCE / "tests/job/stuck-in-exec"]
    stuck = [node.job("--cpus", 1, "--", *command), subprocess.Popen(command, stdout=subprocess.PIPE, text=True)]
    servers = [int(each.stdout.readline()) for each in stuck]
    try:
        try:
            with subprocess.Popen(["cat", f"/proc/{stuck[1].pid}/stat"]) as reader:
                until(lambda: "State:\tD" in read(f"/proc/{reader.pid}/status"))
                reader.kill()
            (supervisor,) = node.helpers("monitor")
            kill(supervisor)  # so that the next calls have to look at the job itself
            assert [row["state"] for row in node.rows("status")] == ["running"]
            assert node.start("", shares=100).finish()["exit_code"] == 0 and node.summary()["fault"] is None
            holder = node.start("count sleep 600", shares=100, env=["RUNSLOT_PERF=self"])
            until(lambda: "count" in holder.output())
            assert holder.pid in [row["pid"] for row in node.rows("counters")]  # it comes after both in /proc
            holder.delete()
        finally:
            kill(servers[0])
        stuck[0].communicate()
        assert node.cli("exclusive", "--", "echo", "alone").stdout == "alone\n"
    finally:
        kill(servers[1])  # or it would hold up the HTCondor of a later test
    assert [each.wait() for each in stuck] == [0, 0]
