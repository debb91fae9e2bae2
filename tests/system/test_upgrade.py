"""Programs that were installed over an earlier release: its jobs, and its ledger."""
import json
import os
import signal

import pytest

from harness.machine import BIN, SOURCE, kill, read, run, until, wait_for_exit


def as_of_another_release(node):
    """Its supervisors are stopped, since a real one would be of that release too."""
    for pid in node.helpers("monitor"):
        kill(pid, signal.SIGSTOP)
    (node.state / "format").unlink()
    (node.state / "node").write_text(read(node.state / "node").replace("runslot-node-3", "runslot-node-1"))
    for file in [*node.state.glob("runs/*"), *node.ledger.parent.glob("*.running/*")]:
        file.write_text(read(file).replace('"format":3,', ""))


def test_its_jobs_are_left_alone_and_no_other_is_admitted_until_they_end(node):
    node.configure(usage={"sample_seconds": 0.1})
    old = node.start("burn 0.3 sleep 600", shares=100)
    until(lambda: list(node.ledger.parent.glob("*.running/[!.]*")))
    created = node.bundle("time began", shares=100).create()
    as_of_another_release(node)

    def files():
        return {file: file.read_bytes() for file in node.state.rglob("*") if file.is_file()}
    before, cpus = files(), old.cpus()
    assert "another release of runslot" in node.bundle(shares=100).refusal()
    assert "another release" in node.summary()["fault"] and node.metrics()["node_healthy"] == 0
    assert node.cli("exclusive", "--", "true", check=False).returncode == 125
    old.pause().call("resume")
    assert "began" in created.start().wait().found() and old.cpus() == cpus
    created.call("delete")
    assert before.items() <= files().items()

    old.call("kill", "KILL")
    assert wait_for_exit(old.pid)
    old.call("delete")
    for pid in node.helpers("monitor"):
        kill(pid)
    assert len(node.start(shares=200).cpus()) == 2 and node.summary()["fault"] is None
    assert node.record(old.id)["status"] == "lost"


@pytest.mark.parametrize("installed, jobs, code", [("other", "{}", 1), ("other", "", 0), ("same", "{}", 0)])
@pytest.mark.parametrize("word", ["upgrade", "2"], ids=["dpkg", "rpm"])
def test_the_package_refuses_an_upgrade_under_them(tmp_path, word, installed, jobs, code):
    answer = f'exec {BIN}/runslot "$@"' if installed == "same" else "exit 2"
    (tmp_path / "runslot").write_text(f'#!/bin/sh\n[ $1 = status ] && exec echo {json.dumps(jobs)}\n{answer}\n')
    (tmp_path / "runslot").chmod(0o755)
    said = run(SOURCE / "packaging/preinst", word, env={"PATH": f"{tmp_path}:/usr/bin"}, check=False)
    assert (said.returncode, "condor_off -peaceful" in said.stderr) == (code, bool(code))


@pytest.mark.parametrize("file, command", [
    ("history.txt", "history --all"), ("history.csv", "history --all --csv"), ("totals.txt", "history --by owner"),
    ("totals.csv", "history --by owner --csv"), ("show.txt", "show 14.0"), ("cluster.json", "show 14 --json"),
    ("forecast.jsonl", "forecast --json")])
def test_a_release_s_ledger_prints_as_that_release_printed_it(file, command):
    release = SOURCE / "tests/data/releases/0.3.0"
    printed = run(BIN / "runslot", *command.split(), "--ledger", release / "ledger/usage.db",
                  env=os.environ | {"TZ": "UTC"}).stdout.splitlines()
    released = read(release / "printed" / file).splitlines()
    if file.endswith(".csv"):  # later columns may follow
        printed = [line[:len(old)] for line, old in zip(printed, released)]
    if file.endswith((".json", ".jsonl")):  # and later fields
        released = list(map(json.loads, released))
        printed = [{key: now[key] for key in released[0]} for now in map(json.loads, printed)]
    assert printed == released
