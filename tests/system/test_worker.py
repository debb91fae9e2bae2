"""An emulated worker node, with the package installed and a kernel that CRIU can use."""
import subprocess
from pathlib import Path

import pytest

from harness.machine import CPU_FOLDER, cpu_set, gpu_cpus, read, run
from harness.worker import assert_timer_is_off_until_enabled


@pytest.mark.worker("runc+systemd", "runc")
def test_a_restored_container_runs_on_its_new_grant(node):
    node.configure(reserved_cpus="4-7")
    job = node.bundle("await /share/go burn 0.5", shares=200)
    job.log = Path("/dev/null")  # CRIU takes no file that lies outside the container
    job.spec["mounts"].append({"destination": "/dev/pts", "type": "devpts", "source": "devpts"})
    before = job.save().create().start().cpus()
    images = ["--image-path", node.folder / "images", "--work-path", node.folder / "criu"]
    node.call("checkpoint", *images, job.id)
    neighbour = node.start(shares=200)
    restore = node.command("restore", "--detach", "--pid-file", job.folder / "pid", "-b", job.folder, *images, job.id)
    assert job.created(subprocess.Popen(restore, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                        stderr=subprocess.DEVNULL)), read(node.folder / "criu/restore.log")[-3000:]
    assert (neighbour.cpus(), job.cpus()) == (before, {0, 1, 2, 3} - before)
    (node.share / "go").touch()
    job.wait().call("delete")
    first, second = [record for record in node.records() if record["id"] == job.id]
    assert (first["status"], second["status"]) == ("finished",) * 2 and 0.3 < second["cpu"]["seconds"]


@pytest.mark.worker
def test_a_container_gets_cpus_beside_its_memory(node):
    node.configure(reserved_cpus="")
    for memory in 0, 1:
        job = node.bundle(shares=200, mems=str(memory)).create()
        assert job.cpus() < cpu_set(read(f"/sys/devices/system/node/node{memory}/cpulist").strip())
        job.delete()


@pytest.mark.worker
def test_four_small_jobs_get_four_cores_while_the_gpus_are_idle(node):
    node.configure(reserved_cpus="")
    assert len(gpu_cpus()) == 2
    jobs = [node.bundle(shares=100).create() for _ in range(4)]
    cores = [read(CPU_FOLDER / f"cpu{cpu}/topology/thread_siblings_list") for job in jobs for cpu in job.cpus()]
    assert len(cores) == len(set(cores)) == 4


@pytest.mark.worker
def test_the_packages_timer_is_off_and_its_service_writes_the_metrics():
    assert_timer_is_off_until_enabled("runslot-metrics")
    folder = Path("/var/lib/prometheus/node-exporter")
    folder.mkdir(parents=True)
    run("systemctl", "start", "runslot-metrics.service")
    assert "\nrunslot_running_jobs 0\n" in read(folder / "runslot.prom")
