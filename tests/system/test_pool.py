"""From the .deb to a working HTCondor node, on a real pool. The tests share it, in this order."""
import contextlib
import datetime
import json
import math
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.machine import HELPERS, PATIENCE, SOURCE, read, run, until
from harness.node import findings
from harness.pool import DEDICATED, PARALLEL, Pool, assert_same_figures
from harness.worker import HELD, IDLE

pytestmark = pytest.mark.heavy
EXAMPLES = "/usr/share/doc/runslot/examples"
ROUNDING = 0.001  # of a record's figures


@pytest.fixture(scope="module")
def pool(needs, packages):
    needs("debootstrap", "nsenter")
    with tempfile.TemporaryDirectory(prefix="runslot-pool-") as folder:
        pool = Pool(Path(folder))
        try:
            shutil.copy(HELPERS / "job", folder)
            pool.install(packages[".deb"])
            yield pool
            for log in "StartLog", "SchedLog":
                crash = (pool.root / "var/log/condor" / log).read_text().partition("Caught signal")[2]
                assert not crash, f"{log} shows a crash by signal{crash[:2000]}"
        finally:
            pool.close()


def own_account(pool, ad):
    return findings((pool.folder / f"out.{ad['ClusterId']}.{ad['ProcId']}").read_text())


def assert_bracketed(records, own_seconds, kernels_seconds):
    """Each record has at least what its job counted, and together they have no more than the kernel counted."""
    assert all(record["cpu"]["seconds"] >= own - ROUNDING for record, own in zip(records, own_seconds, strict=True))
    assert sum(record["cpu"]["seconds"] + record["cpu"]["setup_seconds"] - ROUNDING
               for record in records) <= kernels_seconds


def epoch(stamp):
    return datetime.datetime.fromisoformat(stamp[:26].rstrip("Z") + "+00:00").timestamp()


def starts(pool):
    """What START comes to. A slot that is changing hands has none, and the ad of a dynamic slot can outlive it."""
    settled = 'DynamicSlot =!= true && (State == "Unclaimed" || State == "Claimed")'
    return set(pool("condor_status", "-constraint", settled, "-af", "START").stdout.split())


def test_the_machine_ad_describes_the_node(pool):
    ad = pool.machine()
    assert (ad["RunslotPlacement"], ad["RunslotPerfModes"], ad["RunslotHealthy"]) == ("pinned", "deny", True)
    assert ad["RunslotFreeCpus"] >= 2 and ad["RunslotVersion"] in pool("runslot", "--version").stdout
    assert "Unwelcome" in ad["Start"]
    found = pool("runslot", "doctor", check=False)
    assert found.returncode == 1 and "HTCondor offers 8 CPUs" in found.stdout, found.stdout


def test_fifty_jobs_have_their_true_usage_in_the_history(pool):
    dice = random.Random(7)
    lengths = [10, 0.5] + [min(0.5 + dice.expovariate(0.8), 10) for _ in range(48)]
    jobs = [f"{dice.choice([1, 1, 1, 2])} burn {wall * dice.uniform(0.02, 0.2):.2f} sleep {wall / 2:.2f} report"
            for wall in lengths]
    began, before = time.time(), pool.cpu_seconds()
    ads = pool.history(cluster := pool.submit(jobs, "accounting_group = physics.higgs\n"
                                              "accounting_group_user = jane.doe"), 50)
    records = pool.records()
    ours = [records[f"{cluster}.{ad['ProcId']}"] for ad in ads]
    assert_bracketed(ours, [own_account(pool, ad)["cpu"] for ad in ads], pool.cpu_seconds() - before)
    for ad, record in zip(ads, ours):
        assert ad["RunslotCpuSecondsUsage"] == record["cpu"]["seconds"]
        assert ad["CpusUsage"] == ad["RunslotAverageCpusUsage"] == pytest.approx(record["cpu"]["average"])
        assert (ad["RunslotCauseUsage"] or None, ad["RunslotAdvisedCpusUsage"], ad["RunslotAdvisedMemoryUsage"] << 20) \
            == (record["cause"], record["advice"]["cpus"], record["advice"]["memory_bytes"])
        assert ad["RunslotMemoryPeakBytesUsage"] == record["memory"]["peak_bytes"]
        assert record["job"].pop("name").startswith(f"HTCJob{cluster}_{ad['ProcId']}_")
        assert record["job"] == {"scheduler": "htcondor", "id": f"{cluster}.{ad['ProcId']}", "owner": "alice",
                                 "slot": ad["LastRemoteHost"].split("@")[0], "delivered": True,
                                 "global_id": ad["GlobalJobId"], "group": "physics.higgs", "self_test": False,
                                 "image": "busybox:pool", "batch": str(cluster)}
    assert {"_" in ad["LastRemoteHost"] for ad in ads} == {True, False}
    table = pool("condor_history", cluster, "-print-format", f"{EXAMPLES}/htcondor-node/accounting.cpf").stdout
    accounted = sum(float(cell) for row in table.splitlines()[1:] for cell in row.split()[3:])
    assert accounted == pytest.approx(sum(ad["RunslotCpuSecondsUsage"] for ad in ads), abs=0.1)

    events = pool("docker", "events", "--since", began, "--until", time.time(), "--filter=event=die",
                  "--format", "{{.Actor.ID}} {{.TimeNano}}").stdout.splitlines()
    ended = {record["id"]: epoch(record["ended"]) for record in records.values()}
    waits = [int(nanos) / 1e9 - ended[name] for name, nanos in map(str.split, events) if name in ended]
    print(f"from a job's exit to Docker's notice: median {statistics.median(waits):.2f} s, most {max(waits):.2f} s")


def test_an_ordinary_user_sees_in_the_pool_what_root_sees_on_the_node(pool):
    for name in "1.0", "1.1":
        assert_same_figures(*pool.rows("show", "--pool", name, user="alice"), *pool.rows("show", name))
    ours, theirs = (pool.runslot("show", *flags, "1.0", user=user).stdout
                    for flags, user in (([], "root"), (["--pool"], "alice")))
    assert ours[ours.index("\nCPU "):] == theirs[theirs.index("\nCPU "):] and "request_memory = " in theirs
    (on_node,), (in_pool,) = pool.rows("show", 1), pool.rows("show", "--pool", 1, user="alice")
    assert in_pool["runs"] == 50 and in_pool | {"source": ""} == on_node | {"source": ""}
    for flags in (["--by", "owner"], ["--by", "group"], ["--by", "host"], ["--by", "day", "--wasteful"]):
        on_node, in_pool = (pool.rows("history", "--owner", "alice", *flags, *more) for more in ([], ["--pool"]))
        assert in_pool == [pytest.approx(row) for row in on_node] != []
    for flags in ["--sort", "cpu", "-n", 5], ["--job", "1.7"], ["--group", "physics.higgs", "--since", "1h ago"]:
        on_node, in_pool = ([row["run"] for row in pool.rows("history", *flags, *more)] for more in ([], ["--pool"]))
        assert in_pool == on_node != []
    pool.runslot("report", "--pool", "--output", "/tmp/page.html", user="alice")
    assert '"summary">50 runs ' in read(pool.root / "tmp/page.html")


def test_no_figure_leaks_into_a_job_that_is_left_out(pool):
    ads = pool.history(cluster := pool.submit(["1 sleep 1"] * 3, "universe = vanilla\ndocker_image ="), 3)
    assert not [name for ad in ads for name in ad if name.startswith("Runslot")]
    table = pool("condor_history", cluster, "-print-format", f"{EXAMPLES}/htcondor-node/accounting.cpf").stdout
    assert all(float(row.split()[3]) >= 0 for row in table.splitlines()[1:])
    assert "3 without runslot" in pool.runslot("show", "--pool", cluster, user="alice").stdout
    totals = pool.runslot("history", "--pool", "--by", "kind", "--job", cluster)
    assert "plain" in totals.stdout and "3 runs without runslot's figures" in totals.stderr


SECOND_SCHEDD = """
SECOND = $(SCHEDD)
SECOND_ARGS = -local-name second
SECOND.SCHEDD_NAME = second@node.test
SECOND.SPOOL = /tmp/second
SECOND.HISTORY = /tmp/second/history
SECOND.JOB_QUEUE_LOG = /tmp/second/job_queue.log
SECOND.SCHEDD_LOG = /tmp/second/log
SECOND.SCHEDD_ADDRESS_FILE = /tmp/second/address
SECOND.SCHEDD_DAEMON_AD_FILE = /tmp/second/ad
DAEMON_LIST = $(DAEMON_LIST) SECOND
DC_DAEMON_LIST = + SECOND
# Or HTCondor's tools give up on a schedd after 20 s, before runslot does.
TOOL_TIMEOUT_MULTIPLIER = 10
Q_QUERY_TIMEOUT = 200
"""


def test_several_schedds_answer_as_one_and_one_that_does_not_is_named(pool):
    owners = ["<script>", "=cmd()", 'a"b']
    pool("install", "-d", "-o", "condor", "/tmp/second")
    (pool.root / "tmp/second/history").write_text("".join(
        f'ClusterId = 1\nProcId = {number}\nOwner = {json.dumps(owner)}\nMyType = "Job"\nJobStatus = 4\n'
        f'JobCurrentStartDate = {int(time.time()) - 99}\nLastRemoteWallClockTime = 90\nRemoteUserCpu = 9\n'
        f'RemoteSysCpu = 0\nRequestCpus = "many"\nGlobalJobId = "second@node.test#1.{number}#5"\n'
        f'*** Offset = 0 ClusterId = 1 ProcId = {number} Owner = "x" CompletionDate = 0\n'
        for number, owner in enumerate(owners)))
    with pool.site_config(SECOND_SCHEDD):
        pool("condor_reconfig")
        until(lambda: len(pool.ads("condor_status", "-schedd")) == 2, pause=0.5)
        totals = {row["owner"]: row for row in pool.rows("history", "--pool", "--by", "owner", user="alice")}
        assert set(totals) == {"alice", *owners}
        assert (totals['a"b']["cpu_seconds"], totals['a"b']["granted_cpu_seconds"]) == (9, None)
        assert [[row["job"]["owner"] for row in pool.rows("history", "--pool", "--owner", owner)]
                for owner in [*owners, '" || true || "']] == [*([owner] for owner in owners), []]
        assert len(pool.rows("history", "--pool", "--schedd", "second@node.test")) == 3

        twice = pool.runslot("show", "--pool", "1.2", check=False)
        assert twice.returncode == 1 and "node.test and second@node.test each have a job 1.2" in twice.stderr
        assert "this is yours, from node.test" in pool.runslot("show", "--pool", "1.2", user="alice").stderr
        assert pool.rows("show", "--pool", "second@node.test#1.2#5")[0]["job"]["owner"] == 'a"b'

        second = pool("pgrep", "-f", "local-name second").stdout.split()[0]
        pool("kill", "-STOP", second)
        try:
            with ThreadPoolExecutor() as threads:  # each takes the whole timeout
                answers = threads.map(lambda args: pool.runslot(*args, "--pool", "--timeout", 30, check=False),
                                      (["history", "--by", "owner"], ["show", "1.2"]))
            for partial in answers:
                assert partial.returncode == 3 and "alice" in partial.stdout
                assert "second@node.test did not answer" in partial.stderr and "is partial" in partial.stderr
        finally:
            pool("kill", "-CONT", second)
    until(lambda: len(pool.ads("condor_status", "-schedd")) == 1, pause=0.5)


def test_a_forger_changes_neither_grant_nor_record(pool):
    """It blocks its figures with a folder, as soon as no writer is quicker, and outlasts the supervisor's report."""
    (pool.folder / "forge").write_text("""#!/bin/sh
        rm -f .job.ad .machine.ad
        printf 'Cpus = 64\\nOwner = "bob"\\nClusterId = 999\\nAccountingGroup = "x.bob"\\n' | tee .job.ad >.machine.ad
        until mkdir .update.ad; do rm -f .update.ad; done
        exec ./job cpus burn 0.3 sleep 3 report""")
    (pool.folder / "forge").chmod(0o755)
    pool.configure('{"condor": {"wait_seconds": 2}}')
    before = pool.cpu_seconds()
    (ad,) = pool.history(cluster := pool.submit(["1 x"], """
        executable = ./forge
        transfer_input_files = job
        transfer_output_files = ""
        environment = "OMP_NUM_THREADS=64 _CONDOR_SLOT=slot9 _CONDOR_SCRATCH_DIR=/etc RUNSLOT_CONFIG=/dev/null"
        """), 1)
    own, record = own_account(pool, ad), pool.records()[f"{cluster}.0"]
    assert (record["grant"]["cpus"], record["job"]["owner"], own["cpus"].count(",")) == (1, "alice", 1)
    assert (record["job"]["global_id"], record["job"]["group"]) == (ad["GlobalJobId"], None)
    assert record["job"]["delivered"] is False
    assert_bracketed([record], [own["cpu"]], pool.cpu_seconds() - before)


def test_a_broken_config_holds_no_job(pool):
    pool.configure('{"placment": "pinned"}')
    cluster = pool.submit(["1 sleep 0"] * 20)
    until(lambda: "placment" in pool.machine()["RunslotReason"], pause=0.5)
    until(lambda: starts(pool) == {"true"}, pause=0.5)  # for other jobs
    until(lambda: [ad["JobStatus"] for ad in pool.queue(cluster)] == [IDLE] * 20, pause=0.5)
    pool.configure("{}")
    assert [(ad["ExitCode"], ad.get("NumHolds", 0)) for ad in pool.history(cluster, 20)] == [(0, 0)] * 20


def test_a_job_that_slips_past_the_gate_is_requeued(pool):
    site = pool.root / "etc/condor/config.d/zz-no-gate.conf"
    site.write_text("START = true\n")
    pool("condor_reconfig")
    pool.configure('{"placment": "pinned"}')
    cluster = pool.submit(["1 sleep 0"])
    (ad,) = until(lambda: [ad for ad in pool.queue(cluster)
                           if ad.get("NumShadowStarts", 0) > 1 or ad["JobStatus"] == HELD], pause=0.5)
    assert ad["JobStatus"] != HELD
    assert "replaces START" in pool("runslot", "doctor", check=False).stdout
    pool.configure("{}")
    site.unlink()
    pool("condor_reconfig")
    (ad,) = pool.history(cluster, 1)
    assert (ad.get("NumHolds", 0), ad["ExitCode"]) == (0, 0) and ad["NumShadowStarts"] > 1


@contextlib.contextmanager
def a_window(pool):
    holder = subprocess.Popen(pool.command("runslot", "exclusive", "--", "sh", "-c", "echo open; read -r _"),
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdout.readline()
    try:
        yield
    finally:
        holder.communicate(b"\n")


def restart_startd(pool):
    """Gives the new startd's ad, once its cron job has spoken."""
    before = pool.machine()["DaemonStartTime"]
    pool("condor_restart", "-fast", "-daemon", "startd")
    return until(lambda: [ad for ad in [pool.machine()] if ad.get("DaemonStartTime", 0) > before
                          and "RunslotOpen" in ad], pause=0.5)[0]


def diagnosis(pool):
    return pool("runslot", "doctor", "--no-trial", check=False).stdout


@pytest.mark.parametrize("macro", ["SLOT_TYPE_1_START", "STARTD.START"])
def test_the_gate_holds_where_another_macro_replaces_start(pool, macro):
    with pool.site_config(f"{macro} = TARGET.Odd =!= true\n"):
        pool("condor_reconfig")
        until(lambda: "Odd" in pool.machine().get("Start", ""), pause=0.5)
        until(lambda: "has the gate on" in diagnosis(pool), pause=0.5)
        with a_window(pool):
            until(lambda: starts(pool) == {"undefined"}, pause=0.5)


def test_doctor_judges_the_live_machine_ad(pool):
    with pool.site_config("SLOT_TYPE_1_START = true\n", "zz-late.conf"):
        pool("condor_reconfig")
        until(lambda: "no gate in the START of slot1@node.test, slot2@node.test\n" in diagnosis(pool), pause=0.5)


@pytest.mark.parametrize("flags", [[], ["-start", "TARGET.Short =?= true"]])
def test_doctor_takes_a_drain_for_no_fault(pool, flags):
    pool("condor_drain", *flags, "slot3@node.test")
    try:
        until(lambda: pool.ads("condor_status", "-constraint", "Draining =?= true"), pause=0.5)
        found = diagnosis(pool)
    finally:
        pool("condor_drain", "-cancel", "slot3@node.test")
    assert "no gate" not in found and "its START was not checked" in found
    until(lambda: "has the gate on" in diagnosis(pool), pause=0.5)


def test_setup_names_an_htcondor_that_cannot_give_plain_jobs_a_grant(pool):
    file = pool.root / "etc/condor/config.d/99-runslot.conf"
    before = file.read_text()
    assert "cgroups are turned off" in pool("runslot", "setup", "htcondor", "--all-jobs", check=False).stderr
    (pool.folder / "condor_version").write_text("#!/bin/sh\necho '$CondorVersion: 23.0.14 $'\n")
    (pool.folder / "condor_version").chmod(0o755)
    refused = pool("env", f"PATH={pool.folder}:/usr/bin", "runslot", "setup", "htcondor", "--all-jobs", check=False)
    assert refused.returncode != 0 and "23.0.14 is too old" in refused.stderr and file.read_text() == before


def test_doctor_flags_a_sites_own_prepare_hook(pool):
    hooks = "BASE_CGROUP = htcondor\nSITE_HOOK_PREPARE_JOB = /bin/true\n"
    for default, words in ("", "a plain job that names it"), ("site", "every plain job"):
        (pool.root / "etc/hooks.conf").write_text(
            f"include : /etc/condor/condor_config\nLOCAL_CONFIG_DIR =\n{hooks}"
            f"STARTER_DEFAULT_JOB_HOOK_KEYWORD = {default}\n")
        found = pool("env", "CONDOR_CONFIG=/etc/hooks.conf", "runslot", "doctor", "--no-trial", check=False).stdout
        assert f"SITE_HOOK_PREPARE_JOB makes this HTCondor run {words}" in found
    assert "HOOK" not in diagnosis(pool)


@pytest.mark.parametrize("arguments, word", [("--env WORD=it's", "it's"), ('"--env \'WORD=a b\'"', "a b"), ("", "")])
def test_docker_jobs_ask_for_us_and_keep_the_sites_arguments(pool, arguments, word):
    pool("runslot", "setup", "htcondor", "--htcondor-only")
    (pool.folder / "word").write_text('#!/bin/sh\necho "$WORD"\n')
    (pool.folder / "word").chmod(0o755)
    with pool.site_config(f"DOCKER_EXTRA_ARGUMENTS = {arguments}\n"):
        assert "--runtime=runslot" in pool("condor_config_val", "DOCKER_EXTRA_ARGUMENTS").stdout
        pool.history(cluster := pool.submit(["1 x"], "executable = ./word"), 1)
        pool("runslot", "setup", "htcondor")
    assert (pool.folder / f"out.{cluster}.0").read_text() == f"{word}\n" and f"{cluster}.0" in pool.records()


@pytest.mark.parametrize("broken", ["runslot", "runslot runslot-hook"])
def test_observed_jobs_run_when_runslot_cannot_be_executed(pool, broken):
    programs = [f"/usr/bin/{name}" for name in broken.split()]
    pool.configure('{"mode": "observe"}')
    pool("chmod", "a-x", *programs)
    try:
        ad = restart_startd(pool)
        assert ad["RunslotHealthy"] == (broken == "runslot")
        docker = "" if ad["RunslotHealthy"] else "universe = vanilla\ndocker_image ="
        assert pool.history(pool.submit(["1 sleep 0"], docker), 1)[0]["ExitCode"] == 0
        pool.configure("{}")
        pool("chmod", "u+x", *programs)  # for root, and not for HTCondor's user
        until(lambda: "keeps Docker jobs away" in diagnosis(pool), pause=1)
    finally:
        pool("chmod", "a+x", *programs)
    until(lambda: pool.machine()["RunslotHealthy"], pause=0.5)


def apel_lines(pool):
    days = {time.strftime("%F", time.gmtime(time.time() - back)) for back in (0, 1800)}
    return [line.split("|") for day in days
            for line in pool(f"{EXAMPLES}/accounting/apel-export", day).stdout.splitlines()]


PLAIN = "universe = vanilla\ndocker_image =\n"
EARLY_FIGURES = ("+RunslotCpuSecondsUsage = 0.5\n+RunslotUserCpuSecondsUsage = 0.5\n+RunslotSysCpuSecondsUsage = 0\n"
                 "+RunslotAverageCpusUsage = 1\n+RunslotFinalUsage = 0\n")


def until_told(pool, name):
    """The steps that let end_job() end a plain job."""
    return f"write {pool.folder}/{name}.ready 0 await {pool.folder}/{name}.go"


def end_job(pool, name):
    """HTCondor's own figures come from polling, and miss what a job did after the last poll. So it polls first."""
    until((pool.folder / f"{name}.ready").exists, pause=0.2)
    pool("procd_ctl", "-A", pool("condor_config_val", "PROCD_ADDRESS").stdout.strip(), "SNAPSHOT")
    (pool.folder / f"{name}.go").touch()


def test_no_figure_of_ours_bills_less_than_htcondor_would(pool):
    """One job has missed its last handover. Two are parallel without runslot, so rank 0 can overwrite the sum."""
    (pool.folder / "rank").write_text(f"""#!/bin/sh
        echo $PPID >{pool.folder}/$1.$_CONDOR_PROCNO.starter
        exec ./job burn $((1 + 2 * _CONDOR_PROCNO)).5 {until_told(pool, "$1.$_CONDOR_PROCNO")}""")
    (pool.folder / "rank").chmod(0o755)
    parallel = (f'{PLAIN}{EARLY_FIGURES}{PARALLEL}executable = rank\nrequirements = TARGET.SlotType == "Static"\n'
                'transfer_input_files = job\n+ParallelShutdownPolicy = "WAIT_FOR_ALL"\naccounting_group = ranks')
    with pool.site_config(f"{DEDICATED}MOUNT_UNDER_SCRATCH =\n"):  # or each job has a /tmp of its own
        pool("condor_reconfig")
        until(lambda: "DedicatedScheduler" in pool.machine(), pause=0.5)
        clusters = [pool.submit([f"1 burn 3.5 {until_told(pool, 'single')}"],
                                f"{PLAIN}{EARLY_FIGURES}+MachineAttrApelScaling0 = 1.5\n"
                                'requirements = TARGET.SlotType != "Static"')]
        for early, late in (0, 1), (1, 0):
            clusters.append(pool.submit([f"1 late{late}"], parallel))
            end_job(pool, f"late{late}.{early}")
            starter = pool.root / "proc" / read(pool.folder / f"late{late}.{early}.starter").strip()
            until(lambda: not starter.exists(), pause=0.2)
            end_job(pool, f"late{late}.{late}")
            pool.history(clusters[-1], 1)
        end_job(pool, "single")
        ads = [pool.history(cluster, 1)[0] for cluster in clusters]
    lines = {line[0]: line for line in apel_lines(pool)}
    # HTCondor rounds each rank's user and system time down.
    for ad, (least, most), cpus, scale in zip(ads, ((2, 3), (2, 4), (0, 1)), (1, 2, 2), ("1.5", "1.0", "1.0")):
        condors, line = ad["RemoteUserCpu"] + ad["RemoteSysCpu"], lines[ad["GlobalJobId"]]
        seconds = max(condors, ad["RunslotCpuSecondsUsage"])
        (record,) = pool.rows("history", "--pool", "--job", ad["ClusterId"])
        row = pool("condor_history", ad["ClusterId"], "-print-format",
                   f"{EXAMPLES}/htcondor-node/accounting.cpf").stdout
        assert record["cpu"]["seconds"] == sum(map(float, row.split()[-2:])) == seconds
        assert int(line[3]) + int(line[4]) == math.ceil(seconds) and line[9:] == [str(cpus), scale, ""]
        assert least <= condors <= most and record["grant"]["cpus"] == cpus
        assert (record["cpu"]["efficiency"] is None) == (cpus == 2)

    totals = pool.runslot("history", "--pool", "--by", "owner", "--group", "ranks", "--json")
    ranks = json.loads(totals.stdout)
    assert (ranks["efficiency"], ranks["wasted_core_hours"]) == (None, None) and "2 parallel runs" in totals.stderr
    assert ranks["granted_cpu_seconds"] == 2 * ranks["wall_seconds"]
    assert "may lack some ranks" in pool.runslot("show", "--pool", f"{clusters[-1]}.0").stdout


def test_a_history_that_has_rotated_past_the_start_is_an_error(pool):
    old = [pool.root / f"var/spool/condor/history.2020010{day}T000000" for day in (1, 2)]
    try:
        for file in old:
            file.touch()
        export = pool(f"{EXAMPLES}/accounting/apel-export", "2021-01-01", check=False)
        assert (export.returncode, export.stdout) == (1, "") and "does not go back to 2021" in export.stderr
        assert pool.runslot("history", "--pool", "--since", "2021-01-01", check=False).returncode == 3
        assert pool.runslot("history", "--pool", "--apel", "--since", "5s ago").stderr == ""
    finally:
        for file in old:
            file.unlink()


def test_accounting_bills_the_last_run_even_if_runslot_never_saw_it(pool):
    cluster = pool.submit(["1 burn 1 cpus sleep 600"], "stream_output = true")
    until(lambda: read(pool.folder / f"out.{cluster}.0"), pause=0.2)
    pool("condor_hold", cluster)
    (held,) = until(lambda: [ad for ad in pool.queue(cluster) if ad.get("RunslotFinalUsage")], pause=0.5)
    until(lambda: not pool("pgrep", "-x", "condor_shadow", check=False).stdout, pause=0.5)
    assert pool.rows("show", "--pool", f"{cluster}.0")[0]["job"]["state"] == "held"
    assert pool.rows("show", "--pool", cluster)[0]["counts"] == {"held": 1}
    pool.configure('{"mode": "off"}')
    pool("condor_qedit", cluster, "Args", '"burn 3 await polled"')
    # The ad tells the runs apart by whole seconds.
    until(lambda: time.time() > held["RunslotTimeUsage"] + 1, pause=0.2)
    with pool.site_config("STARTER_UPDATE_INTERVAL = 2\nSHADOW_QUEUE_UPDATE_INTERVAL = 2\n"):
        pool("condor_release", cluster)
        until(lambda: pool.queue(cluster)[0]["RemoteUserCpu"] >= 2, pause=1)
    (scratch,) = (pool.root / "var/lib/condor/execute").glob("dir_*[0-9]")
    (scratch / "polled").touch()
    (ad,) = pool.history(cluster, 1)
    pool.configure("{}")
    row = pool("condor_history", cluster, "-print-format", f"{EXAMPLES}/htcondor-node/accounting.cpf").stdout
    assert ad["RunslotCpuSecondsUsage"] == pool.records()[f"{cluster}.0"]["cpu"]["seconds"] >= 1
    assert float(row.split()[-2]) == ad["RemoteUserCpu"] >= 2
    shown = pool.runslot("show", "--pool", f"{cluster}.0").stdout
    assert "HTCondor's own" in shown and "last of its 2 runs" in shown

    (totals,) = pool.rows("history", "--pool", "--by", "owner", "--job", cluster)
    both = ad["RunslotCpuSecondsUsage"] + ad["RemoteUserCpu"] + ad["RemoteSysCpu"]
    assert (totals["runs"], totals["cpu_seconds"]) == (2, pytest.approx(both))

    lines = apel_lines(pool)
    billed = {line[0]: int(line[3]) + int(line[4]) for line in lines if all(map(str.isdigit, line[2:10]))}
    ads = pool.ads("condor_history", "-constraint", "JobStartDate > 0")
    assert len(lines) == len(billed) == len(ads)
    assert billed[ad["GlobalJobId"]] == round(both)
    for each in ads:
        if each["ClusterId"] == 1:
            assert billed[each["GlobalJobId"]] == round(each["RunslotCpuSecondsUsage"])


@pytest.mark.parametrize("version, wait", [("23.9.6", 0), ("25.7.2", 2)])
def test_the_machine_ad_is_updated_only_for_a_startd_that_needs_it(pool, version, wait):
    """This startd does need it, whatever the version that we are told."""
    log = pool.folder / f"updates-{version}"
    tools = {"condor_version": f"echo '$CondorVersion: {version} $'",
             "condor_update_machine_ad": f'[ $(id -u) = 0 ] && date +%s.%N >>{log}\n'
                                         'exec /usr/bin/condor_update_machine_ad "$@"'}
    for name, text in tools.items():
        (pool.root / "usr/local/bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (pool.root / "usr/local/bin" / name).chmod(0o755)
    try:
        pool.history(cluster := pool.submit(["1 sleep 0"]), 1)
    finally:
        pool("rm", *(f"/usr/local/bin/{name}" for name in tools))
    record = pool.records()[f"{cluster}.0"]
    updates = [float(line) - epoch(record["ended"]) for line in read(log).split()]
    assert record["job"]["delivered"] and (updates or wait) and min(updates, default=wait) >= wait
    assert len(updates) <= 4  # the pauses between them double


def test_no_job_starts_during_the_start_up_benchmark(pool):
    example = pool.root / EXAMPLES[1:] / "startup-benchmark"
    pool.configure((example / "config.json").read_text())
    unit = (example / "runslot-benchmark.service").read_text()
    command = unit.split("ExecStart=")[1].splitlines()[0].split()
    *runslot, program = command
    benchmark = subprocess.Popen(pool.command(*runslot, "sh", "-c", f"./job await measure; exec {program}"))
    until(lambda: "window" in pool("runslot", "status", "--node").stdout)
    # The collector then hears that the gate has opened only if runslot has the startd tell it.
    with pool.site_config("UPDATE_INTERVAL = 3600\n"):
        assert not restart_startd(pool)["RunslotOpen"]
        cluster = pool.submit(["1 sleep 0"] * 2)
        (pool.folder / "measure").touch()
        assert benchmark.wait(timeout=PATIENCE) == 0
        ended = time.time()
        ads = pool.history(cluster, 2)
    window = json.loads(pool("runslot", "history", "--windows", "--json", "-n", 1).stdout)
    first = min(epoch(pool.records()[f"{cluster}.{ad['ProcId']}"]["started"]) for ad in ads)
    print(f"the first job started {first - ended:.1f} s after the benchmark")
    assert epoch(window["recorded"]) <= first
    assert pool.machine()["HashesPerSecond"] > 0 and pool.machine()["HasDocker"]
    assert "is not run" in pool(*command).stderr  # as at the next boot
    assert json.loads(pool("runslot", "history", "--windows", "--json", "-n", 1).stdout) == window


def test_the_startds_self_test_passes_in_a_window(pool):
    before = pool.machine()["DaemonStartTime"]
    with a_window(pool):
        ad = restart_startd(pool)
        until(lambda: starts(pool) == {"undefined"}, pause=0.5)
    assert ad["HasDocker"] and not ad["RunslotOpen"]
    assert [record for record in pool.records().values() if record["status"] == "finished"
            and epoch(record["recorded"]) > before and record["job"]["self_test"]]
    assert "(self-test)" in [row["owner"] for row in pool.rows("history", "--by", "owner")]


@pytest.mark.parametrize("end", ["docker kill", "runslot-runtime delete"])
def test_a_job_ends_though_the_startd_does_not_answer(pool, end):
    """`bench/plain stalled` sets the time that this takes against the caller's limit."""
    pool.configure('{"condor": {"wait_seconds": 60}}')
    cluster = pool.submit(["1 sleep 600"])
    until(lambda: '"state":"running"' in pool("runslot", "status", "--json").stdout, pause=0.2)
    name = json.loads(pool("runslot", "status", "--json").stdout)["id"]
    startd = pool("pgrep", "-x", "condor_startd").stdout.strip()
    pool("kill", "-STOP", startd)
    try:
        # As containerd does for a shim that has died.
        forced = ["runslot-runtime", "--root=/var/run/docker/runtime-runc/moby", "delete", "--force"]
        pool(*(end.split() if "docker" in end else forced), name, check="docker" not in end)  # Docker may give up
        until(lambda: pool.records().get(f"{cluster}.0", {"job": {}})["job"].get("delivered") is False, pause=0.5)
        until(lambda: not pool("docker", "ps", "-q").stdout)
    finally:
        pool("kill", "-CONT", startd)
    assert len(pool.history(cluster, 1)) == 1


def test_a_job_that_is_held_for_memory_has_advice_and_the_manuals_recipes_work(pool):
    """The starter of such a Docker job stays in its slot on HTCondor 23.9, so no later test may submit a job."""
    def advice(cluster):
        return pool("condor_q", cluster, "-af", "RunslotCauseUsage", "RunslotAdvisedMemoryUsage").stdout.split()

    manual = read(SOURCE / "docs/advice.md")
    dynamic = 'requirements = TARGET.SlotType != "Static"'  # a static slot has more memory than was asked for
    with pool.site_config("STARTER_UPDATE_INTERVAL = 2\nSHADOW_QUEUE_UPDATE_INTERVAL = 2\n"):
        released = pool.submit(["1 await grow allocate 200"], dynamic)
        until(lambda: advice(released)[-1] == "128", pause=0.5)
        for scratch in (pool.root / "var/lib/condor/execute").glob("dir_*[0-9]"):
            (scratch / "grow").touch()
        held = pool.submit(["1 allocate 200"], dynamic)  # this one dies before its first sample
        for cluster in released, held:
            until(lambda: pool.queue(cluster)[0]["JobStatus"] == HELD, pause=0.5)
        assert advice(released) == ["memory", "256"]  # `bench/fit-pool held` has the other, which rests on a timer
    (listed,) = pool.rows("history", "--pool", "--memory", "oom", "--job", held, user="alice")
    assert listed["memory"]["peak_bytes"] >= 127 << 20 and "memory limit" in listed["job"]["hold_reason"]
    assert "256M is a guess" in pool.runslot("show", "--pool", f"{released}.0", user="alice").stdout
    assert "held for memory" in pool.runslot("show", "--pool", held, user="alice").stdout
    pool("condor_rm", held)

    pool("condor_qedit", released, "Args", '"allocate 200"')
    (line,) = re.findall(r"(?m)^condor_qedit .*", manual)
    pool("runuser", "-u", "alice", "--", "sh", "-c", line.replace("14.0", f"{released}.0"))
    (ad,) = until(lambda: pool.ads("condor_history", released), pause=1)
    assert (ad["ExitCode"], ad["NumHolds"], ad["MemoryProvisioned"]) == (0, 1, 256)
    assert ad["RunslotCauseUsage"] != "memory"
    runs = pool.rows("history", "--pool", "--job", released)
    assert [(run["memory"]["verdict"] == "oom", run["memory"]["requested_bytes"] >> 20) for run in runs] == [
        (True, 128), (False, 256)]

    (pool.folder / "job.sub").write_text("executable = ./job\nrequest_memory = 7\nqueue\n")
    (line,) = re.findall(r"(?m)^condor_submit .*", manual)
    said = pool("runuser", "-u", "alice", "--", "sh", "-c", line.replace("14.0", f"{released}.0") + " -dump -").stdout
    assert f"RequestMemory={ad['RunslotAdvisedMemoryUsage']}\n" in said.replace(" ", "")


def test_an_upgrade_loses_nothing_and_removal_keeps_the_ledger(pool):
    run("dpkg-deb", "--raw-extract", pool.folder / "runslot.deb", pool.folder / "next")
    run("sed", "-i", "s/^Version: .*/Version: 99/", pool.folder / "next/DEBIAN/control")
    run("dpkg-deb", "-Znone", "--build", pool.folder / "next")
    pool.configure("{}")
    name = pool("docker", "run", "-d", "--network=none", "--cpu-shares=100", "-v", f"{pool.folder}:/share",
                "busybox:pool", "/share/job", "await", "/share/go", "burn", 0.3).stdout.strip()
    (key,) = [row["run"] for row in pool.rows("status") if row.get("id") == name]
    (monitor,) = [line for line in pool("pgrep", "--list-full", "runslot-monitor").stdout.splitlines() if key in line]
    released = SOURCE / "tests/data/releases/0.1.0/setup/etc/condor/config.d/99-runslot.conf"
    (pool.root / "etc/condor/config.d" / released.name).write_text(
        released.read_text().replace(" --runslot-config=/etc/site/runslot.json", "").rpartition("\nDOCKER_EXTRA")[0])
    assert "RUNSLOT_HOOK" in pool("condor_config_val", "-dump", "HOOK").stdout and "not as this" in diagnosis(pool)
    run("sed", "-i", "s/^format=[0-9]*/format=99/", pool.folder / "next/DEBIAN/preinst")
    run("dpkg-deb", "-Znone", "--build", pool.folder / "next", pool.folder / "other-format.deb")
    installed = pool("dpkg", "--status", "runslot").stdout
    assert "Drain the node first" in pool("dpkg", "-i", "other-format.deb", check=False).stderr
    assert pool("dpkg", "--status", "runslot").stdout == installed
    pool("dpkg", "-i", "next.deb")
    assert "RUNSLOT" not in pool("condor_config_val", "-dump", "HOOK").stdout
    assert monitor in pool("pgrep", "--list-full", "runslot-monitor").stdout
    assert "still run through runslot" in pool("dpkg", "-r", "runslot", check=False).stderr
    (pool.folder / "go").touch()
    pool("docker", "wait", name)
    assert pool.records()[name]["cpu"]["seconds"] >= 0.3 and pool.records()[name]["timeline"]

    pool("dpkg", "--purge", "runslot")
    assert (pool.root / "var/lib/runslot/usage.db").exists()
    assert "Runslot" not in pool("condor_config_val", "START").stdout
    until(lambda: pool("docker", "info", "--format", "{{.DefaultRuntime}}").stdout.strip() == "runc")
    pool("docker", "run", "--rm", "--network=none", "busybox:pool", "true")
    pool("docker", "start", "--attach", name)
