"""What runslot makes of each caller's containers: their names, their requests, and ceilings."""
import csv
import html
import io
import json
import os
import pwd

import pytest

from harness.machine import CPUS, V2, cgroups_of, cpu_list, read, run, until, weight_in
from harness.node import captured_spec

TWO = set(CPUS[:2])


def names(record):
    return [record["job"][key] for key in ("name", "image", "batch", "owner")]


def as_pod(job, capture="request-1", **annotations):
    job.spec["annotations"] = captured_spec(f"kubernetes-{capture}")["annotations"] | {
        f"io.kubernetes.cri.{name.replace('_', '-')}": value for name, value in annotations.items()}
    return job.save()


def test_dockers_names_outlast_the_container(docker):
    node = docker.node
    docker("tag", "job", "tools/align:2")
    compose = "--label=com.docker.compose.project=shop --label=com.docker.compose.service=web"
    first = docker.start(f"--name=shop-web-1 {compose}")
    assert "shop-web-1" in node.cli("status").stdout and node.rows("show", "shop-web-1")[0]["id"] == first
    docker("run", "--rm", f"--network=container:{first}", "--name=align-7", "tools/align:2", "/bin/true")
    docker("rm", "--force", first)
    assert names(node.rows("show", "align-7")[0]) == ["align-7", "tools/align:2", "tools/align:2", None]
    assert [names(record) for record in node.rows("history", "--name", "shop-*")] == [
        ["shop-web-1", "job", "shop/web", None]]
    assert [row["runs"] for row in node.rows("history", "--by", "image", "--batch", "tools/*")] == [1]
    assert not node.rows("history", "--name", "shop-web-?")


def test_a_rule_goes_by_dockers_image_and_status_names_who_is_exempt(docker):
    docker.node.configure(rules=[{"match": {"image": "monitor*"}, "mode": "off"}])
    docker("tag", "job", "monitor:1")
    docker("run", "--detach", "--network=none", "--name=watchdog", "--cpu-shares=100", "monitor:1", "sleep", 600)
    assert (len(docker.cpus("watchdog")), len(docker.cpus(docker.start("--cpu-shares=100")))) == (len(CPUS), 1)
    assert 'with no grant or record: "watchdog"' in docker.node.cli("status").stdout


def test_nextflows_task_is_pinned_and_is_its_users(docker):
    (work := docker.node.share / "work").mkdir()
    os.chown(work, 65534, 0)
    task = docker.start(f"--cpu-shares=1024 --env=NXF_TASK_WORKDIR={work} --name=nxf-1")
    (record,) = docker.node.rows("show", "nxf-1")
    assert (len(docker.cpus(task)), record["job"]["scheduler"]) == (1, "nextflow")
    assert names(record) == ["nxf-1", "job", "job", pwd.getpwuid(65534).pw_name]
    assert "nextflow, whose request is shares over 1024" in docker.node.cli("explain", "nxf-1").stdout


@pytest.mark.everywhere
def test_a_ceiling_takes_no_cpu_from_a_job_that_asks_for_nothing(node):
    service = node.start(quota=100_000, period=100_000)
    own = service.cpus()
    assert (len(own), service.weight()) == (1, 100)
    guest = node.start()
    assert (service.cpus(), service.weight(), service.quota()) == (own, 10_000, 1)
    assert (guest.cpus(), guest.weight()) == (TWO, 100)
    service.update(cpu={"shares": 100})  # now it is a request
    assert (service.weight(), guest.cpus()) == (100, TWO - own)
    other = node.start(quota=100_000, period=100_000)
    assert other.weight() == 10_000
    guest.delete()
    until(lambda: other.weight() == 100)


def test_a_pod_has_one_record_however_brief_and_its_sandbox_none(node):
    sandbox = as_pod(node.bundle("sleep 600", shares=2), "sandbox").create().start()
    assert "runslot" not in read(f"/proc/{sandbox.pid}/cgroup") and not node.rows("status")
    job = as_pod(node.bundle("perf burn 0.2 report", shares=1024), sandbox_name="reco-x7").create().start()
    job.finish()
    (record,) = node.records()
    assert names(record) == ["reco-x7", "localhost/job:1", "atlas/payload", "atlas"]
    assert job.found()["cpu"] <= record["cpu"]["seconds"] <= node.parent.cpu_seconds()
    assert (record["grant"]["placement"], job.found()["own"]) == ("elastic", "filtered")


def test_a_resize_of_a_pod_is_read_as_the_kubelets(node):
    pod = as_pod(node.bundle("sleep 600", shares=512, quota=100_000, period=100_000)).create().start().begun()
    assert (pod.cpus(), pod.live()["owns"]) == (TWO, "")
    pod.update(cpu={"shares": 1024, "quota": 100_000, "period": 100_000})
    assert (len(pod.cpus()), pod.live()["grant"]["placement"]) == (1, "pinned")
    pod.update(cpu={"shares": 1024, "quota": 200_000, "period": 100_000})
    assert (pod.cpus(), pod.live()["grant"]["placement"], pod.quota()) == (TWO, "elastic", 2)
    assert weight_in(cgroups_of(pod.pid)["" if V2 else "cpu"].parent) == 100


def test_a_pod_runs_where_the_kubelet_has_left_only_reserved_cpus(node):
    node.configure(reserved_cpus=cpu_list([CPUS[0], *CPUS[2:]]))
    first = as_pod(node.bundle("sleep 600", shares=2)).create().start()
    first.update(cpu={"cpus": str(CPUS[0])})
    second = as_pod(node.bundle("sleep 600", shares=2, cpus=str(CPUS[0]))).create().start()
    assert first.cpus() == second.cpus() == {CPUS[0]}


def test_show_takes_what_a_table_lists_and_an_id_before_a_name(node):
    pods = [f"reconstruction-of-run-2026-with-a-long-name-{suffix}" for suffix in ("x7k2p", "b4m9z")]
    jobs = [as_pod(node.bundle("sleep 600"), sandbox_name=name).create().start() for name in pods]
    for table in "status", "history":
        labels = [word for word in node.cli(table).stdout.split() if word.startswith("recon")]
        assert [node.rows("show", label)[0]["job"]["name"] for label in labels] == pods
        assert "could be" in node.cli("show", "recon*", check=False).stderr
        for job in jobs:
            job.delete()
    as_pod(node.bundle(), sandbox_name=pods[0], container_name="sidecar").create().start().finish()
    assert '"atlas/payload" has one of that name too' in node.cli("show", pods[0]).stderr
    real = node.condor_job("alice", 14)
    as_pod(node.bundle(), sandbox_name="14.0").create().start().finish()
    assert node.rows("show", "14.0")[0]["run"] == real["run"]


def test_a_name_stays_text_in_every_view(node):
    name = "=a#b#c\x1b[2J\n<script>',\"\u202e" + "é" * 5000
    job = as_pod(node.bundle("await /share/go", shares=2048), sandbox_name=name, image_name=name + "\0",
                 container_name=name, sandbox_namespace="\0" + name).create().start()
    views = [node.cli("status").stdout]
    (node.share / "go").touch()
    record = job.finish()
    assert name.startswith(record["job"]["name"][:-1]) and 1000 < len(record["job"]["name"].encode()) < 1030
    assert [row["id"] for row in node.rows("history", "--name", name) + node.rows("show", name)] == [job.id] * 2
    views += [node.cli(*args).stdout for args in (["history"], ["show", job.id], ["history", "--by", "batch"],
                                                  ["history", "--by", "image"], ["history", "--csv"])]
    assert all("#c\\x1" in view and not set(view) & set("\x1b\0\u202e") for view in views)
    (row,) = csv.DictReader(io.StringIO(views[-1]))
    assert row["job.name"].startswith("'=a#b#c")
    node.cli("report", "-o", node.share / "page.html", "--name", "=a*")
    page = read(node.share / "page.html")
    assert "<script>'" not in page and "\\x1b[2J\\x0a<script>'" in html.unescape(page)


def test_an_htcondor_jobs_owner_chooses_its_rule_and_its_cluster_is_its_batch(node):
    node.configure(rules=[{"match": {"owner": ["ali*"]}, "placement": "shared"}])
    records = [node.condor_job(owner, number, shares=100) for owner, number in (("alice", 14), ("bob", 15))]
    assert [(each["grant"]["placement"], each["job"]["batch"]) for each in records] == [
        ("shared", "14"), ("pinned", "15")]


def test_doctor_names_the_shares_that_it_could_not_read(node):
    def finding():
        rows = map(json.loads, node.cli("doctor", "--json", "--no-trial", check=False).stdout.splitlines())
        return next(row for row in rows if row["check"] == "shares")
    node.start("", shares=2048, env=["NXF_TASK_WORKDIR=/work"]).finish()
    node.start("", shares=250, env=["NOMAD_ALLOC_ID=1"]).finish()
    node.start("", shares=512, name="light").finish()
    assert (finding()["level"], finding()["message"].rpartition(": ")[2]) == ("ok", '512 of "light"')
    node.start(shares=3072, name="three")
    assert finding()["level"] == "warning" and '3072 of "three"' in finding()["message"]


def test_a_command_has_its_name_or_its_programs(node):
    node.configure(rules=[{"match": {"owner": "nobody"}, "placement": "shared"}])
    for flags in ["--name", os.fsdecode(b"step \xff")], ["--user", "nobody"]:
        assert node.job("--cpus=1", *flags, "--", "/bin/true").wait() == 0
    first, second = node.rows("show", os.fsdecode(b"step \xff")) + node.rows("history", "--name", "true")
    assert (names(first)[:3], first["grant"]["placement"]) == (["step \ufffd", None, "true"], "pinned")
    assert (names(second), second["grant"]["placement"]) == (["true", None, "true", "nobody"], "shared")


def test_an_exec_loses_an_affinity_that_could_lie_outside_the_grant(node):
    job = node.start(shares=100)
    process = job.spec["process"] | {"args": ["/bin/true"], "execCPUAffinity": {"final": str(max(TWO - job.cpus()))}}
    (file := node.folder / "process.json").write_text(json.dumps(process))
    node.call("exec", "--process", file, job.id)
    assert json.loads(read(file)) == process | {"execCPUAffinity": {}}


def test_ctr_names_a_container_by_its_id(docker):
    wrapper = docker.folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\nexec {" ".join(map(str, docker.node.wrapper))} "$@"\n')
    wrapper.chmod(0o755)
    run("ctr", "--address", docker.folder / "containerd.sock", "run", "--rm", "--runc-binary", wrapper,
        "--runc-root", docker.node.root, "--cgroup", f"{docker.node.parent.path}/nightly", "--fifo-dir", docker.folder,
        "--rootfs", docker.node.folder / "rootfs", "nightly", "/bin/job")
    assert names(docker.node.record("nightly")) == ["nightly", None, "job", None]
