"""The real tasks of Nomad and of cwltool, and the names that newer engines give theirs."""
import json
import os
import urllib.request
from pathlib import Path

import pytest

from harness.machine import cpu_set, read, run, until, weight_in
from harness.worker import rows

pytestmark = pytest.mark.thorough
NOMAD = Path("/opt/runslot-nomad/bin/nomad")
AGENT = """
data_dir = "/run/nomad"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise { http = "127.0.0.1" rpc = "127.0.0.1" serf = "127.0.0.1" }
consul { auto_advertise = false server_auto_join = false client_auto_join = false }
server { enabled = true bootstrap_expect = 1 min_heartbeat_ttl = "30m" }
client {
  enabled = true
  # A reserved core takes its own MHz from this, and a slow clock multiplies those.
  cpu_total_compute = 200000
  network_interface = "lo"
  options = {
    "driver.allowlist" = "docker"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
  }
}
plugin "docker" { config { gc { image = false } disable_log_collection = true } }
"""


def nomad(path, body=None):
    request = urllib.request.Request(f"http://127.0.0.1:4646/v1/{path}", body and json.dumps(body).encode())
    try:
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)
    except OSError:
        return None


def task(name, env=None, **resources):
    return {"Name": name, "Driver": "docker", "Env": env, "Resources": resources | {"MemoryMB": 32},
            "LogConfig": {"Disabled": True},
            "Config": {"image": "busybox:node", "command": "sleep", "args": ["100000"], "network_mode": "none"}}


@pytest.mark.worker
def test_nomads_mhz_are_weights_and_only_its_cores_are_owned():
    if not NOMAD.exists():
        pytest.skip(f"needs {NOMAD}, from conda-forge")
    run("runslot", "setup", "docker")
    run("sh", "-c", "systemctl stop docker; start-docker")
    Path("/run/nomad.hcl").write_text(AGENT)
    run("systemd-run", "--unit=nomad", NOMAD, "agent", "-config=/run/nomad.hcl")
    try:
        until(lambda: [node for node in nomad("nodes") or [] if node["Status"] == "ready"], limit=900)
        tasks = [task("cores", Cores=2), *(task(f"mhz{mhz}", CPU=mhz) for mhz in (100, 250, 500)),
                 task("forger", {"NOMAD_CPU_CORES": "2-7", "NOMAD_ALLOC_ID": "", "_CONDOR_SLOT": "slot1"}, CPU=600)]
        job = {"ID": "reco", "Type": "batch", "TaskGroups": [{"Name": "all", "Tasks": tasks}]}
        evaluation = f"evaluation/{nomad('jobs', {'Job': job})['EvalID']}"
        until(lambda: (nomad(evaluation) or {}).get("Status") == "complete")
        assert not nomad(evaluation).get("FailedTGAllocs")
        live = until(lambda: len(found := [row for row in rows("status") if row["state"] == "running"]) == 5 and found,
                     limit=900)
        by_task = {row["job"]["batch"].removeprefix("reco/"): row for row in live}
        assert {(row["job"]["scheduler"], row["job"]["owner"]) for row in live} == {("nomad", "default")}
        assert {name: len(cpu_set(row["owns"])) for name, row in by_task.items() if row["owns"]} == {"cores": 2}
        assert [weight_in(Path(f"/sys/fs/cgroup/{by_task[f'mhz{mhz}']['cgroup']}").parent)
                for mhz in (100, 250, 500)] == [10, 24, 49]
        assert by_task["cores"]["owns"] == read("/sys/fs/cgroup/nomad.slice/reserve.slice/cpuset.cpus").strip()
        # Later versions give every task a cpuset: all that no task has reserved.
        rest = read("/sys/fs/cgroup/nomad.slice/share.slice/cpuset.cpus").strip()
        run("docker", "run", "--network=none", "--name=later", f"--cpuset-cpus={rest}", "--env=NOMAD_ALLOC_ID=1",
            f"--env=NOMAD_CPU_CORES={rest}", "busybox:node", "true")
        assert len(cpu_set(rest)) == 6 and rows("show", "later")[0]["grant"]["placement"] == "shared"
    finally:
        Path(os.environ["OUT"], "nomad.log").write_text(run("journalctl", "--output=cat", "--unit=nomad").stdout)
        run("sh", "-c", "systemctl stop nomad; docker ps -aq | xargs -r docker rm -f; runslot setup docker --undo")


def test_a_step_of_cwltool_sees_the_cpus_that_it_asked_for(docker, needs, tmp_path):
    needs("cwltool")
    (tmp_path / "step.cwl").write_text(json.dumps({
        "cwlVersion": "v1.2", "class": "CommandLineTool", "baseCommand": ["/bin/job", "cpus"], "inputs": [],
        "requirements": {"DockerRequirement": {"dockerImageId": "job"}, "ResourceRequirement": {"coresMin": 1}},
        "stdout": "said", "outputs": {"said": "stdout"}}))
    run("cwltool", "--strict-cpu-limit", "--disable-pull", "--outdir", tmp_path, tmp_path / "step.cwl",
        env={"PATH": f"{os.path.dirname(docker.client)}:/usr/bin", "DOCKER_HOST": docker.host})
    (record,) = docker.node.records()
    assert cpu_set(read(tmp_path / "said").split()[1]) == cpu_set(record["grant"]["cpuset"])
    assert (record["grant"]["placement"], record["job"]["batch"]) == ("pinned", "job")


@pytest.mark.worker
def test_the_newer_engines_of_the_worker_node_keep_their_names_where_we_look():
    for engine in "docker", "podman":
        run("runslot", "setup", engine)
    try:
        run("sh", "-ec", "systemctl stop docker; start-docker; tar -C /run/image -c . | podman import - busybox:node")
        for engine, image in ("docker", "busybox:node"), ("podman", "localhost/busybox:node"):
            run(engine, "run", "--rm", "--network=none", f"--name=of-{engine}", image, "true")
            assert rows("show", f"of-{engine}")[0]["job"]["image"] == image
    finally:
        for engine in "docker", "podman":
            run("runslot", "setup", engine, "--undo")
