"""Ledgers of runs that never ran, for reports that need many."""
import contextlib
import datetime
import functools
import json
import os
import secrets
import sqlite3
from pathlib import Path
from typing import Iterable, Optional

from harness.machine import BIN, Json, run

MIB = 1 << 20
# The ledger's columns that a made-up record fills, with their paths in the record.
COLUMNS = {name: name for name in "run id uid host kind status exit_code started wall_seconds cause".split()}
COLUMNS |= {name: f"job.{name}" for name in "scheduler owner slot image batch".split()}
COLUMNS |= {f"memory_{name}": f"memory.{name}" for name in "peak_bytes requested_bytes needed_bytes verdict".split()}
COLUMNS |= {"at": "ended", "job_id": "job.id", "job_group": "job.group", "cpus": "grant.cpus",
            "placement": "grant.placement", "cpu_seconds": "cpu.seconds", "score_name": "score.name",
            "score_hours": "score.hours", "oom_kills": "memory.oom_kills", "joules": "energy.joules",
            "suspended_seconds": "suspended_seconds"}


def observed_job(job_id: str, owner: str, *, cpus: int = 1, cores: float = 1, demand: Optional[float] = None,
                 cause: str = "none", requested_mib: int = 2048, needed_mib: int = 1800, hours: float = 1,
                 day: float = 0, group: Optional[str] = None, schedd: str = "ap1") -> Json:
    """The record of an HTCondor job in mode observe, which started so many days after 1 March 2026."""
    def time(later_hours: float) -> str:
        moment = datetime.datetime(2026, 3, 1) + datetime.timedelta(days=day, hours=later_hours)
        return moment.isoformat(timespec="milliseconds") + "Z"
    seconds = 3600 * hours
    return {
        "schema": 1, "uid": 1000, "host": "node1", "kind": "plain", "status": "finished", "exit_code": 0,
        "started": time(0), "ended": time(hours), "recorded": time(hours), "wall_seconds": seconds,
        "suspended_seconds": 0, "cause": cause, "timeline": {"step_seconds": seconds, "cores": [cores]}, "gpus": [],
        "job": {"scheduler": "htcondor", "id": job_id, "owner": owner, "group": group, "slot": "slot1_1", "image": None,
                "batch": job_id.split(".")[0], "global_id": f"{schedd}#{job_id}#1"},
        "grant": {"mode": "observe", "cpus": cpus, "requested_cpus": cpus, "placement": "pinned"},
        "cpu": {"seconds": cores * seconds, "average": cores, "demand": demand or cores},
        "memory": {"requested_bytes": requested_mib * MIB, "needed_bytes": needed_mib * MIB, "oom_kills": 0,
                   "peak_bytes": needed_mib * MIB, "verdict": "wasteful" if 2 * needed_mib < requested_mib else "fits"},
        "score": {"name": "HS23PerCpu", "per_cpu": 14, "hours": 14 * cpus * hours},
        "energy": {"joules": (4 * cpus + 5 * cores) * seconds}}


def with_machines(folder: Path, cpus: int, memory_mib: int, history: str = "") -> dict[str, str]:
    """An environment whose HTCondor is a mock that knows one partitionable slot of this size, and these ads."""
    folder.mkdir()
    (folder / "ads").write_text(history)
    scripts = {"status": f"echo {cpus} {memory_mib} 0 true", "history": f"cat {folder}/ads", "q": "", "config_val": ""}
    for tool, script in scripts.items():
        (folder / f"condor_{tool}").write_text(f"#!/bin/sh\n{script}\n")
        (folder / f"condor_{tool}").chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def write_ledger(pool: Path, records: Iterable[Json]) -> Path:
    """Makes a private pool in this folder, whose ledger has just these records."""
    for args in ["run", "--", "true"], ["history"]:
        run(BIN / "runslot", "--private", pool, *args)
    with contextlib.closing(sqlite3.connect(pool / "usage.db")) as db, db:
        db.executescript("DELETE FROM runs; DELETE FROM records")
        for record in records:
            key = secrets.token_hex(12)
            record = record | {"run": key, "id": key[12:]}
            values = [functools.reduce(dict.__getitem__, path.split("."), record) for path in COLUMNS.values()]
            seq = db.execute(f"INSERT INTO runs ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(values))})",
                             values).lastrowid
            db.execute("INSERT INTO records VALUES (?, ?)", [seq, json.dumps(record)])
    return pool / "usage.db"
