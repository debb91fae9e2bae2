"""What is no job: the time that it takes on a job's CPUs, and keeping it off them."""
import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness.loans import holding
from harness.machine import (CGROUPS, CPUS, HELPERS, V2, Parent, busy_seconds, cgroups_of, cpu_list, cpu_set, favoured,
                             read, run, until, uptime)

ALL = set(CPUS)
TICKS = 0.05  # the error of two readings of /proc/stat, which counts in hundredths of a second


@pytest.fixture
def strangers(node):
    """A cgroup beside the jobs' parent. Its `name` is as an admin would write it."""
    group = Parent(f"{node.parent.path.strip('/').removesuffix('.slice')}others")
    group.name = str(group.folder("cpuset"))

    def start(*steps, cpus=None):
        def enter():
            group.enter()
            with contextlib.suppress(OSError):  # its cpuset may not have them
                os.sched_setaffinity(0, cpus or ALL)
        return subprocess.Popen([HELPERS / "job", *map(str, steps)], preexec_fn=enter)
    group.start = start
    group.cpus = lambda: cpu_set(read(group.folder("cpuset") / "cpuset.cpus")) or ALL
    yield group
    node.configure()
    node.cli("status")
    group.remove()


class Foreign:
    """The kernel's bounds on what others have taken of a job's CPUs."""

    def __init__(self):
        self.least = self.most = 0

    @contextlib.contextmanager
    def at_most(self, cpu):
        """Encloses a time in which the job owned the CPU and could use it."""
        before = busy_seconds(cpu)
        yield
        self.most += busy_seconds(cpu) - before + TICKS

    def burn(self, strangers, cpu):
        strangers.start("burn", 0.3, cpus={cpu}).wait()
        self.least += 0.3 - TICKS

    def holds(self, record):
        return self.least <= record["cpu"]["foreign_seconds"] <= self.most


def test_a_stranger_is_timed_and_the_job_itself_is_not(node, strangers):
    foreign = Foreign()
    job = node.bundle("burn 0.3 hold", shares=100, cpus=str(CPUS[1])).create()
    with foreign.at_most(CPUS[1]):
        job.start()
        foreign.burn(strangers, CPUS[1])
        record = job.release().finish()
    foreign.most -= 0.3
    assert foreign.holds(record), vars(foreign)


def test_a_job_that_sleeps_is_not_delayed_by_a_stranger(node, strangers):
    began = uptime()
    job = node.start("hold", shares=100).held()
    asleep = uptime()
    strangers.start("burn", 0.5, cpus=job.cpus()).wait()
    asleep = uptime() - asleep
    cpu = job.release().finish()["cpu"]
    assert cpu["foreign_delay_seconds"] <= uptime() - began - asleep + TICKS and cpu["foreign_seconds"] >= 0.5 - TICKS


@pytest.mark.slow
def test_only_the_time_on_cpus_that_it_owned_and_could_use_counts(node, strangers):
    def uncounted(cpu):
        strangers.start("burn", 0.4, cpus={cpu}).wait()
    first, second = CPUS[:2]
    foreign, owner = Foreign(), node.start(shares=200)
    job = node.start("hold", shares=100, cpus=str(first))
    uncounted(first)  # it owns nothing yet
    assert job.live()["cpu"]["foreign_seconds"] is None
    with contextlib.ExitStack() as on_second:
        with foreign.at_most(first):
            owner.delete()
            until(lambda: job.live()["owns"] == str(first))
            foreign.burn(strangers, first)
            on_second.enter_context(foreign.at_most(second))
            job.update(cpu={"cpus": str(second)})
        uncounted(first)
        foreign.burn(strangers, second)
        job.pause()
    uncounted(second)
    with foreign.at_most(second):
        job.call("resume")
        record = job.release().finish()
    assert foreign.holds(record), vars(foreign)


@pytest.mark.everywhere
def test_what_cannot_be_known_is_null(node):
    def measured(**keys):
        node.configure(**keys)
        return node.start("", shares=100).finish()["cpu"]["foreign_seconds"] is not None
    assert [measured(), measured(mode="observe"), measured(placement="shared")] == [True, False, False]
    assert measured(placement="elastic") == (not V2)


@pytest.mark.slow
def test_status_and_doctor_name_a_stranger_only_while_it_delays_a_job(node, strangers):
    def remedy():
        env = os.environ | {"DOCKER_HOST": f"unix://{node.folder}/none"}
        rows = map(json.loads, node.cli("doctor", "--json", "--no-trial", check=False, env=env).stdout.splitlines())
        (found,) = [row["remedy"] or "" for row in rows if row["check"] == "strangers"]
        return found
    job = node.start("hold workers 2 600", shares=100).held()
    strangers.start("spin", 600, cpus=job.cpus())
    name = strangers.folder("cpuacct").name
    assert name not in node.cli("status").stdout + remedy()  # the job is idle
    with favoured(node.parent, strangers):  # only the busiest are named
        job.release()
        until(lambda: re.search(f" are using .*{name}", node.cli("status").stdout))
        until(lambda: re.search(f'{name}.* to "confine_cgroups"', remedy()))
    # Now it gives way, though it has work on the other CPU, and the job's threads wait for each other.
    strangers.start("spin", 600)
    (strangers.folder("cpu") / "cpu.idle").write_text("1")
    assert name not in node.cli("status").stdout + remedy()


@pytest.mark.everywhere
def test_a_confined_cgroup_follows_the_pool_and_is_put_back(node, strangers):
    sleeper = strangers.start("sleep", 600)

    def allowed():
        return os.sched_getaffinity(sleeper.pid)
    node.configure(confine_cgroups=[strangers.name])
    first = node.start(shares=100)
    assert allowed() == ALL - first.cpus() == cpu_set(node.summary()["confined"][0]["cpus"])
    second = node.start(shares=100)
    assert allowed() == (set(CPUS[2:]) or ALL)  # never none
    first.delete()
    until(lambda: allowed() == ALL - second.cpus())
    inside = node.cli("exclusive", "--freeze", "--", "grep", "Cpus_allowed_list", f"/proc/{sleeper.pid}/status").stdout
    assert (cpu_set(inside.split()[1]), allowed()) == (ALL, ALL - second.cpus())
    for keys in {"mode": "off", "confine_cgroups": [strangers.name]}, {}:
        node.configure(confine_cgroups=[strangers.name])
        assert "Confined: " in node.cli("status", "--node").stdout and allowed() != ALL
        node.configure(**keys)
        node.start("").wait().delete()
        assert allowed() == ALL and not (node.state / "confined").exists()


def test_a_cgroup_that_appears_later_is_confined_and_keeps_its_own_sets(node, strangers):
    node.configure(confine_cgroups=[strangers.name])
    job = node.start(shares=100)
    owned, inner = job.cpus(), strangers.folder("cpuset") / "inner"
    with holding(node.state / "lock"):  # once the cgroup is confined, its child can no longer ask for those CPUs
        strangers.start("").wait()
        if not V2:
            inner.mkdir()
            (inner / "cpuset.cpus").write_text(cpu_list(sorted(owned)))
    until(lambda: strangers.cpus() == ALL - owned)
    job.delete()
    assert strangers.cpus() == ALL and (V2 or cpu_set(read(inner / "cpuset.cpus")) == owned)


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_entry_that_contains_jobs_is_refused(node, when):
    node.start("").finish()
    jobs = [node.start(shares=100)] * (when == "after")
    node.configure(confine_cgroups=[str(node.parent.folder("cpuset"))])
    jobs = (jobs or [node.start(shares=100)]) + [node.start(shares=100)]
    assert jobs[0].cpus() | jobs[1].cpus() == set(CPUS[:2]) and jobs[0].cpus() != jobs[1].cpus()
    assert "name only cgroups without jobs" in node.summary()["confined"][0]["problem"]


@pytest.mark.guest
def test_a_slice_stays_confined_through_a_reload_and_gets_its_settings_back(node):
    def login(name):
        run("systemd-run", "--quiet", f"--unit={name}", f"--slice={name}.slice", "sleep", 600)
        pid = int(run("systemctl", "show", "--value", "--property=MainPID", name).stdout)
        assert cgroups_of(pid)[""] == CGROUPS / f"{name}.slice/{name}.service"
        return lambda: os.sched_getaffinity(pid)

    def settings():
        return (run("systemctl", "show", "--property=AllowedCPUs", "early.slice", "late.slice").stdout,
                {file: read(file) for file in Path("/run/systemd/system.control").glob("[el]*.slice.d/*")})
    try:
        early = login("early")
        run("systemctl", "set-property", "early.slice", "AllowedCPUs=0-3")
        before = settings()
        node.configure(confine_cgroups=["early.slice", "/sys/fs/cgroup/late.slice"])
        job = node.start(shares=200)
        late = login("late")
        assert (early(), late()) == ({2, 3}, ALL - {0, 1})
        run("systemctl", "daemon-reload")
        time.sleep(0.5)  # time for systemd to undo it, if it did
        assert (early(), late()) == ({2, 3}, ALL - {0, 1})
        job.delete()
        until(lambda: (early(), late(), settings()) == ({0, 1, 2, 3}, ALL, before))
    finally:
        run("systemctl", "stop", "early.slice", "late.slice")
        run("rm", "-r", "/etc/systemd/system.control")
