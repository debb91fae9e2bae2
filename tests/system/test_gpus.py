"""Placement near the emulated worker node's two GPUs. test_plain.py has HTCondor's jobs."""
import os

import pytest

from harness.machine import HELPERS, cpu_set, gpu_cpus
from harness.node import findings


def with_device(job, name):
    number = os.stat(f"/dev/dri/{name}").st_rdev
    job.spec["linux"]["devices"] = [{"path": "/dev/gpu", "type": "c", "major": os.major(number),
                                     "minor": os.minor(number)}]
    return job.save()


@pytest.mark.worker
def test_a_container_and_a_command_get_cpus_beside_either_gpu(node):
    node.configure(reserved_cpus="")
    near = gpu_cpus()
    assert sorted(map(sorted, near.values())) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    for name, cpus in near.items():
        job = with_device(node.bundle("sleep 600", shares=200), name).create()
        said = node.cli("run", "--cpus=1", "--device", f"/dev/dri/{name}", "--", HELPERS / "job", "cpus").stdout
        assert job.cpus() | cpu_set(findings(said)["cpus"]) < cpus
    far = with_device(node.bundle("", shares=300), name)
    node.call("delete", "--force", node.rows("status")[0]["id"])
    assert "not all of its CPUs could be there" in node.cli("explain", far.folder).stdout
    assert not far.create().cpus() & cpus
    assert "job A; job B, from afar" in node.cli("status", "--node").stdout
    (device,) = far.start().finish()["grant"]["devices"]
    assert (device["name"], device["numa_node"], device["near"]) == (name, min(cpus) // 4, False)
    assert f"GPU        {name} at {device['address']}" in node.cli("show", far.id).stdout


@pytest.mark.parametrize("value", ["GPU-deadbeef", ",".join(f"\x1b{number}é" for number in range(150000))],
                         ids=["unknown", "junk"])
def test_a_name_that_is_no_gpu_gives_a_normal_grant(node, value):
    job = node.bundle(shares=100, env=[f"NVIDIA_VISIBLE_DEVICES={value}"])
    said = node.cli("explain", job.folder).stdout
    assert "is no GPU of this node" in said and "\x1b" not in said and len(said) < 3000
    assert len(job.create().cpus()) == 1 and job.live()["grant"]["devices"] == []
    assert "is no GPU of this node" in node.cli("explain", job.start().finish()["id"]).stdout


def test_a_job_that_htcondor_gave_no_gpu_hears_nothing_of_gpus(node):
    job = node.start("", shares=100, env=["_CONDOR_AssignedGPUs=10000"])
    assert job.finish()["grant"]["devices_note"] is None and "GPU" not in node.cli("show", job.id).stdout


def test_a_command_is_told_of_a_device_that_is_no_gpu(node):
    job = node.job("--cpus=1", "--device", "/dev/null", "--device=/dev/none", "--", "nproc")
    out, err = job.communicate()
    assert (job.returncode, out) == (0, "1\n") and err.count("is no GPU of this node") == 2
