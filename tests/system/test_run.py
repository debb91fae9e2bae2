"""`runslot run`: any command as a job."""
import os
import pty
import select
import shutil
import signal
import subprocess
import time

import pytest

from harness.machine import (CPUS, HELPERS, PATIENCE, SYSTEMD, V2, cgroups_of, children_cpu_seconds, cpu_set, favoured,
                             is_frozen, kill, quota_in, read, run, signal_child_first, throttled_seconds_in, until,
                             uptime, wait_for_exit, weight_in)
from harness.node import findings

JOB = HELPERS / "job"


def everywhere(test):
    """A command needs no runtime, so one kind of node is enough in each guest."""
    return pytest.mark.everywhere(pytest.mark.v1(pytest.mark.guest("runc+systemd")(test)))


def result_of(node, *args, stdin=None, **options):
    process = node.job(*args, stdin=subprocess.PIPE, **options)
    stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
    return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)


def started(node, script, *flags):
    """Gives `runslot run` and the pids that the script prints on its first line."""
    process = node.job(*flags, "--", "sh", "-c", script)
    return process, *map(int, process.stdout.readline().split())


@everywhere
def test_ten_workers_get_one_cpu_and_an_exact_record(node):
    before = children_cpu_seconds()
    result = result_of(node, "--cpus", 1, "--", JOB, *"allocate 20 cpus perf burners 10 0.03 report exit 3".split())
    with_runslot = children_cpu_seconds() - before
    own, (record,) = findings(result.stdout), node.records()
    assert (result.returncode, own["own"], own["x86_own"], own["x86_getpid"]) == (3, "filtered", "filtered", "works")
    assert len(cpu_set(own["cpus"])) == 1 and own["cpus"] == record["grant"]["cpuset"] + ","
    assert own["cpu"] <= record["cpu"]["seconds"] <= with_runslot
    assert (record["kind"], record["exit_code"], record["grant"]["cpus"]) == ("command", 3, 1)
    assert record["memory"]["peak_bytes"] > 20 << 20
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"runslot: {record['id']} used ") and "asked for 1 CPU, used" in line
    assert node.rows("show", record["id"])[0]["run"] == record["run"]


@everywhere
def test_commands_and_containers_share_one_pool(node):
    node.configure(when_full="refuse")
    container = node.start(shares=100)
    process, pid = started(node, "echo $$; exec sleep 600", "--cpus=1")
    assert {*os.sched_getaffinity(pid), *container.cpus()} == set(CPUS[:2])
    assert [row["kind"] for row in node.rows("status")] == ["container", "command"]
    assert "the node is full" in node.bundle(shares=100).refusal()
    assert "the node is full" in result_of(node, "--cpus=1", "--", "true").stderr
    if SYSTEMD:
        run("systemctl", "daemon-reload")
        assert len(os.sched_getaffinity(pid)) == 1
    process.terminate()
    assert process.wait(timeout=PATIENCE) == -signal.SIGTERM and node.summary()["containers"] == 1


def test_a_command_weighs_by_its_cpus_as_a_container_does(node):
    node.configure(placement="shared")
    process, pid = started(node, "echo $$; exec sleep 600", "--cpus=8")
    own, container = cgroups_of(pid)["" if V2 else "cpu"], node.start(shares=100)
    assert (weight_in(own), container.weight()) == (800, 100)
    assert SYSTEMD or own.parent == container.envelope().parent  # a weight acts only among siblings
    process.terminate()
    process.wait(timeout=PATIENCE)


@everywhere
def test_a_fraction_and_a_memory_limit_are_enforced(node):
    process, pid = started(node, f"echo $$; exec {JOB} spin 600", "--cpus=0.25")
    own = cgroups_of(pid)["" if V2 else "cpu"]
    assert quota_in(own) == 0.25
    with favoured(*[node.parent] * (not SYSTEMD)):
        throttled = until(lambda: throttled_seconds_in(own))
    process.terminate()
    process.wait(timeout=PATIENCE)
    assert result_of(node, "--memory=32M", "--", JOB, "allocate", 300).returncode == -signal.SIGKILL
    fraction, hog = node.records()
    assert fraction["cpu"]["throttled_seconds"] >= throttled - 1e-6 and fraction["grant"]["cpus"] == 0.25
    assert (hog["memory"]["oom_kills"], hog["memory"]["limit_bytes"], hog["exit_code"]) == (1, 32 << 20, 137)


def test_the_command_finds_all_as_under_env(node):
    probe = ["sh", "-c", 'printf "[%s]" "$0" "$@"; cat; env | sort; pwd; umask; ulimit -a; ls /proc/$$/fd; '
             'grep -E "^(Sig(Blk|Ign)|NoNewPrivs)" /proc/self/status; echo err >&2; exit 42', "zero", "", "--", "-x y"]
    reader, writer = os.pipe()
    ignore = ["sh", "-c", 'trap "" HUP USR1; exec "$@"', "sh"]
    options = {"pass_fds": [writer], "cwd": node.share, "env": {"PATH": os.environ["PATH"], "A": "b c"}}
    bare = run(*ignore, "env", *probe, check=False, input="stdin", **options)
    node.program = [*ignore, *node.program]
    ours = result_of(node, "--", *probe, stdin="stdin", **options)
    node.program = node.program[len(ignore):]
    os.close(reader)
    os.close(writer)
    assert (ours.returncode, ours.stdout) == (42, bare.stdout) and ours.stderr.startswith("err\nrunslot: ")


def test_an_ignored_sigchld_is_passed_on_and_costs_no_exit_code(node):
    ignore, probe = ["env", "--ignore-signal=CHLD"], ["grep", "-h", "^SigIgn", "/proc/self/status", "/missing"]
    program, node.program = node.program, [*ignore, *node.program]
    ours = result_of(node, "--", *probe)
    node.program = program
    assert (ours.returncode, ours.stdout) == (2, run(*ignore, *probe, check=False).stdout)


@pytest.fixture
def terminal(node):
    """Starts a program on a terminal, and gives a function that types and waits for an answer."""
    opened = []

    def start(*argv):
        pid, fd = pty.fork()
        if pid == 0:
            SYSTEMD or node.parent.enter()
            os.execvp(argv[0], list(map(str, argv)))
        opened.append((pid, fd))

        def type_and_await(keys, words):
            os.write(fd, keys.encode())
            seen = ""
            while words not in seen:
                assert select.select([fd], [], [], PATIENCE)[0], seen
                seen += os.read(fd, 4096).decode()
        return type_and_await
    yield start
    for pid, fd in opened:
        kill(pid)
        os.waitpid(pid, 0)
        os.close(fd)


@pytest.mark.parametrize("flags, suspend", [("", "\x1a"), ("--user nobody", "\n")])
def test_the_terminal_is_the_commands(node, terminal, flags, suspend):
    type_and_await = terminal("bash", "--norc", "-i")
    as_an_editor = "read key; kill -TSTP 0;" * bool(flags)
    script = f'test -t 0 && echo t""ty; {as_an_editor} read line; echo "got $line"; exec sleep 600'
    type_and_await(f"{' '.join(map(str, node.program))} run {flags} -- sh -c '{script}'\n", "tty")
    type_and_await(suspend, "Stopped")
    type_and_await("fg\n", "sleep 600")
    type_and_await("word\n", "got word")
    type_and_await("\x03", "of CPU time")
    type_and_await('echo "code $?"\n', "code 130")


def test_keys_work_with_no_shell_and_for_a_command_in_its_own_group(node, terminal):
    type_and_await = terminal(*node.program, "run", "--", "timeout", 600, "sh", "-c", "echo ready; exec sleep 600")
    type_and_await("", "ready")
    type_and_await("\x1a", "^Z")
    time.sleep(0.2)  # time for it to stop, if it did
    type_and_await("\x03", "of CPU time")


def test_a_signal_reaches_the_command_which_may_handle_it(node):
    process, _ = started(node, "trap 'echo usr1' USR1; trap 'exit 9' TERM; echo $$; while sleep 0.05; do :; done")
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "usr1\n"
    process.terminate()
    assert process.wait(timeout=PATIENCE) == 9


@pytest.mark.parametrize("trap, status", [("", -signal.SIGTERM), ("trap 'exit 9' TERM;", 9)])
def test_a_signal_that_has_ended_the_command_costs_neither_its_status_nor_the_usage(node, trap, status):
    process, pid = started(node, f"{trap} echo $$; while sleep 0.05; do :; done")
    signal_child_first(process.pid, pid, signal.SIGTERM)
    assert process.wait(timeout=PATIENCE) == status
    assert "of CPU time" in process.stderr.read()


def test_the_job_ends_when_its_last_process_does(node):
    began = uptime()
    result = result_of(node, "--cpus=1", "--", "sh", "-c", f"setsid {JOB} burn 0.4 report & exit 5")
    most = uptime() - began
    (record,) = node.records()
    assert (result.returncode, record["exit_code"]) == (5, 5)
    assert findings(result.stdout)["cpu"] <= record["cpu"]["seconds"] <= most
    assert 0.4 < record["wall_seconds"] <= most


@pytest.mark.parametrize("victim, number", [("runslot", 15), ("runslot", 9), ("first", 9), ("late", 15), ("late", 9),
                                            ("supervisor too", 9)])
@pytest.mark.parametrize("user", ["root", "nobody"])
@pytest.mark.slow
def test_nothing_outlives_a_kill(node, victim, number, user):
    stubborn = "setsid sh -c 'trap \"\" TERM; exec sleep 600' &"
    process, first, daemon = started(node, f"{stubborn} echo $$ $!; {'exit' if victim == 'late' else 'wait'}",
                                     f"--user={user}")
    until(lambda: read(f"/proc/{daemon}/comm") == "sleep\n" and (victim != "late" or wait_for_exit(first)))
    if victim == "supervisor too":
        kill(*node.helpers("monitor"))
    os.kill(first if victim == "first" else process.pid, number)
    process.wait(timeout=PATIENCE)
    if victim == "supervisor too":
        node.summary()
    assert wait_for_exit(daemon) and wait_for_exit(first)
    node.assert_clean()
    assert [record["status"] for record in node.records()] == ["finished"]


def test_user_drops_privileges_last_and_setuid_programs_work(node):
    program = shutil.copy(shutil.which("id"), node.folder)
    os.chmod(program, 0o4755)
    shutil.copy(JOB, node.folder)
    script = f"id -un; id -G; echo $USER; {program} -u; grep CapPrm /proc/self/status; {node.folder}/job perf"
    lines = result_of(node, "--user", "nobody", "--cpus=1", "--", "sh", "-c", script, cwd="/").stdout.splitlines()
    assert lines[:6] == ["nobody", "65534", "nobody", "0", "CapPrm:\t" + "0" * 16, "own filtered"]
    assert [(record["uid"], record["job"]["owner"]) for record in node.records()] == [(65534, "nobody")]


def test_perf_modes_follow_the_policy(node):
    assert "--perf=self, which this site does not allow" in result_of(node, "--perf=self", "--", "true").stderr
    node.configure(perf={"allow": ["self", "node"]})
    found = findings(result_of(node, "--perf=self", "--", JOB, "perf").stdout)
    assert [found[scope] for scope in ("own", "x86_own", "cpu", "cpu_zero_extended", "cgroup", "x86_cpu")] == \
        ["open"] * 2 + ["filtered"] * 4
    assert result_of(node, "--perf=node", "--", "true").returncode == 125
    program = shutil.copy(JOB, node.folder)
    inside = node.cli("exclusive", "--", *node.program, "run", "--perf=node", "--user=nobody", "--", program, "perf",
                      preexec_fn=None if SYSTEMD else node.parent.enter)
    assert findings(inside.stdout)["cpu"] == "open"


def test_rules_and_modes_apply(node):
    for mode, records in ("off", 0), ("observe", 1):
        node.configure(rules=[{"match": {"kind": "command"}, "mode": mode}], placment="a broken key")
        found = findings(result_of(node, "--cpus=1", "--", JOB, "cpus", "perf").stdout)
        assert (cpu_set(found["cpus"]), found["own"], len(node.records())) == (set(CPUS), "open", records)


@everywhere
def test_a_window_freezes_one_command_and_holds_the_next(node):
    frozen, pid = started(node, f"echo $$; exec {JOB} await {node.share}/never", "--cpus=1")
    holder = node.spawn("exclusive", "--freeze", "--", "sh", "-c", "echo open; read line", stdin=subprocess.PIPE)
    holder.stdout.readline()
    waiting, doomed = [node.job("--", JOB, "time", "began") for _ in range(2)]
    assert all("waiting: a benchmark window" in each.stderr.readline() for each in (waiting, doomed))
    assert [row["state"] for row in node.rows("status")] == ["frozen", "waiting", "waiting"] and is_frozen(pid)
    for each in frozen, doomed:
        each.kill()
    assert wait_for_exit(pid) and doomed.communicate()[0] == ""
    until(lambda: len(node.rows("status")) == 1)
    ended = uptime()
    holder.communicate("\n")
    assert findings(waiting.communicate(timeout=PATIENCE)[0])["began"] > ended
    assert sorted(record["status"] for record in node.records()) == ["failed", "finished", "finished"]


def test_closed_descriptors_stay_closed_and_let_nobody_through_the_gate(node):
    node.configure(window={"required_scores": ["A"]})
    program, node.program = node.program, ["sh", "-c", 'exec "$@" 2>&-', "sh", *node.program]
    waiting = node.job("--", "sh", "-c", "test -e /proc/$$/fd/2 || echo closed")
    node.program = program
    until(lambda: [row["state"] for row in node.rows("status")] == ["waiting"])
    assert not select.select([waiting.stdout], [], [], 0.5)[0]
    node.cli("exclusive", "--publish", "--", "echo", "A = 1")
    assert waiting.communicate(timeout=PATIENCE)[0] == "closed\n"


def test_no_process_with_perf_mode_node_outlives_the_window(node):
    node.configure(perf={"allow": ["node"]})
    job = " ".join(map(str, [*node.program, "run --perf=node -- sh -c 'sleep 600 & echo $$ $!'"]))
    holder = node.spawn("exclusive", "--", "sh", "-c", f"{job} & read line", stdin=subprocess.PIPE,
                        preexec_fn=None if SYSTEMD else node.parent.enter)
    first, daemon = map(int, holder.stdout.readline().split())
    assert wait_for_exit(first)
    holder.communicate("\n", timeout=PATIENCE)
    assert wait_for_exit(daemon)


def test_a_job_cannot_open_a_window_and_wait_for_itself(node):
    result = result_of(node, "--cpus=1", "--", *node.program, "exclusive", "--timeout=3", "--", "true")
    assert result.returncode == 125 and "would wait for itself" in result.stderr


def test_a_command_waits_for_the_required_scores(node):
    node.configure(window={"required_scores": ["A"]})
    waiting = node.job("--", "echo", "ran")
    assert "these scores are published: A" in waiting.stderr.readline()
    node.cli("exclusive", "--publish", "--", "echo", "A = 1")
    assert waiting.communicate(timeout=PATIENCE)[0] == "ran\n"


@pytest.mark.parametrize("args, code, words", [
    ("--cpus 0 -- true", 125, "such as 4 or 1.5"),
    ("--cpus 1,5 -- true", 125, "such as 4 or 1.5"),
    ("--cpus nan -- true", 125, "such as 4 or 1.5"),
    ("--user nobdy -- true", 125, "getent passwd"),
    ("--memory 2_gigs -- true", 125, "such as 512M or 2G"),
    ("--perf all -- true", 125, "deny, self, node"),
    ("--cpus 1", 125, "write it after --"),
    ("--cpus 1 -- no-such-command", 127, "check its name"),
    ("--cpus 1 -- /etc/passwd", 126, "may execute it"),
])
def test_bad_input_gets_one_line_and_leaves_nothing(node, args, code, words):
    result = result_of(node, *(word.replace("_", " ") for word in args.split()))
    (line,) = result.stderr.splitlines()
    assert result.returncode == code and words in line and "; " in line
    assert not [each for each in node.leftovers() if "/spool/" not in each and each != "runslot-monitor"]


@pytest.mark.guest("runc+systemd")
@pytest.mark.v1
def test_systemd_takes_no_command_back_into_its_callers_unit(node):
    probe = ["grep", "-q", "^0::.*runslot_" if V2 else "cpu[,:].*runslot_", "/proc/self/cgroup"]
    assert {result_of(node, "--cpus=1", "--", *probe).returncode for _ in range(3 if V2 else 25)} == {0}


def test_a_caller_who_is_not_root_is_told_so(node):
    program = shutil.copy(node.program[0], node.folder)
    result = run(program, "run", "--", "true", user=65534, check=False)
    assert result.returncode == 125 and "only root" in result.stderr and "sudo" in result.stderr
    assert "--private" in result.stderr


@pytest.mark.guest("runc+systemd")
@pytest.mark.v1
def test_a_job_ends_with_the_unit_that_started_it(node):
    run("systemd-run", "--unit=caller", *node.program, "run", "--cpus=1", "--", JOB, "sleep", 600)
    (row,) = until(lambda: [row for row in node.rows("status") if row["state"] == "running"])
    assert row["cgroup"].startswith("/system.slice/")
    run("systemctl", "kill", "--signal=KILL", "caller")
    run("systemctl", "reset-failed", check=False)
    node.assert_clean()
    assert node.records()[0]["wall_seconds"] > 0
