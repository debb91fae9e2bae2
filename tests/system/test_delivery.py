"""Score-hours, GPUs behind a mock for NVML, and energy from a simulated meter. test_rollout.py has plain jobs."""
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time

import pytest
from pytest import approx

from harness.machine import CGROUPS, HELPERS, V2, cpu_seconds_in, kill, node_seconds, run, until, uptime
from harness.zoo import MIB, outcome, start


def test_a_run_keeps_the_score_that_the_node_had_at_its_start(node):
    unscored = node.start("sleep 0.1", shares=100).finish()
    early = node.bundle("await /share/go", shares=200).create()
    node.cli("exclusive", "--freeze", "--publish", "--", "echo", "hs23percpu = 12.5")
    early.start()
    node.cli("exclusive", "--freeze", "--publish", "--", "sh", "-c", "sleep 0.3; echo HS23PerCpu = 99")
    assert node.metrics()["running_score"] == 25
    (node.share / "go").touch()
    record = early.finish()
    hours = 25 * (record["wall_seconds"] - record["suspended_seconds"]) / 3600
    assert record["score"] == {"name": "HS23PerCpu", "per_cpu": 12.5, "hours": approx(hours, abs=1e-8)}
    assert unscored["score"] == {"name": None, "per_cpu": None, "hours": None}
    (totals,) = node.rows("history", "--by", "kind")
    assert (totals["score_hours"], totals["runs_without_score"]) == (record["score"]["hours"], 1)
    assert (totals["gpu_hours"], totals["kwh"], record["gpus"], record["energy"]["joules"]) == (None, None, [], None)
    assert "leave out 1 run" in node.cli("history", "--by", "kind").stderr

    node.configure(usage={"score": "HS06"})
    node.cli("exclusive", "--publish", "--", "echo", "HS06 = 10")
    node.start("", shares=100).finish()
    assert node.rows("history", "--by", "kind")[0]["score_hours"] is None
    assert "different names" in node.cli("history", "--by", "kind").stderr


@pytest.fixture
def devices(node):
    """A folder that the node's programs see as /sys/class, and in which they find libraries."""
    folder = node.folder / "devices"
    folder.mkdir()
    shutil.copy("/etc/ld.so.cache", folder)
    inside = ["unshare", "--mount", "sh", "-c",
              'mount --bind "$0" /sys/class && mount --bind "$0/ld.so.cache" /etc/ld.so.cache && exec "$@"', folder]
    node.program[:0], node.wrapper[:0] = inside, inside
    return folder


@pytest.fixture
def gpu(devices):
    if not (HELPERS / "libnvidia-ml.so.1").exists():
        pytest.skip("needs NVML's header")
    shutil.copy(HELPERS / "libnvidia-ml.so.1", devices)
    run("ldconfig", "-X", "-i", "-C", devices / "ld.so.cache", devices)
    card = devices / "0000:3b:00.0"
    for folder in card / "drm/renderD128", devices / "drm/renderD128":
        folder.mkdir(parents=True)
    (card / "numa_node").write_text("0")
    (devices / "drm/renderD128/device").symlink_to(card)
    return card.name


def on_gpu(node, gpu, load, seconds):
    return node.job("--device", gpu, "--", "env", f"GPU_LOAD={load}", HELPERS / "job", "sleep", seconds)


@pytest.mark.heavy
def test_jobs_on_one_gpu_each_get_their_own_use_and_an_idle_one_is_named(node, gpu):
    container = node.start("sleep 14", env=[f"NVIDIA_VISIBLE_DEVICES={gpu}", "GPU_LOAD=60,0,99"])
    jobs = [on_gpu(node, gpu, load, 14) for load in ("40,2,9", "0,0,0")]
    bystander = node.start("sleep 14", env=["NVIDIA_VISIBLE_DEVICES=all"])
    # Each supervisor publishes on a clock of its own, so the sum is whole only after the last of them.
    live = until(lambda: (found := node.metrics())["running_gpu_idle_seconds"] >= 8
                 and found["running_busy_gpus"] == approx(0.85, abs=0.1) and found, pause=0.3)
    assert live["running_gpus"] == 3
    assert " idle" in node.cli("status").stdout.split("JOB")[1]
    records = [container.finish(), *(outcome(node, job) for job in jobs)]
    uses = [record["gpus"][0] for record in records]
    assert [use["busy_seconds"] / 14 for use in uses] == approx([0.6, 0.2, 0], abs=0.05)
    assert [(use["peak_memory_bytes"] // MIB, use["verdict"]) for use in uses] == [
        (60, "fits"), (40, "wasteful"), (0, "idle")]
    assert [use["joules"] / (200 * 14) for use in uses] == approx([0.8, 0.2, 0], abs=0.05)
    assert bystander.finish()["gpus"] == []
    assert "It left renderD128 idle" in node.cli("show", records[2]["id"]).stdout
    (totals,) = node.rows("history", "--by", "host")
    assert (totals["gpu_hours"] * 3600, totals["gpu_efficiency"]) == approx((42, 0.8 / 3), rel=0.08)
    assert totals["kwh"] * 3.6e6 == approx(sum(use["joules"] for use in uses), abs=0.01)


@pytest.mark.heavy
@pytest.mark.parametrize("when", ["before its start", "after its end"])
def test_a_gpu_is_not_idle_for_a_job_that_is_not_running(node, gpu, when):
    job = node.bundle("sleep 7", env=[f"NVIDIA_VISIBLE_DEVICES={gpu}", "GPU_LOAD=60,0,99"]).create()
    if when == "before its start":
        time.sleep(1.8)
        job.start()
    else:
        (monitor,) = job.start().monitors()
        time.sleep(5)
        kill(monitor, signal.SIGSTOP)
        time.sleep(3.2)
        kill(monitor, signal.SIGCONT)
    record = job.finish()
    (use,) = record["gpus"]
    assert (use["busy_seconds"] / record["wall_seconds"], use["idle_seconds"]) == approx((0.6, 0), abs=0.02)


@pytest.mark.heavy
@pytest.mark.parametrize("fault", ["hang", "crash", "gone", "mig"])
def test_a_fault_of_the_driver_costs_only_its_own_figures(node, devices, gpu, fault):
    (devices / "fault").write_text(fault)
    record = outcome(node, on_gpu(node, gpu, "50,0,99", 2.5))
    (use,) = record["gpus"]
    assert (use["busy_seconds"], use["verdict"]) == (None, None) and record["cause"] == "idle"
    assert use["peak_memory_bytes"] == (50 * MIB if fault == "mig" else None)
    until(lambda: not node.helpers("gpus"))


def test_work_that_no_job_can_be_named_for_makes_no_gpu_idle(node, gpu):
    """As the server of NVIDIA's MPS does it."""
    with subprocess.Popen([HELPERS / "job", "sleep", "3"], env={"GPU_LOAD": "80,0,99"}):
        (use,) = outcome(node, on_gpu(node, gpu, "0,0,0", 2.2))["gpus"]
    assert (use["busy_seconds"], use["idle_seconds"], use["verdict"]) == (0, 0, None)


@pytest.fixture
def powercap(devices):
    """It is in memory, since a busy disk would hold up the meter."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (devices / "powercap").symlink_to(folder)
        yield devices / "powercap"


def node_cpu_seconds():
    """Interrupts count, which no cgroup may show. Waiting for a disk and a hypervisor's time do not."""
    return os.cpu_count() * uptime() - node_seconds("idle", "iowait", "steal")


class Meter(threading.Thread):
    """One socket, which draws 40 W and 30 W for each busy CPU. It also sums up what the jobs had no part in."""

    def __init__(self, node, powercap, wraps_at):
        super().__init__()
        self.zone, self.wraps_at, self.parent = powercap / "intel-rapl:0", wraps_at, node.parent.folder("cpuacct")
        self.total, self.trace, self.jobs = 0, [], {}
        self.shown = 0.4 * wraps_at
        self.stopped = threading.Event()
        for folder, name in (self.zone, "package-0"), (powercap / "intel-rapl:0:0", "core"):
            folder.mkdir()
            (folder / "name").write_text(f"{name}\n")
        (self.zone / "max_energy_range_uj").write_text(f"{wraps_at * 10**6}\n")
        self.show()

    def show(self):
        (self.zone / "new").write_text(f"{int(self.shown % self.wraps_at * 1e6)}\n")
        os.replace(self.zone / "new", self.zone / "energy_uj")

    def jobs_cpu_seconds(self):
        """Their parent's total would include the supervisors, which are no jobs."""
        with contextlib.suppress(OSError):  # an envelope is being removed
            for envelope in self.parent.glob("runslot-*"):
                self.jobs[envelope] = cpu_seconds_in(envelope)
        return sum(self.jobs.values())

    def run(self):
        def clocks():
            return uptime(), cpu_seconds_in(CGROUPS if V2 else CGROUPS / "cpuacct")
        last = clocks()
        self.trace.append((0, node_cpu_seconds(), 0))
        while not self.stopped.wait(0.02):
            before, last = last, clocks()
            seconds, busy = (now - then for now, then in zip(last, before))
            joules = 40 * seconds + 30 * busy
            self.total += joules
            self.shown += joules
            self.show()
            self.trace.append((self.total, node_cpu_seconds(), self.jobs_cpu_seconds()))

    @property
    def rest(self):
        """The node's time is too coarse for single steps."""
        marks = self.trace[:-10:20] + self.trace[-1:]
        steps = ([now - then for now, then in zip(last, before)] for before, last in zip(marks, marks[1:]))
        return sum(joules * (1 - of_jobs / max(busy, 0.01)) for joules, busy, of_jobs in steps)


@contextlib.contextmanager
def running(meter):
    meter.start()
    try:
        yield meter
    finally:
        meter.stopped.set()
        meter.join()


@pytest.mark.alone
def test_the_jobs_energy_and_the_rest_add_up_to_a_meter_that_wraps_around(node, powercap):
    node.configure(placement="shared")
    meter = Meter(node, powercap, wraps_at=300)
    node.metrics()
    with subprocess.Popen(["timeout", "12", HELPERS / "job", "bursts", "1", "0.002", "0.006"]), running(meter):
        jobs = [start(node, node.share, command, 1)
                for command in ("job spin 12", "timeout 6 job bursts 1 0.005 0.005")]
        # The meter stops with the load, so that none of its steps is half idle.
        while jobs[0].returncode is None:
            node.metrics()
            with contextlib.suppress(subprocess.TimeoutExpired):
                jobs[0].wait(1.5)
        energies = [outcome(node, job)["energy"] for job in jobs]
    assert meter.total > 2 * meter.wraps_at and meter.rest > 0.1 * meter.total
    assert sum(energy["joules"] for energy in energies) + meter.rest == approx(meter.total, rel=0.01)
    assert energies[0]["source"] == "rapl" and node.metrics()["node_joules_total"] == approx(meter.total, abs=1)


@pytest.mark.heavy
@pytest.mark.parametrize("fault", ["reset", "unreadable"])
def test_a_fault_of_the_meter_costs_only_the_energy(node, powercap, fault):
    with running(Meter(node, powercap, wraps_at=262143)) as meter:
        job = start(node, node.share, "echo; job spin 2.5", 1)
        job.stdout.readline()
        time.sleep(0.3)
        if fault == "reset":
            meter.shown = 0
        else:
            meter.show = lambda: None
            time.sleep(0.1)
            (meter.zone / "energy_uj").write_text("")
        record = outcome(node, job)
    assert record["energy"] == {"joules": None, "source": None} and record["cpu"]["seconds"] > 0


@pytest.mark.heavy
def test_an_acpi_meter_counts_where_there_is_no_rapl(node, devices):
    (folder := devices / "hwmon/hwmon3/device").mkdir(parents=True)
    (folder / "name").write_text("power_meter\n")
    (folder / "power1_average").write_text("300000000\n")
    record = outcome(node, start(node, node.share, "job spin 2", 1))
    # Its part of the CPU time is from all of it down to that of one CPU among all.
    assert record["energy"]["source"] == "acpi"
    share = record["cpu"]["seconds"] / os.cpu_count()
    assert 0.9 * 300 * share <= record["energy"]["joules"] <= 303 * record["wall_seconds"]
