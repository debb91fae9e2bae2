"""examples/worker-container on the emulated node, whose own runslot gives the container its CPUs."""
import json
import pwd
from pathlib import Path

import pytest

from harness.machine import SOURCE, cpu_seconds_in, cpu_set, read, run, until
from harness.node import findings
from harness.worker import JOB, SHARE, Worker, rows

EXAMPLE = SOURCE / "examples/worker-container"
SUBMIT = f"executable = {JOB}\nshould_transfer_files = no\nrequest_cpus = 2\nrequest_memory = 64\nrequest_disk = 1024\n"


def inside(*argv, user="root", **options):
    ids = "{0.pw_uid}:{0.pw_gid}".format(pwd.getpwnam(user))  # Docker would look for a name in the image
    return run("docker", "exec", "--interactive", "--user", ids, "--workdir", SHARE, "worker", *argv, **options).stdout


def ask(pid, *argv):
    """For polling. `docker exec` costs many times as much, and lands in the top cgroup, where it keeps runslot
    from enabling a controller."""
    return run("nsenter", f"--target={pid}", "--mount", "--pid", "--net", "--uts", *argv, check=False).stdout


@pytest.fixture
def container():
    """The node has no network to build the image with, so the container gets the node's own programs."""
    Worker()
    etc = Path("/var/tmp/worker-etc")
    run("cp", "-aT", "/etc", etc)
    (etc / "condor/config.d/10-slots.conf").write_text("DOCKER =\nPOLLING_INTERVAL = 2\nSCHEDD_INTERVAL = 15\n")
    run("runslot", "setup", "docker")
    run("start-docker")
    folders = [f"--volume={at}:{at}" for at in ("/usr", "/lib", "/lib64", "/bin", SHARE, EXAMPLE)]
    own = [f"--tmpfs=/var/{at}:mode=755,exec,uid={Path('/var/log/condor').stat().st_uid}"
           for at in ("log/condor", "spool/condor", "lib/condor/execute", "run/condor", "lock/condor")]
    try:
        run(EXAMPLE / "run", "docker", "--cpu-shares=400", "--network=none", "--hostname=node.test",
            "--add-host=node.test:127.0.0.1", f"--volume={etc}:/etc", *folders, *own, "--env=PATH=/usr/sbin:/usr/bin",
            "--entrypoint", EXAMPLE / "entrypoint", "busybox:node", "condor_master", "-f")
        yield int(run("docker", "inspect", "--format", "{{.State.Pid}}", "worker").stdout)
    finally:
        print(run("docker", "logs", "worker", check=False), inside("runslot", "status", check=False))
        run("docker", "rm", "--force", "worker", check=False)
        run("systemctl", "stop", "docker", "docker.socket")
        run("runslot", "setup", "docker", "--undo")


@pytest.mark.worker
def test_plain_jobs_in_a_worker_container_get_its_cpus_and_their_true_time(container):
    (outer,) = rows("status")
    cpus = cpu_set(outer["grant"]["cpuset"])
    until(lambda: ask(container, "condor_status", "-af", "Cpus", "RunslotOpen") == "4 true\n", pause=2)
    assert "4 of 4 CPUs free" in inside("runslot", "status") and len(cpus) == 4
    assert "KernelTuning.log" not in inside("ls", "/var/log/condor")

    # A site's own entry point may hand no controller down. HTCondor then gives a job no weight.
    controllers = inside("cat", "/sys/fs/cgroup/cgroup.subtree_control").split()
    inside("tee", "/sys/fs/cgroup/cgroup.subtree_control", input=" ".join(f"-{name}" for name in controllers))
    inside("condor_submit", user="alice", input=f"{SUBMIT}arguments = cpus\noutput = weightless\nqueue\n")
    until(lambda: read(SHARE / "weightless"), pause=1)
    until(lambda: ask(container, "condor_history", "-af", "ProcId"), pause=2)
    assert len(cpu_set(findings(read(SHARE / "weightless"))["cpus"])) == 2
    inside("tee", "/sys/fs/cgroup/cgroup.subtree_control", input=" ".join(f"+{name}" for name in controllers))

    go, all_jobs = SHARE / "go-container", Path(f"/proc/{container}/root/sys/fs/cgroup/htcondor")
    before = cpu_seconds_in(all_jobs)
    inside("condor_submit", user="alice",
           input=f"{SUBMIT}arguments = cpus await {go} burn 0.3 report\noutput = inner.$(Process)\nqueue 2\n")
    outputs = [SHARE / f"inner.{number}" for number in range(2)]
    until(lambda: all(map(read, outputs)), pause=1)
    one, other = (cpu_set(findings(read(file))["cpus"]) for file in outputs)
    assert (len(one), len(other), one | other) == (2, 2, cpus)
    assert inside("sh", "-c", "cat /sys/fs/cgroup/htcondor/*/*/memory.max").split() == [str(128 << 20)] * 2

    run("docker", "update", "--cpu-shares=600", "worker")
    assert "2 of 6 CPUs free" in inside("runslot", "status")
    assert 'runslot_cpus{state="free"} 2\nrunslot_cpus{state="owned"} 4\n' in inside("runslot", "metrics")
    go.touch()
    until(lambda: len(ask(container, "condor_history", "2", "-af", "ProcId").split()) == 2, pause=2)
    ads = json.loads(ask(container, "condor_history", "2", "-json"))
    for ad in ads:
        own = findings(read(outputs[ad["ProcId"]]))["cpu"]
        assert ad["RunslotCpuSecondsUsage"] >= own - 0.001 and ad["RunslotFinalUsage"] == 1
    assert sum(ad["RunslotCpuSecondsUsage"] for ad in ads) <= cpu_seconds_in(all_jobs) - before
