"""HTCondor on the emulated worker node, with one partitionable slot."""
import itertools
import json
import re
import shutil
from pathlib import Path
from typing import Any, Optional

from .machine import CGROUPS, HELPERS, V2, Json, Result, Word, read, run, until
from .node import findings

SHARE = Path("/srv/share")
JOB = SHARE / "job"
IMAGE = Path("/srv/image")
APPTAINER = Path("/opt/runslot-apptainer/bin/apptainer")
CONFIG = Path("/etc/runslot/config.json")
IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)
EXECUTE, TERMINATED, ABORTED, ON_HOLD = 1, 5, 9, 12  # in a job's event log
DOCKER = ("universe = docker\ndocker_image = busybox:node\ndocker_network_type = none\n"
          "should_transfer_files = yes\ntransfer_executable = true\nstream_output = true\n")

# More CPUs than the node has, for the tests of weights.
SETTINGS = """
# Newer versions ignore a PostCmd without this.
STARTER_ALLOW_JOB_PRE_AND_POST_CMD = true
NUM_CPUS = 20
MEMORY = 8192
POLLING_INTERVAL = 2
SHADOW_QUEUE_UPDATE_INTERVAL = 5
SCHEDD_INTERVAL = 15
WANT_VACATE = true
MAX_SHADOW_EXCEPTIONS = 1
# The startd's own trials take up to 20 s each under emulation, and Docker's may take no longer.
DOCKER_PERFORM_TEST = false
HasSingularity = true
HasContainer = true
HasSandboxImage = true
STARTD_ATTRS = HasSingularity HasContainer HasSandboxImage
"""
WITH_APPTAINER = (f"SINGULARITY = {APPTAINER}\nSINGULARITY_TEST_SANDBOX_TIMEOUT = 300\n"
                  f"SINGULARITY_BIND_EXPR = \"{SHARE}\"\n")


def make_image() -> None:
    for name in "bin", "tmp", "proc", "dev", "sys", "etc", "srv/share", "var/tmp", ".singularity.d/actions":
        (IMAGE / name).mkdir(parents=True, exist_ok=True)
    shutil.copy("/usr/bin/busybox", IMAGE / "bin/sh")
    for name, text in ("exec", 'exec "$@"'), ("run", 'exec "$@"'), ("test", ""):
        (IMAGE / ".singularity.d/actions" / name).write_text(f"#!/bin/sh\n{text}\n")
        (IMAGE / ".singularity.d/actions" / name).chmod(0o755)


def ads(*argv: Word) -> list[Json]:
    found: list[Json] = json.loads(run(*argv, "-json").stdout or "[]")
    return found


def rows(*args: Word) -> list[Json]:
    return [json.loads(line) for line in run("runslot", *args, "--json").stdout.splitlines()]


def pids_of(name: str) -> list[int]:
    return [int(word) for word in run("pgrep", "-x", name, check=False).stdout.split()]


def envelopes(controller: str = "cpuacct") -> list[Path]:
    """Those of plain jobs."""
    top = CGROUPS if V2 else CGROUPS / controller
    return [found for parent in ("system.slice", "htcondor", "system.slice/condor.service/htcondor")
            for found in (top / parent).glob("runslot-*")]


class Job:
    def __init__(self, name: str, user: str) -> None:
        self.id, self.user = name, user
        self.output = SHARE / f"out.{name}"

    def events(self) -> list[int]:
        """The codes in its event log, which is much cheaper to read than the queue."""
        return [int(code) for code in re.findall(r"(?m)^(\d{3}) \(", read(SHARE / f"log.{self.id}"))]

    def found(self) -> dict[str, Any]:
        return findings(read(self.output))

    def said(self, name: str) -> Any:
        return until(lambda: name in self.found(), pause=0.3) and self.found()[name]

    def cpus(self) -> set[int]:
        return set(map(int, self.said("cpus").rstrip(",").split(",")))

    def ad(self) -> Json:
        return (ads("condor_q", self.id) or ads("condor_history", "-limit", 1, self.id) or [{}])[0]

    def wait(self) -> "Job":
        """Until it has terminated, or is aborted or held."""
        until(lambda: {TERMINATED, ABORTED, ON_HOLD} & set(self.events()), pause=0.5)
        return self

    def outcome(self) -> Json:
        self.wait()
        return until(lambda: [ad for ad in [self.ad()] if ad.get("JobStatus", 0) >= REMOVED], pause=0.5)[0]

    def records(self, count: int = 1) -> list[Json]:
        def mine() -> Optional[list[Json]]:
            found = [record for record in rows("history", "--all") if record["job"]["id"] == self.id]
            whole = [each for each in found if each["job"]["delivered"] is not None or not each["started"]]
            return found if len(whole) >= count else None
        return until(mine, pause=0.5)

    def live(self, state: str = "running") -> Json:
        return until(lambda: [row for row in rows("status")
                              if (row["job"]["id"], row["state"]) == (self.id, state)], pause=0.5)[0]

    def envelope(self, controller: str = "cpuacct") -> Path:
        key = self.live()["run"]
        (folder,) = [folder for folder in envelopes(controller) if key in folder.name]
        return folder

    def in_pool(self) -> Json:
        """Its record, as its owner gets it from the schedd."""
        record: Json = json.loads(self.tool("runslot", "show", "--pool", "--json", self.id).stdout)
        return record

    def tool(self, *argv: Word, **options: Any) -> Result:
        return run("runuser", "-u", self.user, "--", *argv, cwd=SHARE, **options)


def assert_timer_is_off_until_enabled(unit: str) -> None:
    assert run("systemctl", "is-enabled", f"{unit}.timer", check=False).stdout == "disabled\n"
    run("systemctl", "enable", "--now", f"{unit}.timer")
    try:
        assert f"{unit}.service" in run("systemctl", "list-timers").stdout
    finally:
        run("systemctl", "disable", "--now", f"{unit}.timer")


class Worker:
    numbers = itertools.count()  # for files in SHARE, which outlasts a Worker

    def __init__(self, other_condor: Optional[Path] = None) -> None:
        SHARE.mkdir(exist_ok=True)
        SHARE.chmod(0o1777)
        shutil.copy(HELPERS / "job", JOB)
        make_image()
        Path("/etc/condor/config.d/10-slots.conf").write_text(SETTINGS)
        for program in other_condor.glob("bin/*") if other_condor else []:
            installed = shutil.which(program.name)
            assert installed, f"the node has no {program.name} on its PATH to replace; take it out of {program.parent}"
            run("ln", "-sf", program, installed)

    def start(self) -> None:
        run("start-condor")

    def configure(self, **keys: Any) -> None:
        CONFIG.write_text(json.dumps(keys))

    def script(self, text: str) -> Path:
        file = SHARE / f"script{next(self.numbers)}"
        file.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
        file.chmod(0o755)
        return file

    def signal_file(self) -> Path:
        return SHARE / f"go{next(self.numbers)}"

    def submit(self, *jobs: str, user: str = "alice") -> list[Job]:
        """Each job is the steps of tests/job, and then any further lines of its submit file."""
        defaults = (f"executable = {JOB}\ntransfer_executable = false\nshould_transfer_files = no\n"
                    "output = out.$(Cluster).$(Process)\nerror = err.$(Cluster).$(Process)\n"
                    "log = log.$(Cluster).$(Process)\nrequest_memory = 256\nrequest_disk = 4096\n")
        found = []
        for text, group in itertools.groupby(jobs):
            said = run("runuser", "-u", user, "--", "condor_submit", "-terse", cwd=SHARE, errors="surrogateescape",
                       input=f"{defaults}arguments = {text}\nqueue {(count := len(list(group)))}\n").stdout
            found += [Job(f"{said.split('.')[0]}.{number}", user) for number in range(count)]
        return found

    def machine(self) -> Json:
        return (ads("condor_status", "-constraint", "PartitionableSlot") or [{}])[0]

    def leftovers(self) -> list[Word]:
        files = [file for folder in ("/run/runslot/runs", "/run/runslot/condor", "/run/runslot.keepers")
                 for file in Path(folder).glob("*")]
        claims = read("/run/runslot/node").splitlines()[1:-1]
        return [*files, *claims, *envelopes(), *pids_of("runslot-monitor")]

    def clear(self) -> None:
        run("condor_rm", "-all", check=False)
        try:
            until(lambda: not pids_of("condor_starter") and not self.leftovers(), pause=0.5)
        except AssertionError:
            raise AssertionError(f"left behind: {self.leftovers()}") from None
