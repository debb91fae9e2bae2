"""What the benchmarks share: a node laid out as a real one is, timing, and targets."""
import argparse
import contextlib
import ctypes
import json
import os
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence

from harness.machine import BIN, IN_GUEST, Word, run, until
from harness.node import Container, Node, captured_spec

DOCKER_PROFILE = captured_spec("docker-default")["linux"]["seccomp"]
MISSES: list[str] = []


def main(description: str, cases: Sequence[Callable[[], None]]) -> None:
    named = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter,
                                     epilog="\n".join(f"{name:12}{case.__doc__}" for name, case in named.items()))
    parser.add_argument("case", nargs="?", choices=list(named), help="the default is all of them")
    parser.add_argument("--check", action="store_true", help="fail if a figure misses its target")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("run it as root")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    for name in [options.case] if options.case else named:
        named[name]()
    if options.check and MISSES:
        sys.exit(f"missed: {'; '.join(MISSES)}")


def judge(what: str, figure: str, target: str, is_met: bool) -> None:
    print(f"{what}: {figure}; the target is {target}{'' if is_met else ', MISSED'}", flush=True)
    if not is_met:
        MISSES.append(what)


def at_most(what: str, figure: float, target: float) -> None:
    judge(what, f"{figure:.3f}", f"at most {target:g}", figure <= target)


def at_least(what: str, figure: float, target: float) -> None:
    judge(what, f"{figure:.3f}", f"at least {target:g}", figure >= target)


def near(what: str, figure: float, target: float, share: float) -> None:
    judge(what, f"{figure:.3f}", f"within {share:.0%} of {target:.3g}", abs(figure - target) <= share * target)


@contextlib.contextmanager
def real_node(**keys: Any) -> Iterator[Node]:
    """Its state is in RAM and its ledger on a disk. In the guest it uses the systemd driver."""
    node = Node(os.environ.get("RUNTIME", "runc"), systemd=IN_GUEST, base="/dev/shm")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as disk:
        node.ledger = Path(disk, "usage.db")
        node.defaults["ledger"] = str(node.ledger)
        node.configure(**keys)
        try:
            yield node
        finally:
            node.close()


def adopt_orphans() -> None:
    """As containerd's shim does, which also brings the supervisors' CPU time into our account."""
    ctypes.CDLL(None).prctl(36, 1)


def spawn(argv: list[str], quiet: bool = False) -> None:
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    pid = os.posix_spawnp(argv[0], argv, os.environ, file_actions=silence * quiet)
    assert os.waitpid(pid, 0)[1] == 0, argv


def four_calls(job: Container) -> float:
    """Seconds for what Docker does with a container that exits at once."""
    node, pid_file = job.node, job.folder / "pid"
    log = ["--log", str(job.folder / "log.json"), "--log-format", "json"]
    create, start, delete, again = (
        node.command(*log, *words.split(), job.id, bare=job.bare)
        for words in (f"create --bundle {job.folder} --pid-file {pid_file}", "start", "delete", "delete --force"))
    began = time.perf_counter()
    spawn(create)
    spawn(start)
    os.waitpid(int(pid_file.read_text()), 0)
    spawn(delete)
    spawn(again)
    return time.perf_counter() - began


def docker_like(node: Node, steps: str = "", **options: Any) -> Container:
    options.setdefault("shares", 100)
    job = node.bundle(steps, seccomp=DOCKER_PROFILE, **options)
    job.spec["linux"]["namespaces"] += [{"type": name} for name in ("network", "ipc", "uts")]
    if node.systemd:
        job.spec["linux"]["cgroupsPath"] = f"system.slice:docker:{job.id}"
    return job.save()


def timed(step: Callable[[], object]) -> float:
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def timed_create(job: Container) -> float:
    seconds = timed(lambda: spawn(job.node.command("create", "-b", job.folder, job.id, bare=job.bare)))
    job.delete()
    return seconds


def interleaved(rounds: int, *steps: Callable[[], float]) -> list[list[float]]:
    """The order turns round each time, and the first round only warms up."""
    figures: list[list[float]] = [[] for _ in steps]
    for number in range(rounds + 1):
        for index in range(len(steps))[::1 if number % 2 else -1]:
            figures[index].append(steps[index]())
    return [each[1:] for each in figures]


def compare(what: str, ours: Sequence[float], base: Sequence[float], *, target: Optional[float] = None,
            pick: Callable[[Sequence[float]], float] = statistics.median) -> None:
    one, other = pick(ours) * 1e3, pick(base) * 1e3
    figure = f"{one / other:.2f}x ({one:.1f} against {other:.1f} ms)"
    if target is None:
        print(f"{what}: {figure}", flush=True)
    else:
        judge(what, figure, f"at most {target:.2f}x", round(one / other, 2) <= target)


def time_decisions(names: str, target: Optional[float] = None) -> None:
    """Runs those of bench/decisions.cpp that match. The target is in microseconds."""
    report = run(BIN / "bench-decisions", f"--benchmark_filter={names}", "--benchmark_format=json").stdout
    for each in json.loads(report)["benchmarks"]:
        microseconds = each["real_time"] * {"ns": 1e-3, "us": 1, "ms": 1e3}[each["time_unit"]]
        if target is None:
            print(f"{each['name']}, in µs: {microseconds:.0f}", flush=True)
        else:
            at_most(f"{each['name']}, in µs", microseconds, target)


def fill_ledger(node: Node, count: int) -> None:
    """Copies one real record, over 200 owners and 300 days."""
    record = node.start("spin 2.1", shares=100).finish()
    until(lambda: not node.helpers("monitor"))
    with contextlib.closing(sqlite3.connect(node.ledger)) as db, db:
        db.execute("""
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count)
            INSERT INTO runs (run, at, id, job_id, owner, slot, status, wall_seconds, suspended_seconds, cpus,
                              cpu_seconds, memory_peak_bytes, oom_kills, host, kind, memory_needed_bytes,
                              memory_requested_bytes)
            SELECT printf('%024x', i), strftime('%Y-%m-%dT%H:%M:%fZ', julianday() - 300.0 * (:count - i) / :count),
                   lower(hex(randomblob(32))), i || '.0', 'user' || i % 200, 'slot' || i % 64, 'finished', 99, 0, 1,
                   i % 99, i, 0, 'node', 'plain', i, 1 << 30 FROM n""", {"count": count})
        db.execute("""INSERT INTO records SELECT seq, json_set(?, '$.run', run, '$.id', id, '$.job.id', job_id,
                      '$.job.owner', owner) FROM runs WHERE seq > 1""", [json.dumps(record)])
    os.sync()


def peak_and_time(argv: Sequence[Word]) -> str:
    done = subprocess.run(["time", "-f", "%M KiB, %e s", *map(str, argv)], stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True, check=True)
    return done.stderr.splitlines()[-1]
