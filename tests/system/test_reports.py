"""Memory's verdict, totals, copies of ledgers, and the HTML report in Chromium."""
import csv
import html
import io
import json
import re
import shutil

import pytest
from pytest import approx

from harness.browser import chromium
from harness.machine import BIN, SOURCE, run, until

MIB = 1 << 20
ODD_OWNERS = ["<script>alert(1)</script>", "=cmd()", 'a"b']


@pytest.mark.everywhere
def test_memory_gets_a_verdict_even_if_no_sample_saw_the_peak(node):
    node.configure(usage={"sample_seconds": 60})
    cases = {"wasteful": ("allocate 30", 1024), "fits": ("allocate 70", 128),
             "tight": ("allocate 119", 128), "oom": ("allocate 200", 64)}
    for number, (verdict, (steps, limit)) in enumerate(cases.items()):
        memory = node.condor_job("alice", number, steps, shares=100, memory=limit * MIB)["memory"]
        used = min(int(steps.split()[-1]), limit) * MIB
        assert (memory["verdict"], memory["requested_bytes"]) == (verdict, limit * MIB)
        assert used - 4 * MIB <= memory["peak_anon_bytes"] <= memory["peak_bytes"]
        if verdict == "oom":
            assert memory["efficiency"] is None
        else:
            assert used - 4 * MIB <= memory["efficiency"] * limit * MIB <= memory["peak_bytes"] + MIB
        assert [record["job"]["id"] for record in node.rows("history", "--memory", verdict)] == [f"{number}.0"]
    assert re.search(r"  request_cpus = 1\n  request_memory = \w+\n$", node.cli("show", "0.0").stdout)
    killed = node.cli("show", "3.0").stdout
    assert re.search("6[0-4]M without page cache", killed) and "ran out" in killed and "idle" not in killed


def test_totals_rank_and_agree_with_each_run(node):
    busy = node.condor_job("alice", 1, "burn 0.3", shares=100)
    # It lasts longer than the first, and so wastes more.
    idle = node.condor_job("bob", 2, f"sleep {busy['wall_seconds']}", shares=200, memory=1 << 30)
    node.start("burn 0.1").finish()
    (top,) = node.rows("history", "--by", "owner", "--sort", "wasted-cpu", "-n", 1)
    assert (top["owner"], top["efficiency"]) == ("bob", approx(idle["cpu"]["efficiency"], abs=1.1e-4))
    assert top["wasted_core_hours"] * 3600 == approx(2 * idle["wall_seconds"] - idle["cpu"]["seconds"], abs=0.004)
    unused_gib = 1 - idle["memory"]["needed_bytes"] / (1 << 30)
    assert top["wasted_gib_hours"] * 3600 == approx(idle["wall_seconds"] * unused_gib, abs=0.004)
    assert top["memory_efficiency"] == idle["memory"]["efficiency"]
    by_cpu = node.rows("history", "--by", "owner", "--sort", "cpu", "-r")
    assert [row["owner"] for row in by_cpu] == ["alice", None, "bob"]
    for key, name in ("host", idle["host"]), ("kind", "container"), ("group", None):
        assert [(row[key], row["runs"]) for row in node.rows("history", "--by", key)] == [(name, 3)]
    headings = node.cli("history", "--by", "owner").stdout.splitlines()[:3]
    assert [" ".join(headings).split().count(word) for word in ("SUM", "MAX")] == [6, 1]


def copy_ledger(node, name):
    until(lambda: not node.helpers("monitor"))
    (node.share / name).mkdir()
    for file in node.ledger.parent.glob("usage.db*"):
        if file.is_file() and not file.name.endswith("-shm"):
            shutil.copy(file, node.share / name)
    return node.share / name / "usage.db"


def contents(folder):
    return {file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes()) for file in folder.rglob("*")}


def test_copies_of_ledgers_read_as_one_and_stay_untouched(node):
    node.condor_job("alice", 1, "burn 0.1", shares=100)
    early = copy_ledger(node, "early")
    node.condor_job("bob", 2, "burn 0.2", shares=100)
    late = copy_ledger(node, "late ?#%")
    run("sqlite3", node.ledger, f".backup {node.share}/backup.db")
    shutil.copytree(SOURCE / "tests/data/releases/0.1.0/ledger", node.share / "released")
    released = node.share / "released/usage.db"
    before = contents(node.share)

    def rows(*args):
        said = run(BIN / "runslot", *args, "--json", env={"RUNSLOT_CONFIG": "/nowhere"}).stdout
        return [json.loads(line) for line in said.splitlines()]
    own = [early, *late.parent.iterdir(), node.share / "backup.db"]
    for flags in ["--all"], ["--sort", "cpu", "-r", "-n", 1], ["--owner", "alice"], ["--by", "owner"], ["--by", "host"]:
        expected = [{key: row[key] for key in row.keys() - {"cursor"}} for row in node.rows("history", *flags)]
        assert rows("history", *flags, "--ledger", *own) == expected != []
    assert rows("show", "--ledger", *own, "2.0")[0]["job"]["owner"] == "bob"
    old = rows("history", "--all", "--ledger", released)
    assert [row["runs"] for row in rows("history", "--by", "kind", "--ledger", released, *own)] == [len(old) + 2]
    assert old[0]["host"] in [row["host"] for row in rows("history", "--by", "host", "--ledger", released)]
    assert old[0]["id"] in run(BIN / "runslot", "show", old[0]["id"], "--ledger", released).stdout
    assert contents(node.share) == before


@pytest.mark.parametrize("fault, words", [
    ("echo rubbish >$0", "not a database"), ("truncate -s 6000 $0", "still being copied"), (": >$0", "cut short"),
    ("sqlite3 $0 'PRAGMA user_version = 99'", "newer than this runslot"), ("rm $0", "cannot open"),
    ("yes | dd of=$0 bs=4096 seek=1 count=12 conv=notrunc iflag=fullblock", "malformed")])
def test_a_bad_copy_is_named_and_makes_the_answer_partial(node, fault, words):
    node.condor_job("alice", 1)
    good, bad = copy_ledger(node, "good"), node.share / "bad.db"
    run("sqlite3", node.ledger, f".backup {bad}")
    run("sh", "-c", fault, bad)
    for args in ["history"], ["history", "--by", "owner"], ["show", "1.0"], ["report", "-o", "/dev/stdout"]:
        done = node.cli(*args, "--ledger", bad, good, check=False)
        assert ("report is partial" if args[0] == "report" else "alice") in done.stdout
        assert done.returncode == 3 and all(text in done.stderr for text in (str(bad), words, "partial")), done.stderr


def test_a_host_without_htcondor_says_so():
    for args in ["history"], ["show", "1.0"], ["report", "-o", "/dev/null"]:
        done = run(BIN / "runslot", *args, "--pool", check=False)
        assert done.returncode == 1 and "this host has no condor_history" in done.stderr


# It runs beside the report, which may have no script of its own.
INSPECTOR = """<body><iframe src="report.html" width="720" height="900" onload='
const page = this.contentDocument, all = what => [...page.querySelectorAll(what)];
const height = each => each.getBoundingClientRect().height;
document.body.textContent = JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  foreign: all("script, [src], [href]:not([rel=icon])").length,
  headline: all("#CPU dd").map(each => each.textContent),
  delivered: all("#delivery tr").slice(1).map(row => [...row.cells].map(each => each.textContent)),
  groups: all("#CPU .groups td.name").map(each => each.textContent),
  bars: all("#CPU .days g").map(day => [...day.querySelectorAll("rect")].map(height)),
  spread: all("#CPU .spread title").map(each => each.textContent)})'></iframe>"""


@pytest.mark.heavy
def test_the_report_draws_the_totals_keeps_text_as_text_and_prints(node, needs):
    needs("chromium")
    for number, owner in enumerate(ODD_OWNERS):
        node.condor_job(owner, number, shares=100, memory=1 << 30)
    ledger = copy_ledger(node, "copy")
    run("sqlite3", ledger, "UPDATE runs SET wall_seconds = 3600 * seq, cpu_seconds = 900 * seq, "
                           "at = '2026-03-0' || (seq * seq) || iif(seq = 2, 'T01', 'T12') || ':00:00.000Z', "
                           "job_group = owner, score_name = 'HS23PerCpu', score_hours = iif(seq < 3, 40 * seq, NULL);"
                           "INSERT INTO runs (run, at, job_group, wall_seconds, score_name, score_hours, gpus, joules) "
                           "VALUES ('earlier', '2026-02-28T00:00:00.000Z', '=cmd()', 7200, 'HS23PerCpu', 20, 2, 36e5)")
    node.cli("report", "--ledger", ledger, "--since", "2026-03-01T00:00:00Z", "--until", "2026-04-01T00:00:00Z",
             "--output", node.share / "report.html")
    (node.share / "inspector.html").write_text(INSPECTOR)
    dom = chromium(node.folder, "--dump-dom", node.share / "inspector.html")
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert (seen["overflow"], seen["foreign"], seen["groups"]) == (0, 0, ODD_OWNERS[::-1])
    assert seen["headline"] == ["6.0", "1.5", "4.5", "25%"] and seen["spread"] == list("00300000000")
    assert [row[:9] for row in seen["delivered"]] == [
        ["=cmd()", "1", "0", "80.0", "20.0", "-", "4.0", "-", "1.0"], [ODD_OWNERS[0], "1", "0", "40.0", *"-----"],
        ['a"b', "1", "1", *"------"]]
    unit = seen["bars"][0][0]
    assert unit > 30 and seen["bars"] == [approx([hours * unit, hours * unit / 4], abs=0.5)
                                          for hours in (1, 0, 1, 1, 0, 0, 0, 0, 3)]
    chromium(node.folder, f"--print-to-pdf={node.share}/report.pdf", node.share / "report.html")
    assert len(re.findall(rb"/Type /Page\b", (node.share / "report.pdf").read_bytes())) <= 3
    table = csv.DictReader(io.StringIO(node.cli("history", "--by", "owner", "--csv").stdout))
    assert [row["owner"] for row in table] == [ODD_OWNERS[0], "'=cmd()", 'a"b']
