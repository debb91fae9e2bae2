"""Stand-ins for a node's GPU and its power meter."""
import contextlib
import os
import shutil
import threading
from pathlib import Path
from typing import Iterator

from .machine import CGROUPS, HELPERS, V2, Word, busy_seconds, cpu_seconds_in, run, uptime
from .node import Node


def own_devices(node: Node) -> Path:
    """A folder that the node's programs see as /sys/class, and in which they find libraries."""
    folder = node.folder / "devices"
    folder.mkdir()
    shutil.copy("/etc/ld.so.cache", folder)
    inside: list[Word] = [
        "unshare", "--mount", "sh", "-c",
        'mount --bind "$0" /sys/class && mount --bind "$0/ld.so.cache" /etc/ld.so.cache && exec "$@"', folder]
    node.program[:0], node.wrapper[:0] = inside, inside
    return folder


def add_gpu(devices: Path) -> str:
    """One that tests/job/nvml.cpp answers for. Gives its address."""
    shutil.copy(HELPERS / "libnvidia-ml.so.1", devices)
    run("ldconfig", "-X", "-i", "-C", devices / "ld.so.cache", devices)
    card = devices / "0000:3b:00.0"
    for folder in card / "drm/renderD128", devices / "drm/renderD128":
        folder.mkdir(parents=True)
    (card / "numa_node").write_text("0")
    (devices / "drm/renderD128/device").symlink_to(card)
    return card.name


def add_acpi_meter(devices: Path, watts: int) -> None:
    (folder := devices / "hwmon/hwmon3/device").mkdir(parents=True)
    (folder / "name").write_text("power_meter\n")
    (folder / "power1_average").write_text(f"{watts * 10**6}\n")


def node_cpu_seconds() -> float:
    return sum(map(busy_seconds, range(os.cpu_count() or 1)))


class RaplMeter(threading.Thread):
    """One socket, which draws 40 W and 30 W for each busy CPU. It also sums up what the jobs had no part in."""

    def __init__(self, node: Node, devices: Path, wraps_at: int = 262143) -> None:
        super().__init__()
        self.zone = devices / "powercap/intel-rapl:0"
        self.wraps_at, self.parent = wraps_at, node.parent.folder("cpuacct")
        self.total, self.shown, self.readable = 0.0, 0.4 * wraps_at, True
        self.steps: list[tuple[float, float, float]] = []
        self.jobs: dict[Path, float] = {}
        self.stopped = threading.Event()
        for folder, name in (self.zone, "package-0"), (self.zone.with_name("intel-rapl:0:0"), "core"):
            folder.mkdir(parents=True)
            (folder / "name").write_text(f"{name}\n")
        (self.zone / "max_energy_range_uj").write_text(f"{wraps_at * 10**6}\n")
        self.show()

    def show(self) -> None:
        (self.zone / "new").write_text(f"{int(self.shown % self.wraps_at * 1e6)}\n" * self.readable)
        os.replace(self.zone / "new", self.zone / "energy_uj")

    def jobs_cpu_seconds(self) -> float:
        """Their parent's total would include the supervisors, which are no jobs."""
        with contextlib.suppress(OSError):  # an envelope is being removed
            for envelope in self.parent.glob("runslot-*"):
                self.jobs[envelope] = cpu_seconds_in(envelope)
        return sum(self.jobs.values())

    def run(self) -> None:
        def clocks() -> tuple[float, float]:
            return uptime(), cpu_seconds_in(CGROUPS if V2 else CGROUPS / "cpuacct")
        last = clocks()
        self.steps.append((0, node_cpu_seconds(), 0))
        while not self.stopped.wait(0.02):
            before, last = last, clocks()
            joules = 40 * (last[0] - before[0]) + 30 * (last[1] - before[1])
            self.total += joules
            self.shown += joules
            self.show()
            self.steps.append((self.total, node_cpu_seconds(), self.jobs_cpu_seconds()))

    @property
    def rest(self) -> float:
        """The node's time is too coarse for single steps."""
        marks = self.steps[:-10:20] + self.steps[-1:]
        steps = ([now - then for now, then in zip(last, before)] for before, last in zip(marks, marks[1:]))
        return sum(joules * (1 - of_jobs / max(busy, 0.01)) for joules, busy, of_jobs in steps)

    @contextlib.contextmanager
    def running(self) -> Iterator["RaplMeter"]:
        self.start()
        try:
            yield self
        finally:
            self.stopped.set()
            self.join()
