"""The metrics of running jobs, and the shipped queries on a real Prometheus."""
import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.parse
import urllib.request

import pytest
from pytest import approx

from harness.machine import SOURCE, kill, run, until

EXAMPLE = SOURCE / "examples/prometheus"
MIB = 1 << 20


@pytest.mark.everywhere
def test_a_running_job_shows_and_each_of_its_seconds_counts_once(node):
    node.configure(metrics={"labels": ["owner"]})
    job = node.condor_bundle('a"b', 1, "allocate 40 burn 0.5 cpus await /share/go burn 0.3", shares=100,
                             memory=256 * MIB).create().start()
    until(lambda: "cpus" in job.found())
    live, label = node.metrics(), '{owner="a\\"b"}'
    assert [live[f"running_{name}{label}"] for name in ("jobs", "granted_cpus", "requested_memory_bytes")] == \
        [1, 1, 256 * MIB]
    assert live[f"running_memory_bytes{label}"] == approx(40 * MIB, abs=2 * MIB)
    assert live["used_cpu_seconds_total"] == live[f"running_cpu_seconds{label}"] >= 0.45
    assert (live["cpu_seconds_total"], live['mode{mode="enforce"}']) == (0, 1)
    assert node.metrics()[f"running_used_cpus{label}"] < 0.3  # since the reading before
    (node.share / "go").touch()
    job.wait()
    before_delete = node.metrics()["used_cpu_seconds_total"]
    record = job.finish()
    assert before_delete == node.metrics()["used_cpu_seconds_total"] == approx(record["cpu"]["seconds"], abs=1e-5)
    assert node.metrics()['running_jobs{owner=""}'] == 0


def test_the_used_cpu_time_does_not_fall_when_a_job_is_lost(node):
    node.start("").finish()
    job = node.start("sleep 1.2 burn 0.4 cpus sleep 600", shares=100)
    until(lambda: "cpus" in job.found())
    seen = node.metrics()["used_cpu_seconds_total"]
    # As after a crash: the job's checkpoint is from before its work.
    (checkpoint,) = node.ledger.parent.glob("usage.db.running/*")
    kept = checkpoint.read_text().replace(open("/proc/sys/kernel/random/boot_id").read().strip(), "another")
    for pid in node.helpers("monitor"):
        kill(pid)
    state = node.state
    node.defaults["state_dir"] = str(node.folder / "after-reboot")
    node.configure()
    checkpoint.write_text(kept.replace(str(state), node.defaults["state_dir"]))
    after = node.metrics()
    node.defaults["state_dir"] = str(state)
    assert after['runs_total{status="lost"}'] == 1 and after["cpu_seconds_total"] < 0.3
    assert after["used_cpu_seconds_total"] == seen > 0.35


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def server(program, *flags):
    address = free_address()
    process = subprocess.Popen([program, f"--web.listen-address={address}", "--log.level=error", *flags])
    try:
        yield address
    finally:
        process.kill()
        process.wait()


@pytest.mark.heavy
def test_every_shipped_query_works_on_a_prometheus_that_scrapes_two_nodes(node, two_cpu_node, needs):
    needs("prometheus", "prometheus-node-exporter")
    rules = (EXAMPLE / "alerts.yml").read_text()
    alerts = dict(re.findall(r"alert: (\w+)\n +expr: (.*)", rules))
    panels = json.loads((EXAMPLE / "dashboard.json").read_text())["panels"]
    queries = {panel["title"] + target["refId"]: target["expr"].replace("$__range", "1h")
               for panel in panels for target in panel["targets"]}
    queries |= dict(re.findall(r"record: (.*)\n +expr: (.*)", rules))
    with contextlib.ExitStack() as stack:
        other = two_cpu_node("runc")
        stack.callback(other.close)
        other.configure(runtime="/nowhere", window={"required_scores": ["HS23"]})
        node.configure(metrics={"labels": ["owner", "group"]})
        node.cli("exclusive", "--publish", "--", "echo", "HS23PerCpu = 900")
        node.condor_bundle("<script>\"\\", 1, "allocate 20 spin 600", shares=100, memory=256 * MIB).create().start()
        good, bad = (stack.enter_context(server("prometheus-node-exporter", "--collector.disable-defaults",
                                                "--collector.textfile", f"--collector.textfile.directory={each.share}"))
                     for each in (node, other))
        (node.folder / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "1s"}, "rule_files": [str(EXAMPLE / "alerts.yml")],
            "scrape_configs": [{"job_name": "nodes", "static_configs": [{"targets": [good, bad]}]}]}))
        address = stack.enter_context(server("prometheus", f"--config.file={node.folder}/prometheus.yml",
                                             f"--storage.tsdb.path={node.folder}/data"))

        def ask(query):
            with contextlib.suppress(OSError):
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                reply = opener.open(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
                return [(each["metric"], float(each["value"][1])) for each in json.load(reply)["data"]["result"]]

        def all_answer():
            node.start("burn 0.05", shares=100).finish()
            for each in node, other:
                each.cli("metrics", "--output", each.share / "runslot.prom")
            time.sleep(1)
            return all((found := ask(query)) and found[0][1] == found[0][1] for query in queries.values())  # not NaN
        until(all_answer, limit=90)
        run("promtool", "check", "metrics", input=(node.share / "runslot.prom").read_text())
        assert [ask(queries[f"{title}A"])[0][1] for title in ("Nodes", "Closed nodes", "Faulty nodes", "Running jobs",
                                                              "Benchmark scores")] == [2, 1, 1, 1, 900]
        (owner, unused), _ = ask(queries["Requested memory left unused, by ownerA"])
        assert (owner, unused) == ({"owner": "<script>\"\\"}, approx(236 * MIB, abs=2 * MIB))
        assert {name: [labels["instance"] for labels, _ in found] for name, query in alerts.items()
                if (found := ask(query))} == {"RunslotNodeFaulty": [bad], "RunslotNodeStaysClosed": [bad]}
        # The others have their series on both nodes, and only their condition keeps them quiet.
        assert [len(ask(re.split(" == | > ", query)[0])) for query in alerts.values()] == [2] * len(alerts)
