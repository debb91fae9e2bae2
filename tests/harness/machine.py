"""The programs under test, and what the kernel says of processes and cgroups."""
import contextlib
import fcntl
import os
import resource
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, TypeVar, Union

T = TypeVar("T")
Json = dict[str, Any]
Word = Union[str, int, float, Path]
Result = subprocess.CompletedProcess[str]

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("RUNSLOT_BIN", SOURCE / "build/test/bin"))
# Where the tests' own programs are, when those under test come from a package.
HELPERS = Path(os.environ.get("TEST_PROGRAMS", BIN))
CGROUPS = Path("/sys/fs/cgroup")
CPU_FOLDER = Path("/sys/devices/system/cpu")
V2 = (CGROUPS / "cgroup.controllers").exists()
CPUS = sorted(os.sched_getaffinity(0))
# Only a throw-away guest has its CPUs, mounts and services changed.
IN_WORKER = Path("/run/node/script").exists()
IN_GUEST = IN_WORKER or Path("/mnt/io/script").exists()
SYSTEMD = Path("/run/systemd/system").exists()
# Seconds. It only bounds a hang, so no load may come near it. A job that sleeps for 600 s outlasts it.
PATIENCE = 300 if IN_GUEST else 120


def run(*argv: Word, check: bool = True, **options: Any) -> Result:
    options.setdefault("timeout", 3 * PATIENCE)
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert not check or result.returncode == 0, f"{argv} gave {result.returncode}: {result.stderr}"
    return result


def until(condition: Callable[[], Optional[T]], limit: float = PATIENCE, pause: float = 0.002) -> T:
    deadline = (asked := time.monotonic()) + limit
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {limit} s"
        # One host CPU emulates all of the worker's, so asking must leave time for what we wait for.
        time.sleep(max(pause, min(2 * (time.monotonic() - asked), 4) if IN_WORKER else 0))
        asked = time.monotonic()
        pause = max(pause, min(2 * pause, 0.25 if IN_GUEST else 0.05))
    return value


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def node_seconds(*states: str) -> float:
    """The time that all CPUs have spent in these states of /proc/stat."""
    names = "cpu user nice system idle iowait irq softirq steal".split()
    ticks = dict(zip(names, read("/proc/stat").split()))
    return sum(int(ticks[state]) for state in states) / os.sysconf("SC_CLK_TCK")


def busy_seconds(cpu: int) -> float:
    """The time since the boot in which a CPU ran anything, to a few hundredths of a second."""
    ticks = next(line.split() for line in read("/proc/stat").splitlines() if line.startswith(f"cpu{cpu} "))
    idle, iowait, steal = (int(ticks[column]) for column in (4, 5, 8))
    return uptime() - (idle + iowait + steal) / os.sysconf("SC_CLK_TCK")


def seeing_proc_stat(file: Path) -> list[Word]:
    """A prefix for a command that is to read this file as /proc/stat, since no test can make a CPU idle."""
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc/stat && exec "$@"', file]


def children_cpu_seconds() -> float:
    """Of every process below this one that has been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_set(text: str) -> set[int]:
    ranges = [part.split("-") for part in text.strip().split(",") if part]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def cpu_list(cpus: list[int]) -> str:
    return ",".join(map(str, cpus))


def read(file: Word) -> str:
    """Empty if the file, its process or its cgroup is gone."""
    try:
        return Path(str(file)).read_text(errors="replace")
    except OSError:
        return ""


def gpu_cpus() -> dict[str, set[int]]:
    """The CPUs beside each render node."""
    return {at.name: cpu_set(read(at / "device/local_cpulist")) for at in Path("/sys/class/drm").glob("renderD*")}


def signal_child_first(parent: int, child: int, number: int) -> None:
    """Signals both, as a terminal does, on a node so busy that the child has ended before its parent runs."""
    os.kill(parent, signal.SIGSTOP)
    until(lambda: "State:\tT" in read(f"/proc/{parent}/status"))
    for pid in parent, child:
        os.kill(pid, number)
    assert wait_for_exit(child)
    os.kill(parent, signal.SIGCONT)


def wait_for_exit(pid: int, limit: float = PATIENCE) -> bool:
    try:
        fd = os.pidfd_open(pid)
    except OSError:
        return True
    ended = select.select([fd], [], [], limit)[0]
    os.close(fd)
    return bool(ended)


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return
    assert number != signal.SIGKILL or wait_for_exit(pid)


def processes_naming(folder: Path) -> dict[int, str]:
    """The live processes that have the folder on their command line, with their names."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        if f"{folder}/" in read(Path("/proc", name, "cmdline")):
            found[int(name)] = read(Path("/proc", name, "comm")).strip()
    return found


def cgroups_of(pid: Word) -> dict[str, Path]:
    """The folder of a process's cgroup for each mounted controller; "" is cgroup v2."""
    folders = {}
    for line in read(Path(f"/proc/{pid}/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        for name in controllers.split(","):
            mount = CGROUPS if V2 else CGROUPS / (name.removeprefix("name=") or "unified")
            if mount.exists():
                folders[name] = mount / path.lstrip("/")
    return folders


def is_frozen(pid: int) -> bool:
    """By its own cgroup or by one above it."""
    folder = cgroups_of(pid)["" if V2 else "freezer"]
    return "frozen 1" in read(folder / "cgroup.events") if V2 else read(folder / "freezer.state") == "FROZEN\n"


def cpu_seconds_in(folder: Path) -> float:
    if V2:
        return int((folder / "cpu.stat").read_text().split()[1]) / 1e6
    return int((folder / "cpuacct.usage").read_text()) / 1e9


def memory_peak_in(folder: Path) -> int:
    """In bytes, with page cache and the kernel's own."""
    return int(read(folder / ("memory.peak" if V2 else "memory.max_usage_in_bytes")))


def quota_in(folder: Path) -> Optional[float]:
    """In CPUs."""
    names = ["cpu.max"] if V2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    usec, period = " ".join(read(folder / name) for name in names).split()
    return None if usec in ("max", "-1") else int(usec) / int(period)


def weight_in(folder: Path) -> float:
    """In the units of cgroup v2."""
    return float(read(folder / "cpu.weight")) if V2 else round(float(read(folder / "cpu.shares")) / 10.24)


def throttled_seconds_in(folder: Path) -> float:
    stat = dict(line.split() for line in (folder / "cpu.stat").read_text().splitlines())
    return int(stat["throttled_usec"]) / 1e6 if V2 else int(stat["throttled_time"]) / 1e9


class Parent:
    """A cgroup of our own, below which containers go."""

    def __init__(self, name: str, systemd: bool = False) -> None:
        self.systemd = systemd
        self.path = f"{name}.slice" if systemd else f"/{name}" if IN_GUEST else name
        own = cgroups_of("self")
        if IN_GUEST:
            own = {key: CGROUPS / ("" if V2 else key.removeprefix("name=") or "unified") for key in own}
        elif V2:
            own = {"": own[""] if own[""] == CGROUPS else own[""].parent}
        self.folders = {key: folder / self.path.lstrip("/") for key, folder in own.items()}

    def folder(self, controller: str) -> Path:
        return self.folders["" if V2 else controller]

    def cpu_seconds(self) -> float:
        return cpu_seconds_in(self.folder("cpuacct")) if self.folder("cpuacct").exists() else 0

    def below(self) -> list[Path]:
        """Children first."""
        return [Path(at) for top in set(self.folders.values())
                for at, _, _ in os.walk(top, topdown=False) if Path(at) != top]

    def make(self) -> None:
        """Ahead of the first container, for a test that sets limits on it."""
        if self.systemd:
            run("systemctl", "start", self.path)
        elif V2 and IN_GUEST:  # systemd hands a controller down only while a unit needs it
            (CGROUPS / "cgroup.subtree_control").write_text("+cpu +cpuset +memory")
        for name in "cpu", "memory":
            self.folder(name).mkdir(exist_ok=True)

    def enter(self) -> None:
        """Moves this process into it, so that what it makes beside or below itself is ours to remove."""
        for key, top in self.folders.items():
            folder = top / "caller" if V2 else top
            folder.mkdir(parents=True, exist_ok=True)
            for name in ["cpuset.cpus", "cpuset.mems"] * (key == "cpuset"):
                if not read(folder / name).strip():
                    (folder / name).write_text(read(folder.parent / name))
            (folder / ("cgroup.procs" if V2 or not key else "tasks")).write_text("0")

    def remove(self) -> None:
        folders = self.below() + [top for top in set(self.folders.values()) if top.exists()]
        for folder in folders:
            if read(folder / "freezer.state").startswith(("FROZEN", "FREEZING")):
                (folder / "freezer.state").write_text("THAWED")
        for folder in folders:
            for pid in read(folder / "cgroup.procs").split():
                kill(int(pid))
        if self.systemd:
            run("systemctl", "stop", self.path, check=False)
        for folder in folders:
            until(lambda: removed(folder))


@contextlib.contextmanager
def favoured(*groups: Parent) -> Iterator[None]:
    """These cgroups outweigh the machine's other load, for a test that waits until a job has had most of a CPU.
    One test at a time has the favour, and a quota leaves the others some time. A guest has no other load."""
    favour = {"cpu.weight": ("3200", "100"), "cpu.max": ("130000", "max")} if V2 else \
        {"cpu.shares": ("32768", "1024"), "cpu.cfs_quota_us": ("130000", "-1")}
    with Path(tempfile.gettempdir(), "runslot-test-favour").open("w") as turn, contextlib.ExitStack() as undo:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for group in () if IN_GUEST else groups:
            for name, (favourable, usual) in favour.items():
                (group.folder("cpu") / name).write_text(favourable)
                undo.callback((group.folder("cpu") / name).write_text, usual)
        yield


def removed(folder: Path) -> bool:
    try:
        folder.rmdir()
    except OSError:
        pass
    return not folder.exists()
