"""From nothing to pinned and recorded jobs and back, by the README's commands, on the emulated worker node."""
import re
import shutil
from pathlib import Path

import pytest

from harness.machine import HELPERS, SOURCE, cpu_set, gpu_cpus, run, until
from harness.node import findings
from harness.worker import COMPLETED, DOCKER, JOB, SHARE, Worker, rows

OBSERVE, ENFORCE = re.findall(r"(?s)```sh\n(.*?)```", (SOURCE / "README.md").read_text().split("## Rolling")[1])[:2]
DEB = next(iter((SOURCE / "build/packages").glob("runslot*.deb")), None)
FROM_CLONE = SOURCE / "build/from-clone/usr/local"  # by tests/beds/build-from-clone
ALL = set(range(8))
NVML = Path("/usr/lib/libnvidia-ml.so.1")


def docker_run(*flags):
    return run("docker", "run", "--rm", "--network=none", "--cpu-shares=200", "-v", f"{SHARE}:{SHARE}", *flags,
               "busybox:node", JOB, "cpus").stdout


@pytest.fixture
def bare_node():
    run("dpkg", "--purge", "runslot")
    worker = Worker()
    gpus = Path("/etc/condor/config.d/20-gpus.conf")
    # A Docker job must not reuse a claim with a GPU, for which HTCondor would want NVIDIA's devices.
    gpus.write_text(f"MACHINE_RESOURCE_GPUs = {', '.join(gpu_cpus())}\nNUM_CPUS = 8\nCLAIM_WORKLIFE = 0\n")
    run("start-docker")
    worker.start()
    yield worker
    run("systemctl", "stop", "condor", "docker", "docker.socket")
    gpus.unlink()
    shutil.rmtree("/etc/runslot", ignore_errors=True)
    run("dpkg", "-i", DEB)


@pytest.mark.worker
@pytest.mark.parametrize("source", ["deb", pytest.param("clone", marks=pytest.mark.thorough)])
def test_the_readme_takes_a_node_from_nothing_to_pinned_jobs_and_back(bare_node, source):
    if not (HELPERS / NVML.name).exists():
        pytest.skip("needs NVML's header, from conda-forge")
    worker, near = bare_node, gpu_cpus()
    run(*(["dpkg", "-i", DEB] if source == "deb" else ["cp", "-r", FROM_CLONE, "/usr"]))
    said = run("sh", "-ec", OBSERVE, cwd="/", check=False, umask=0o027)
    assert not re.search(r"(?m)^error", said.stdout) and said.stdout.count("was recorded") == 2, said
    assert cpu_set(findings(docker_run())["cpus"]) == ALL
    until(lambda: worker.machine().get("RunslotOpen"), pause=1)
    assert [worker.machine()[f"Runslot{key}"] for key in ("Mode", "Healthy", "Reason")] == ["observe", True, ""]
    run("sh", "-ec", ENFORCE, cwd="/")
    for name, cpus in near.items():
        assert cpu_set(findings(docker_run("--device", f"/dev/dri/{name}"))["cpus"]) < cpus

    go, later = worker.signal_file(), worker.signal_file()
    shutil.copy(HELPERS / NVML.name, NVML)
    plain = worker.submit(*(f"cpus await {file}\nrequest_gpus = 1\nenvironment = GPU_LOAD={load}"
                            for file, load in ((go, 60), (later, 30))))
    (container,) = worker.submit(f"cpus\n{DOCKER}")
    assert {name for job in plain for name, cpus in near.items() if job.cpus() < cpus} == set(near)
    for job in plain:
        (device,) = job.live()["grant"]["devices"]
        assert device["name"] == job.ad()["AssignedGPUs"] and job.cpus() < near[device["name"]]
    until(lambda: plain[0].live()["gpus"][0]["busy_seconds"], pause=1)
    go.touch()
    for job, kind in (plain[0], "plain"), (container, "container"):
        (record,) = job.wait().records()
        assert (record["kind"], cpu_set(record["grant"]["cpuset"]), len(job.cpus())) == (kind, job.cpus(), 1)
    # To the mock for NVML, their two GPUs are one.
    (record,) = plain[0].records()
    busy = record["gpus"][0]["busy_seconds"] / record["wall_seconds"]
    assert 0 < plain[0].outcome()["RunslotGpuBusyUsage"] == pytest.approx(busy, abs=0.001)
    until(lambda: plain[1].live()["gpus"][0]["verdict"] == "wasteful", pause=1)
    NVML.unlink()

    until(lambda: len(rows("status")) == len(list(Path("/run/runslot.keepers").glob("*[0-9]"))) == 1)
    if source == "deb":
        assert "runslot " not in run("dpkg", "--remove", "runslot").stdout.split("\n", 2)[2]
    else:
        run("sh", "-ec", "runslot setup htcondor --undo; condor_reconfig; runslot setup docker --undo; "
            "systemctl reload docker; rm /usr/local/bin/runslot*")
    until(lambda: "RunslotOpen" not in str(worker.machine().get("Start")), pause=1)
    later.touch()
    afterwards = worker.submit("cpus", f"cpus\n{DOCKER}")
    assert [(job.outcome()["JobStatus"], job.ad()["NumJobStarts"]) for job in (plain[1], *afterwards)] == \
        [(COMPLETED, 1)] * 3
    assert [job.cpus() for job in afterwards] == [ALL, ALL]
    worker.clear()
