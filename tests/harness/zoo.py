"""Jobs that use memory and CPUs in different ways, and jobs with a known reason to be slow."""
import contextlib
import dataclasses
import os
import random
import shlex
import subprocess
import time
from pathlib import Path
from typing import Iterator, Optional

from .machine import HELPERS, IN_GUEST, V2, Json, cgroups_of, run, until
from .node import Node, findings

MIB = 1 << 20
PLENTY = (1400 if IN_GUEST else 4000) * MIB
# A job of under two seconds gets no advice, so the work is sized to take 2.5 s on this CPU.
PACE = 0.1 if IN_GUEST else 0.25 / findings(run(HELPERS / "job", "work", 3.5e8, "report").stdout)["cpu"]


@dataclasses.dataclass(frozen=True)
class Animal:
    command: str
    need: Optional[int] = None  # in MiB, where it is plain
    cold: bool = True  # its files are not in the page cache as it starts


def python(code: str) -> str:
    return f"/usr/bin/python3 -c {shlex.quote(code)}"


WORK = f"work {3.5e9 * PACE}"
ZOO = {
    "steady": Animal(f"job allocate 200 {WORK}", 200),
    "small": Animal(f"job allocate 40 {WORK}", 40),
    "sleeper": Animal("job allocate 100 sleep 2.2", 100),
    "spike": Animal("job sleep 1.2 allocate 300 free sleep 1.2", 300),
    "last-spike": Animal("job sleep 2.1 allocate 300", 300),
    "grower": Animal("job allocate 50 sleep 0.7 free allocate 150 sleep 0.7 free allocate 250 sleep 0.7", 250),
    "locked": Animal(f"job allocate 120 lock {WORK}", 120),
    "tmpfs": Animal("head -c 150M /dev/zero >/dev/shm/zoo$$; sleep 2.2; rm /dev/shm/zoo$$", 150),
    "mapped": Animal(f"job map data {7e7 * PACE}", 400),
    "mapped-warm": Animal(f"job map data {7e7 * PACE}", 400, cold=False),
    "rereader": Animal(f"job pread data {1.5e6 * PACE}"),
    "rereader-warm": Animal(f"job pread data {1.5e6 * PACE}", cold=False),
    "streamer": Animal(f"cat data >/dev/null; job allocate 60 {WORK}", 60),
    "writer": Animal("head -c 300M /dev/zero >out; job sleep 2"),
    "writer-spike": Animal("job write out 600 sleep 1.1 allocate 300 free sleep 1"),
    "two-threads": Animal(f"job allocate 80 team 2 {3.5e9 * PACE} 1 0", 80),
    "in-step": Animal(f"job team 2 {2e7 * PACE} 120 0.012"),
    "late-team": Animal(f"job {WORK} team 2 {2e9 * PACE} 1 0"),
    "short-lived": Animal(f"for turn in $(seq 60); do job allocate 30 work {3e7 * PACE}; done"),
    "sort": Animal("sort -S 150M -T . text text text text text text text text >out"),
    "xz": Animal(f"head -c {int(3e6 * PACE)} text | xz -6 -T1 >out"),
    "sqlite": Animal("sqlite3 out 'CREATE TABLE t (key INTEGER PRIMARY KEY, text);" + "".join(
        f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {6e5 * PACE}) {statement};"
        for statement in ("INSERT INTO t SELECT i, randomblob(200) FROM n",
                          f"SELECT total(length(text)) FROM n JOIN t ON key = i * 7919 % {int(6e5 * PACE)}")) + "'"),
    "compiler": Animal(f"echo '#include <{'vector' if IN_GUEST else 'regex'}>\nint main() {{"
                       + ("" if IN_GUEST else ' std::regex("a"); ') + "}' | g++ -O1 -x c++ -c -o out -"),
    "python-pool": Animal(python(f"""
import multiprocessing
def task(number):
    return len(bytes(range(256)) * 100_000) + sum(range({int(9e6 * PACE)}))
multiprocessing.Pool(12).map(task, range(36), 1)""")),
}


def stock(folder: Path) -> None:
    """Makes the files that the jobs read."""
    dice = random.Random(21)
    (folder / "data").write_bytes(dice.randbytes(MIB) * 400)
    words = [dice.randbytes(4).hex() for _ in range(5000)]
    (folder / "text").write_text("".join(" ".join(dice.choices(words, k=3)) + "\n" for _ in range(int(3e5 * PACE))))
    os.sync()


def start(node: Node, folder: Path, command: str, cpus: float, memory: int = 0,
          pressure: bool = True) -> "subprocess.Popen[str]":
    if not pressure:  # as on a kernel without PSI
        mount = "/sys/fs/cgroup" if V2 else "/sys/fs/cgroup/unified"
        command = f"echo 0 >{mount}$(sed -n s/^0:://p /proc/self/cgroup)/cgroup.pressure || exit; {command}"
    return node.job("--cpus", cpus, *["--memory", str(memory)] * bool(memory), "--", "sh", "-c", command,
                    cwd=folder, env=os.environ | {"PATH": f"{HELPERS}:{os.environ['PATH']}"})


def outcome(node: Node, job: "subprocess.Popen[str]") -> Json:
    said = job.communicate(timeout=900)[1]
    record: Json = node.record(said.split("runslot: ")[-1].split()[0])
    return record


def follow(node: Node, folder: Path, animal: Animal, cpus: int) -> Iterator[Json]:
    """Its record with plenty, and then with what it was told."""
    request = {"cpus": cpus, "memory_bytes": PLENTY}
    for _ in range(2):
        (folder / "out").unlink(missing_ok=True)
        for file in folder / "data", folder / "text":
            with file.open("rb") as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if not animal.cold:
                run("cksum", file)
        record = outcome(node, start(node, folder, animal.command, request["cpus"], request["memory_bytes"]))
        request = record["advice"] | {"cpus": min(record["advice"]["cpus"], cpus)}
        yield record


@dataclasses.dataclass(frozen=True)
class Case:
    cause: str
    cpus: float
    command: str
    memory: int = 0
    strangers: int = 0
    frozen: bool = False


# The first of each cause is in the tests, and all are in the benchmark.
CASES = [
    Case("none", 1, "job spin 3"),
    Case("none", 2, "job workers 2 3"),
    Case("none", 1, "timeout 3 sh -c 'while :; do job work 2e7; done'; :"),
    Case("none", 1, "timeout 3 xz -T1 </dev/urandom >/dev/null; :"),
    Case("serial", 2, "job spin 3"),
    Case("serial", 2, "job sleepers 50 spin 3"),
    Case("serial", 2, "timeout 3 sh -c 'while :; do job work 2e7; done'; :"),
    Case("threads", 1, "job workers 6 3"),
    Case("threads", 2, "job workers 3 3"),
    Case("threads", 1, "timeout 3 xz -T4 -0 </dev/urandom >/dev/null; :"),
    Case("threads", 1, "seq 9999 | timeout 3 xargs -P4 -I{} job work 5e7; :"),
    Case("affinity", 2, "job bind workers 2 3"),
    Case("affinity", 2, "job bind workers 6 3"),
    Case("affinity", 2, "timeout 3 job bind team 2 1e8 999 0; :"),
    Case("io", 1, "job sync out 4.5"),
    Case("io", 2, "job sync out 4.5"),
    Case("io", 1, "timeout 4.5 dd if=/dev/zero of=out bs=4k oflag=dsync status=none; :"),
    Case("memory", 1, "timeout 3 job map data 1e12; :", memory=100 * MIB),
    Case("memory", 1, "timeout 3 job pread data 1e12; :", memory=50 * MIB),
    Case("memory", 1, "job spin 2.2 allocate 200", memory=100 * MIB),
    Case("throttled", 0.5, "job spin 3"),
    Case("throttled", 1.5, "job workers 4 3"),
    Case("strangers", 1, "job spin 3", strangers=2),
    Case("strangers", 2, "job workers 2 3", strangers=2),
    Case("strangers", 1, "timeout 3 sh -c 'while :; do job work 5e7; done'; :", strangers=2),
    Case("suspended", 1, "job spin 3", frozen=True),
    Case("idle", 1, "job sleep 3"),
    Case("idle", 2, "timeout 3 job bursts 1 0.01 0.09; :"),
    Case("idle", 1, "for turn in $(seq 15); do sleep 0.2; done"),
]


def inject(node: Node, folder: Path, case: Case, pressure: bool) -> Json:
    with (folder / "data").open("rb") as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    job = start(node, folder, f"echo $$; {case.command}", case.cpus, case.memory, pressure)
    assert job.stdout
    pid = int(job.stdout.readline())
    assert pressure or not (cgroups_of(pid)[""] / "cpu.pressure").exists()
    with contextlib.ExitStack() as stack:
        for cpu in list(os.sched_getaffinity(pid)) * case.strangers:
            # Each in a session of its own, so that autogroups do not weigh them as one.
            stranger = stack.enter_context(subprocess.Popen(["taskset", "-c", str(cpu), HELPERS / "job", "spin", "60"],
                                                            start_new_session=True))
            stack.callback(stranger.kill)
        if case.frozen:
            time.sleep(0.5)
            node.cli("exclusive", "--freeze", "--", "sleep", "1.5")
        record = outcome(node, job)
    until(lambda: not node.helpers("monitor"))
    return record
