"""Shell commands as jobs of `runslot run`, and the traces of a node's runs."""
import json
import os
import subprocess
from pathlib import Path

from .machine import HELPERS, V2, Json, read, run
from .node import Node

MIB = 1 << 20


def start(node: Node, folder: Path, command: str, cpus: float, memory: int = 0,
          pressure: bool = True) -> "subprocess.Popen[str]":
    if not pressure:  # as on a kernel without PSI
        mount = "/sys/fs/cgroup" if V2 else "/sys/fs/cgroup/unified"
        command = f"echo 0 >{mount}$(sed -n s/^0:://p /proc/self/cgroup)/cgroup.pressure || exit; {command}"
    return node.job("--cpus", cpus, *["--memory", str(memory)] * bool(memory), "--", "sh", "-c", command,
                    cwd=folder, env=os.environ | {"PATH": f"{HELPERS}:{os.environ['PATH']}"})


def outcome(node: Node, job: "subprocess.Popen[str]") -> Json:
    said = job.communicate(timeout=900)[1]
    record: Json = node.record(said.split("runslot: ")[-1].split()[0])
    return record


def keep_traces(node: Node) -> Path:
    (folder := node.state / "traces").mkdir(parents=True, exist_ok=True)
    return folder


def samples(trace: Path, kind: str) -> list[Json]:
    """Those of one kind that have been written whole."""
    return [line[kind] for line in map(json.loads, read(trace).split("\n")[:-1]) if kind in line]


def replays_as(trace: Path, record: Json) -> bool:
    """A record gets its cursor once it is in the ledger."""
    return bool(json.loads(run(HELPERS / "replay", trace).stdout) | {"cursor": None} == record | {"cursor": None})
