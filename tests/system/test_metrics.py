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

from harness.machine import SOURCE, kill, memory_peak_in, read, run, until

EXAMPLE = SOURCE / "examples/prometheus"
MIB = 1 << 20


@pytest.mark.everywhere
def test_a_running_job_shows_and_each_of_its_seconds_counts_once(node):
    node.configure(metrics={"labels": ["owner"]})
    job = node.condor_bundle('a"b', 1, "allocate 40 burn 0.2 hold burn 0.1", shares=100, memory=256 * MIB)
    job.create().start().held()
    live, label = node.metrics(), '{owner="a\\"b"}'
    assert [live[f"running_{name}{label}"] for name in ("jobs", "granted_cpus", "requested_memory_bytes")] == \
        [1, 1, 256 * MIB]
    assert 39 * MIB <= live[f"running_memory_bytes{label}"] <= memory_peak_in(job.envelope("memory"))
    assert live["used_cpu_seconds_total"] == live[f"running_cpu_seconds{label}"]
    assert 0.2 <= live["used_cpu_seconds_total"] <= job.cpu_seconds()
    assert (live["cpu_seconds_total"], live['mode{mode="enforce"}']) == (0, 1)
    assert node.metrics()[f"running_used_cpus{label}"] == 0  # since the reading before
    job.release().wait()
    until(node.records)
    before_delete = node.metrics()["used_cpu_seconds_total"]
    record = job.finish()
    assert before_delete == node.metrics()["used_cpu_seconds_total"] == approx(record["cpu"]["seconds"], abs=1e-5)
    assert node.metrics()['running_jobs{owner=""}'] == 0


def test_the_used_cpu_time_does_not_fall_when_a_job_is_lost(node):
    node.start("").finish()
    node.configure(usage={"sample_seconds": 0.1})
    job = node.start("hold burn 0.4 hold", shares=100)
    # As after a crash: the job's checkpoint is from before its work.
    checkpoint = node.ledger.parent / "usage.db.running" / job.run_key()
    kept = until(lambda: read(checkpoint)).replace(read("/proc/sys/kernel/random/boot_id").strip(), "another")
    job.release().held(2)
    seen = node.metrics()["used_cpu_seconds_total"]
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
        job = node.condor_bundle("<script>\"\\", 1, "allocate 20 hold bursts 1 0.01 0.09", shares=100, memory=256 * MIB)
        job.create().start().release()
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

        def answer(query, series):
            """A scrape that times out hides a node's series until the next."""
            return until(lambda: len(found := ask(query) or []) == series and found)

        def all_answer():
            node.start("burn 0.05", shares=100).finish()
            for each in node, other:
                each.cli("metrics", "--output", each.share / "runslot.prom")
            time.sleep(1)
            return all((found := ask(query)) and found[0][1] == found[0][1] for query in queries.values())  # not NaN
        until(all_answer)
        run("promtool", "check", "metrics", input=(node.share / "runslot.prom").read_text())
        for title, value in {"Nodes": 2, "Closed nodes": 1, "Faulty nodes": 1, "Running jobs": 1,
                             "Benchmark scores": 900}.items():
            until(lambda: answer(queries[f"{title}A"], 1)[0][1] == value)
        (owner, unused), _ = answer(queries["Requested memory left unused, by ownerA"], 2)
        assert owner == {"owner": "<script>\"\\"}
        assert 19 * MIB <= 256 * MIB - unused <= memory_peak_in(job.envelope("memory"))
        # The others have their series on both nodes, and only their condition keeps them quiet.
        for query in alerts.values():
            answer(re.split(" == | > ", query)[0], 2)
        until(lambda: {name: [labels["instance"] for labels, _ in found] for name, query in alerts.items()
                       if (found := ask(query))} == {"RunslotNodeFaulty": [bad], "RunslotNodeStaysClosed": [bad]})
