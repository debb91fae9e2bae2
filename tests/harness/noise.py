"""The CPU time that the tests cannot have, because a hypervisor or the machine's own processes take it."""
import os
import time
from pathlib import Path

from .machine import node_seconds, read, uptime

NOISY = 0.02  # of all the CPUs' time
OLDER = [folder for folder in Path("/proc").glob("[0-9]*") if folder.name != str(os.getpid())]


def older_processes() -> dict[Path, float]:
    """The CPU seconds of each process that was there before the tests, but for the kernel's that work for them."""
    seconds = {}
    for folder in OLDER:
        name, _, rest = read(folder / "stat").rpartition(")")
        if rest and "(kworker/" not in name and "(ksoftirqd/" not in name:
            seconds[folder] = sum(map(int, rest.split()[11:13])) / os.sysconf("SC_CLK_TCK")
    return seconds


class Noise:
    """Measures from the moment that it is made."""

    def __init__(self) -> None:
        self.began, self.stolen, self.used = uptime(), node_seconds("steal"), older_processes()

    def share(self) -> float:
        used = sum(seconds - self.used.get(process, seconds) for process, seconds in older_processes().items())
        whole = (uptime() - self.began) * os.sysconf("SC_NPROCESSORS_ONLN")
        return (node_seconds("steal") - self.stolen + used) / whole


def wait_for_quiet() -> None:
    """Gives up after half a minute."""
    for _ in range(15):
        noise = Noise()
        time.sleep(2)
        if noise.share() < NOISY:
            return
