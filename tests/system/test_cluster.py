"""What only a pod from an API server can do. It runs under tests/beds/run-in-cluster."""
import json
import os
import re
import ssl
import urllib.request
from pathlib import Path

import pytest

from harness.kubelet import Kubelet, container, pod
from harness.machine import SOURCE, cgroups_of, cpu_set, quota_in, read, run, until

pytestmark = [pytest.mark.worker, pytest.mark.cluster]
SERVER = "https://10.0.2.100:6443"
PODS = "api/v1/namespaces/atlas/pods"
# It gives a pod an address, and no network.
CNI = """#!/bin/sh
echo '{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0"}],
  "ips": [{"version": "4", "address": "10.1.0.2/24", "interface": 0}]}'
"""


def token():
    return re.search(r"token=(\w+)", read("/proc/cmdline"))[1]


def api(path, body=None, method=None, kind="yaml"):
    data = None if body is None else (body if isinstance(body, str) else json.dumps(body)).encode()
    request = urllib.request.Request(f"{SERVER}/{path}", data, method=method, headers={
        "Authorization": f"Bearer {token()}", "Content-Type": f"application/{kind}"})
    with urllib.request.urlopen(request, context=ssl._create_unverified_context()) as reply:
        return json.load(reply)


@pytest.fixture(scope="module")
def kubelet():
    run("sh", "-ec", "modprobe virtio_net; cd /sys/class/net; ip link set e* up; ip address add 10.0.2.15/24 dev e*")
    network = '{"cniVersion": "0.3.1", "name": "none", "type": "loopback"}'
    for file, text in ("/usr/local/lib/cni/loopback", CNI), ("/etc/cni/net.d/00-none.conf", network):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(text)
        Path(file).chmod(0o755)
    Path("/run/kubeconfig").write_text(json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "users": [{"name": "test", "user": {"token": token()}}],
        "clusters": [{"name": "test", "cluster": {"server": SERVER, "insecure-skip-tls-verify": True}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
    kubelet = Kubelet([], ("--kubeconfig=/run/kubeconfig",), localStorageCapacityIsolation=True,
                      volumeStatsAggPeriod="10s")
    api("api/v1/namespaces", {"metadata": {"name": "atlas"}})
    run("sh", "-c", re.search(r"(?m)^kubectl .*", read(SOURCE / "docs/kubernetes.md"))[0],
        env={"PATH": "/opt/runslot-control-plane/bin:/usr/bin", "KUBECONFIG": "/run/kubeconfig", "HOME": "/run"})
    yield kubelet
    Path(os.environ["OUT"], "kubelet.log").write_text(run("journalctl", "--output=cat").stdout)


def test_the_examples_job_runs_and_a_pod_without_the_class_is_left_alone(kubelet):
    api("apis/batch/v1/namespaces/atlas/jobs", read(SOURCE / "examples/kubernetes/job.yaml"))
    api(PODS, pod("other", container("", request=1, limit=1)))
    until(lambda: api("apis/batch/v1/namespaces/atlas/jobs/reco")["status"].get("succeeded") == 3
          and api(f"{PODS}/other")["status"]["phase"] == "Succeeded", limit=900)
    records = kubelet.rows("history")
    assert set(records) == {each["metadata"]["name"] for each in api(PODS)["items"]} - {"other"}
    for name, (record,) in records.items():
        assert (record["job"]["batch"], record["grant"]["placement"]) == ("atlas/payload", "pinned")
        assert kubelet.output(name).split() == ["Cpus_allowed_list:", record["grant"]["cpuset"]]


def test_a_resize_in_place_changes_the_grant(kubelet):
    api(PODS, pod("grows", container("sleep 100000", request=0.5, limit=1), runtimeClassName="runslot"))
    pid = kubelet.running("grows")["pid"]
    for request, limit, placement, owned in (2, 2, "pinned", 2), (1, 3, "elastic", 1):
        resources = container("", request=request, limit=limit)["resources"]
        api(f"{PODS}/grows/resize", {"spec": {"containers": [{"name": "payload", "resources": resources}]}},
            "PATCH", "strategic-merge-patch+json")
        until(lambda: api(f"{PODS}/grows")["status"].get("containerStatuses", [{}])[0].get("resources") == resources
              and kubelet.running("grows")["grant"]["cpus"] == request)
        row = kubelet.running("grows")
        assert (row["pid"], row["grant"]["placement"], len(cpu_set(row["owns"]))) == (pid, placement, owned)
        assert (len(os.sched_getaffinity(pid)), quota_in(cgroups_of(pid)[""])) == (2 if request == limit else 8, limit)


def test_a_pod_that_is_evicted_has_its_record(kubelet):
    api(f"{PODS}/grows/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "grows"}})
    api(PODS, pod("fills", container("write /share/file 8 sleep 100000", request=1), runtimeClassName="runslot",
                  volumes=[{"name": "share", "emptyDir": {"sizeLimit": "1Mi"}}]))
    until(lambda: api(f"{PODS}/fills")["status"].get("reason") == "Evicted", limit=900)
    records = until(lambda: {"grows", "fills"} <= set(found := kubelet.rows("history")) and found)
    assert [(each["status"], each["exit_code"]) for each in records["grows"] + records["fills"]] == [
        ("finished", 137)] * 2
    until(lambda: not list(Path("/sys/fs/cgroup/kubepods.slice").rglob("*runslot*")))
