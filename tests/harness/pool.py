"""A one-node HTCondor pool on a clean Debian tree, which commands enter from outside."""
import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Iterable, Iterator, Optional

from .machine import PATIENCE, SOURCE, Json, Parent, Result, Word, cpu_seconds_in, run, until

# Two static slots and a partitionable one, on more CPUs than the machine may have.
SLOTS = """
NUM_CPUS = 8
MEMORY = 4096
SLOT_TYPE_1 = cpus=1, memory=256, disk=10%
SLOT_TYPE_1_PARTITIONABLE = false
NUM_SLOTS_TYPE_1 = 2
SLOT_TYPE_2 = cpus=6, memory=3072, disk=70%
SLOT_TYPE_2_PARTITIONABLE = true
NUM_SLOTS_TYPE_2 = 1
START = TARGET.Unwelcome =!= true
JOB_EPOCH_HISTORY = $(SPOOL)/epoch_history
"""
# Give it static slots and one job at a time. The dedicated scheduler of HTCondor 23.9 can crash if it has two jobs
# waiting, or a partitionable slot to claim.
DEDICATED = """
DedicatedScheduler = "DedicatedScheduler@$(FULL_HOSTNAME)"
STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler
"""
PARALLEL = "universe = parallel\nmachine_count = 2\n"


def assert_same_figures(from_pool: Json, from_node: Json) -> None:
    """But for what only one of them can know, and the moment of reading."""
    def shared(record: Json) -> Json:
        only_one_knows = {"delivered", "name", "parallel", "starts", "state", "hold_reason"}
        job = {key: record["job"][key] for key in record["job"].keys() - only_one_knows}
        return {key: record[key] for key in record.keys() - {"cursor", "recorded", "measured_by"}} | {"job": job}
    assert from_pool["measured_by"] == "runslot"
    ours, theirs = shared(from_node), shared(from_pool)
    assert ours == theirs, {key: (ours[key], theirs.get(key)) for key in ours if ours[key] != theirs.get(key)}


class Pool:
    def __init__(self, folder: Path, slots: str = SLOTS, other_condor: Optional[Path] = None) -> None:
        self.folder = folder
        folder.chmod(0o777)
        (folder / "config").mkdir()
        (folder / "config/10-slots.conf").write_text(slots)
        (folder / "wait").write_text("#!/bin/sh\necho $POOL_CGROUP\nread -r _\n")
        (folder / "wait").chmod(0o755)
        self.bed = subprocess.Popen([SOURCE / "tests/beds/run-in-pool", "wait"], cwd=folder, text=True,
                                    env=os.environ | {"POOL_CONFIG": "config", "POOL_LOGS": "logs",
                                                      "POOL_CONDOR": str(other_condor or "")},
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.bed.stdout and (cgroup := self.bed.stdout.readline().strip())
        self.containers = Parent(cgroup)
        self.pid = self.bed.pid
        for _ in "unshare", "the node's first process":
            self.pid = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        self.root = Path(f"/proc/{self.pid}/root")

    def command(self, *argv: Word) -> list[str]:
        return ["nsenter", f"--target={self.pid}", "--mount", "--pid", "--net", "--uts", "--ipc", "--root", "--wd",
                "env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root", *map(str, argv)]

    def __call__(self, *argv: Word, **options: Any) -> Result:
        return run(*self.command(*argv), **options)

    def runslot(self, *args: Word, user: str = "root", **options: Any) -> Result:
        return self("runuser", "-u", user, "--", "runslot", *args, **options)

    def rows(self, *args: Word, user: str = "root") -> list[Json]:
        return [json.loads(line) for line in self.runslot(*args, "--json", user=user).stdout.splitlines()]

    def install(self, package: Path) -> None:
        shutil.copy(package, self.folder / "runslot.deb")
        self("dpkg", "-i", "runslot.deb")
        # The node has no cgroups of its own for plain jobs.
        self("/usr/share/doc/runslot/examples/htcondor-node/install", "--containers-only")
        until(lambda: self.machine().get("RunslotOpen"), pause=0.5)

    @contextlib.contextmanager
    def site_config(self, text: str, name: str = "50-site.conf") -> Iterator[None]:
        """Daemons that are running know of it only after a condor_reconfig."""
        file = self.root / "etc/condor/config.d" / name
        file.write_text(text + "\n")
        try:
            yield
        finally:
            file.unlink()
            self("condor_reconfig")

    def ad_as_written(self, cluster: int) -> dict[str, Any]:
        lines = self("condor_q", "-allusers", "-long", "-limit", "1", cluster).stdout.split("\n")
        return dict(line.split(" = ", 1) for line in lines if line)

    def add_finished(self, ads: Iterable[dict[str, Any]], needs_mib: Iterable[int]) -> None:
        """Adds to the history, for each ad, a run of 100 s that HTCondor has measured for each need."""
        self("runuser", "-u", "condor", "--", "touch", "/var/spool/condor/history")
        with (self.root / "var/spool/condor/history").open("a") as history:
            for ad in ads:
                for number, need in enumerate(needs_mib):
                    ended = ad | {"ProcId": 1_000_000 + number, "JobStatus": 4, "ExitCode": 0, "NumShadowStarts": 1,
                                  "JobCurrentStartDate": ad["QDate"], "RemoteWallClockTime": 100,
                                  "ResidentSetSize_RAW": need * 1024, "MemoryProvisioned": 1000}
                    history.write("".join(f"{name} = {value}\n" for name, value in ended.items()) + (
                        "*** Offset = 0 ClusterId = {ClusterId} ProcId = {ProcId} Owner = {Owner} "
                        "CompletionDate = {QDate}\n").format(**ended))

    def configure(self, text: str) -> None:
        (self.root / "etc/runslot/config.json").write_text(text)

    def ads(self, *argv: Word) -> list[Json]:
        ads: list[Json] = json.loads(self(*argv, "-json").stdout or "[]")
        return ads

    def machine(self) -> Json:
        """As the collector has it."""
        return (self.ads("condor_status") or [{}])[0]

    def queue(self, cluster: int) -> list[Json]:
        return self.ads("condor_q", "-allusers", cluster)

    def cpu_seconds(self) -> float:
        """Of all its containers so far, by the kernel."""
        return cpu_seconds_in(self.containers.folder("cpuacct"))

    def submit(self, jobs: list[str], more: str = "") -> int:
        """Each job is a number of CPUs and the steps of tests/job. Gives the cluster."""
        text = ("universe = docker\ndocker_image = busybox:pool\ndocker_network_type = none\nexecutable = ./job\n"
                "transfer_executable = true\nshould_transfer_files = yes\noutput = out.$(Cluster).$(Process)\n"
                f"request_memory = 128\nrequest_disk = 8192\n{more}\n"
                "queue request_cpus, arguments from (\n" + "\n".join(jobs) + "\n)\n")
        said = self("runuser", "-u", "alice", "--", "condor_submit", "-terse", "-", input=text).stdout
        return int(said.split(".")[0])

    def history(self, cluster: int, count: int) -> list[Json]:
        def done() -> bool:
            queued = self.queue(cluster)
            held = [ad["HoldReason"] for ad in queued if ad["JobStatus"] == 5]
            assert not held, held
            return not queued and len(self.ads("condor_history", cluster)) == count
        until(done, limit=PATIENCE + 10 * count, pause=1)
        return sorted(self.ads("condor_history", cluster), key=lambda ad: int(ad["ProcId"]))

    def records(self) -> dict[str, Json]:
        records = map(json.loads, self("runslot", "history", "--all", "--json").stdout.splitlines())
        return {record["job"]["id"] or record["id"]: record for record in records}

    def close(self) -> None:
        self.bed.communicate("\n", timeout=PATIENCE)
