"""The forecast's gains, its groups, whole configs, and the drop-in that it recommends."""
import html
import json
import re

import pytest

from harness.machine import BIN, SOURCE, run
from harness.made_up import observed_job, with_machines, write_ledger

SITE = ([observed_job(f"1.{n}", "atlas", cpus=8, cores=6, demand=8, cause="strangers", day=n) for n in range(10)]
        + [observed_job(f"2.{n}", "alice", cores=3, cause="threads", group="physics") for n in range(4)]
        + [observed_job(f"3.{n}", "cms") for n in range(100)])


@pytest.fixture
def pool(tmp_path):
    return write_ledger(tmp_path / "pool", SITE).parent


def cli(pool, *args, **options):
    return run(BIN / "runslot", "--private", pool, *args, **options)


def rows(pool, *args):
    return [json.loads(line) for line in cli(pool, *args, "--json").stdout.splitlines()]


def paste(said):
    """Runs the command with which a forecast ends. Gives the drop-in that it wrote, which is valid."""
    command = said.stdout.rpartition("\n\n")[2]
    assert "/etc/" not in command
    folder = run("sh", "-ec", f'{command}{command.splitlines()[0].replace("mkdir -p", "cd")}; pwd').stdout.strip()
    assert "is valid" in run(BIN / "runslot", "config", "check", f"{folder}/10-mode.json").stdout
    with open(f"{folder}/10-mode.json") as file:
        return json.load(file)


def test_it_shows_who_gains_and_ends_with_a_drop_in_that_takes_effect(tmp_path):
    pool = write_ledger(tmp_path / "a user's pool", SITE).parent
    forecast = rows(pool, "forecast")
    assert [(row["placement"], row["slowed_runs"], row["held_up_runs"], row["relieved_runs"], row["gained_core_hours"])
            for row in forecast] == [("pinned", 4, 10, 10, 20), ("elastic", 0, 10, 10, 20), ("shared", 0, 10, 0, 0)]
    assert [owner["owner"] for owner in forecast[0]["owners"]] == ["alice"]
    said = cli(pool, "forecast")
    assert "atlas 10 10 10 20.0" in " ".join(said.stdout.split()) and said.stderr == ""
    advice = forecast[0]["recommendation"]
    assert said.stdout.endswith(f"since {advice['reason']}:\n\n{advice['command']}\n")
    assert paste(said) == advice["drop_in"] == {"mode": "enforce", "placement": "elastic"}
    (pool / "config.json").touch()
    in_force = run(BIN / "runslot", "--runslot-config", pool / "config.json", "config", "show").stdout
    assert 'placement "elastic"' in " ".join(in_force.split())
    assert paste(cli(pool, "forecast", "--owner", "atlas")) == {"mode": "observe"}
    of_copy = run(BIN / "runslot", "forecast", "--ledger", pool / "usage.db", env={"PATH": "/nowhere"}).stdout
    assert of_copy.endswith(" >/etc/runslot/config.d/10-mode.json\n")


def test_its_groups_are_those_of_history(tmp_path):
    pool = write_ledger(tmp_path / "pool", SITE[:14]).parent
    for by in "owner day slot group host kind cause batch image".split():
        groups = rows(pool, "forecast", "--by", by)[0]["groups"]
        totals = rows(pool, "history", "--by", by)
        assert {row[by]: row["runs"] for row in groups} == {row[by]: row["runs"] for row in totals}


def test_a_config_is_read_with_its_drop_ins_and_recommended_as_one(pool, tmp_path):
    odd = {"match": {"owner": "o'b\\r$(id)"}, "mode": "off"}
    for_alice = {"match": {"owner": "ali*"}, "placement": "elastic"}
    (tmp_path / "site.json").write_text("// pinned, but for these\n" + json.dumps({"rules": [odd]}))
    (tmp_path / "site.d").mkdir()
    (tmp_path / "site.d/more.json").write_text(json.dumps({"rules": [for_alice]}))
    (row,) = rows(pool, "forecast", "--config", tmp_path / "site.json")
    assert (row["placement"], row["slowed_runs"], row["relieved_runs"]) == ("config", 0, 10)
    assert [(rule["rule"], rule["runs"]) for rule in row["rules"]] == [(0, 0), (1, 4), (None, 110)]
    assert paste(cli(pool, "forecast", "--config", tmp_path / "site.json")) == {
        "mode": "enforce", "placement": "pinned", "rules": [odd, for_alice]}


@pytest.mark.parametrize("text, words", [
    (None, "does not exist"), ('{"mode":\n', "line 2"), ('{"rules": [{"match": {"user": 1}}]}', "user"),
    ('{\n"placement": "pined"}', "line 2: placement cannot be"), ('{"pool_cpus": 1}', "only for a private pool")])
def test_a_bad_config_is_named_and_gives_no_forecast(tmp_path, text, words):
    if text:
        (tmp_path / "site.json").write_text(text)
    said = run(BIN / "runslot", "forecast", "--config", tmp_path / "site.json", "--ledger",
               SOURCE / "tests/data/releases/0.3.0/ledger/usage.db", check=False)
    assert (said.returncode, said.stdout) == (1, "")
    assert "site.json" in said.stderr and words in said.stderr, said.stderr


def test_the_forecast_and_the_report_give_the_same_gain_of_fit(tmp_path):
    def cluster(number, first_day, **keys):
        return [observed_job(f"{number}.{n}", "atlas", requested_mib=8192, day=first_day + n / 20, **keys)
                for n in range(100)]
    # The second schedd's cluster has the same number, and needs all that it asks for.
    runs = cluster(1, 10, needed_mib=1000) + cluster(1, 10, needed_mib=8000, schedd="ap2")
    runs[50]["exit_code"] = 1
    ledger = write_ledger(tmp_path / "pool", runs + cluster(2, 0, needed_mib=500) + cluster(3, 30, needed_mib=500))
    period = ["--since", "2026-03-10T00:00:00Z", "--until", "2026-03-20T00:00:00Z"]

    def gain(*source, **options):
        def say(*args):
            return run(BIN / "runslot", *args, *period, *source, **options).stdout
        fit = json.loads(say("forecast", "--json").splitlines()[0])["fit"]
        section = re.search('<section id="fit">.*?</section>', say("report", "-o", "/dev/stdout"), re.S)[0]
        assert fit["summary"] in say("forecast")
        assert fit["summary"].replace("`", "") in html.unescape(section)
        return fit
    # Four times as many fit at once, but for the five from which the need is learnt, and the one that runs twice.
    fit = gain("--ledger", ledger, env=with_machines(tmp_path / "small", 32, 65536))
    assert (fit["runs"], fit["fitted_runs"], fit["retried_runs"]) == (200, 95, 1)
    assert fit["gain"] == pytest.approx(200 / (105 + 95 / 4 + 1), abs=0.001) and "1.54x" in fit["summary"]
    assert gain("--ledger", ledger, env=with_machines(tmp_path / "large", 32, 32 * 8192))["gain"] == 1
    unknown = gain("--ledger", ledger, env={"PATH": "/nowhere"})
    assert unknown["gain"] is None and "condor_status" in unknown["summary"]
    assert "this node" in gain("--private", ledger.parent)["summary"]


def test_htcondors_own_figures_give_the_gain_of_fit_and_tell_of_no_neighbours(tmp_path):
    ads = "".join(f'ClusterId = 1\nProcId = {n}\nOwner = "atlas"\nJobStatus = 4\nExitCode = 0\nNumJobStarts = 1\n'
                  f"JobCurrentStartDate = {1772323200 + 4000 * n}\nRemoteWallClockTime = 3600\nRemoteUserCpu = 1800\n"
                  "RemoteSysCpu = 0\nRequestCpus = 1\nRequestMemory = 8192\nResidentSetSize_RAW = 1000000\n\n"
                  for n in range(100))
    environment = with_machines(tmp_path / "condor", 32, 65536, ads)

    def say(*args):
        return run(BIN / "runslot", *args, "--pool", "--schedd", "ap1", env=environment)
    said = say("forecast", "--json")
    row = json.loads(said.stdout.splitlines()[0])
    assert (row["runs"], row["held_up_runs"], row["recommendation"]["drop_in"]) == (100, None, {"mode": "observe"})
    assert "cannot tell whether neighbours" in said.stderr
    assert row["fit"]["gain"] == pytest.approx(100 / (5 + 95 / 4), abs=0.001)
    assert "<strong>3.48x</strong>" in say("report", "-o", "/dev/stdout").stdout
