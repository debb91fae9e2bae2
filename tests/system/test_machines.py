"""Tests that boot a machine of their own."""
import json
import os

import pytest

from harness.machine import SOURCE, run
from harness.node import findings

pytestmark = pytest.mark.heavy
BEDS = SOURCE / "tests/beds"
PROLOGUE = """#!/usr/bin/python3
import json, os, sys
from pathlib import Path
sys.path.insert(0, "tests")
from harness.machine import run, until
from harness.node import Node
run("mount", "--mkdir", "/dev/vda", "/disk")
node = Node("crun")
node.configure(ledger="/disk/usage.db")
"""


def test_a_power_cut_leaves_a_lost_record_with_its_last_totals(needs, tmp_path):
    needs("qemu-system-x86_64", "mkfs.ext4", "crun")
    run("mkfs.ext4", "-q", tmp_path / "disk", "32M")

    def boot(script):
        (tmp_path / "script").write_text(PROLOGUE + script)
        return run(BEDS / "run-in-guest", tmp_path / "script", cwd=SOURCE, check=False, timeout=None,
                   env=os.environ | {"GUEST_DISK": str(tmp_path / "disk")})
    cut = boot("""
node.start("burn 0.1 sleep 600", name="running", shares=100)
(checkpoint,) = until(lambda: list(Path("/disk/usage.db.running").glob("[!.]*")))
print("checkpoint", json.loads(checkpoint.read_text())["record"]["cpu"]["seconds"])
# As ext4 does by itself every 5 s. It commits its journal, and writes no other file's delayed data.
os.fsync(os.open("/disk/commit", os.O_CREAT))
node.start("burn 0.2", name="ended", shares=100).finish()
until(lambda: len(node.helpers("monitor")) == 1)
print("cutting", flush=True)
run("busybox", "poweroff", "-n", "-f")""")
    assert cut.returncode == 125 and "cutting" in cut.stdout, cut.stdout + cut.stderr
    after = boot("""
node.start("", name="next", shares=800).finish()
print(node.cli("history", "--json").stdout.strip())""")
    records = {record["id"]: record for record in map(json.loads, after.stdout.splitlines())}
    assert {name: record["status"] for name, record in records.items()} == \
        {"ended": "finished", "running": "lost", "next": "finished"}
    assert records["running"]["cpu"]["seconds"] == findings(cut.stdout)["checkpoint"] > 0
    assert records["next"]["grant"]["cpuset"] == "0-7"


def test_counters_on_an_emulated_pmu(needs):
    needs("clang++", "ld.lld")
    product = [SOURCE / f"core/{name}.cpp" for name in
               "kernel/counters base/cpuset base/error base/files base/log base/text".split()]
    found = findings(run(BEDS / "run-in-arm64-guest", SOURCE / "tests/job/pmu.cpp", *product, timeout=None).stdout)
    assert found["own_while_counted"] < 0.5
    assert found["own_while_another_is_counted"] == found["coverage"] == 1
    assert found["instructions"] == pytest.approx(5e8, rel=0.01)


POWER_OFF = """#!/bin/bash
set -e
dpkg -i "$1" >/dev/null
runslot setup docker
start-docker
for runtime in runc runslot; do
  docker run -d --runtime=$runtime --network=none -v "$OUT:/out" --stop-signal USR1 --stop-timeout 300 busybox:node \\
    sh -c "for s in TERM USR1; do trap \\"echo \\$s >>/out/$runtime; exit\\" \\$s; done; : >/out/$runtime
           while sleep 1; do :; done"
  until [ -e "$OUT/$runtime" ]; do sleep 1; done
done
runslot status --json >"$OUT/status"
systemctl poweroff
sleep 600
"""


def test_at_power_off_docker_stops_a_container_with_its_own_signal(needs, packages, tmp_path):
    needs("qemu-system-x86_64", "debootstrap")
    (tmp_path / "script").write_text(POWER_OFF)
    run(BEDS / "run-in-node", tmp_path / "script", packages[".deb"].name, cwd=packages[".deb"].parent, check=False,
        timeout=None, env=os.environ | {"NODE_OUT": str(tmp_path)})
    assert "runslot_" in json.loads((tmp_path / "status").read_text())["cgroup"]
    assert [(tmp_path / runtime).read_text() for runtime in ("runc", "runslot")] == ["USR1\n"] * 2
