"""Docker's own verbs, on a real engine."""
import json
import os
import signal
import time

import pytest

from harness.machine import (CPU_FOLDER, CPUS, SOURCE, V2, cgroups_of, cpu_set, kill, memory_peak_in, read, run, until,
                             uptime)
from harness.node import findings

EXAMPLE = SOURCE / "examples/self-profiling"
guest = pytest.mark.guest


def test_the_main_job(docker):
    before = docker.node.parent.cpu_seconds()
    result = docker.run(f"--cpu-shares=100 --cidfile={docker.folder}/id --rm",
                        "burners 10 0.03 cpus perf report exit 3", check=False)
    own = findings(result.stdout)
    assert (result.returncode, result.stderr, own["own"]) == (3, "", "filtered")
    assert len(cpu_set(own["cpus"])) == 1
    record = docker.node.record((docker.folder / "id").read_text())
    assert own["cpu"] <= record["cpu"]["seconds"] <= docker.node.parent.cpu_seconds() - before


def test_sys_admin_opens_counters_only_without_us(docker):
    for runtime, outcome in ("runc", "open"), ("runslot", "filtered"):
        found = findings(docker.run(f"--rm --runtime={runtime} --cap-add=SYS_ADMIN", "perf").stdout)
        assert (found["cgroup"], found["x86_getpid"]) == (outcome, "works")


def test_our_error_is_dockers_error(docker):
    for keys, words in ({"mdoe": "off"}, 'did you mean "mode"'), ({"runtime": "/gone/runc"}, "was not found"):
        docker.node.configure(**keys)
        result = docker.run("--rm", "", check=False)
        assert result.returncode == 125 and words in result.stderr
    docker.node.configure()
    assert docker("run", "--rm", "--network=none", "job", "/gone", check=False).returncode == 127


@pytest.mark.slow
def test_stats_and_oom_are_as_without_us(docker):
    for runtime in "runc", "runslot":
        hog = docker.start(f"--runtime={runtime} -m 32m --memory-swap 32m", "allocate 8 hold")
        until(lambda: docker("logs", hog).stdout)
        stats = json.loads(docker("stats", "--no-stream", "--format", "{{json .}}", hog).stdout)
        peak = memory_peak_in(cgroups_of(docker.state(hog)["Pid"])["" if V2 else "memory"])
        assert stats["MemUsage"].endswith("/ 32MiB")
        assert 25 <= float(stats["MemPerc"][:-1]) <= round(100 * peak / (32 << 20), 2)
        # Docker misses an OOM kill if it learns of the container's exit first, so the victim is a second process.
        assert docker("exec", hog, "job", "allocate", 300, check=False).returncode == 137
        until(lambda: docker("events", "--since=1", f"--until={time.time()}", f"--filter=container={hog}",
                             "--filter=event=oom").stdout)
        docker("kill", hog)
        assert docker("wait", hog).stdout == "137\n" and docker.state(hog)["OOMKilled"]
    assert docker.node.record(hog)["memory"]["oom_kills"] == 1


def test_update_exec_and_restart(docker):
    name = docker.start("--cpu-shares=100")
    docker("update", "--cpu-shares=200", name)
    assert cpu_set(findings(docker("exec", name, "job", "cpus").stdout)["cpus"]) == set(CPUS[:2])
    docker("restart", "--time=0", name)
    assert docker.cpus(name) == set(CPUS[:2])
    docker("rm", "--force", name)
    assert len({record["run"] for record in docker.node.records() if record["id"] == name}) == 2


@pytest.mark.slow
def test_every_verb_answers_in_a_window(docker):
    node = docker.node
    frozen = [docker.start("--cpu-shares=100", "await /share/never") for _ in range(4)]
    holder = node.spawn("exclusive", "--freeze", "--", "sh", "-c", "echo open; read line", stdin=-1)
    holder.stdout.readline()
    waiting = [docker.start("--cpu-shares=100", "time began sleep 600") for _ in range(4)]
    for killed, removed, stopped, kept in frozen, waiting:
        assert docker.state(kept)["Running"] and kept[:12] in docker("ps").stdout
        assert "benchmark window" in "".join(map(str, vars(docker("exec", kept, "true", check=False)).values()))
        docker("kill", killed)
        docker("rm", "--force", removed)
        docker("stop", "--time=1", stopped)
        assert not docker.state(killed)["Running"] and not docker.state(stopped)["Running"]
    assert [docker("logs", name).stdout for name in waiting if name != waiting[1]] == [""] * 3
    holder.communicate("\n")
    until(lambda: docker("logs", waiting[3]).stdout)
    assert [node.record(name)["status"] for name in waiting[:3]] == ["failed"] * 3
    assert docker("exec", frozen[3], "true").returncode == 0


def test_a_benchmark_in_a_container_joins_the_window(docker):
    docker.start("--cpu-shares=200")
    command = [docker.client, "--host", docker.host, "run", "--rm", "--network=none"]
    for flags, passed in ([], ["-e", "RUNSLOT_WINDOW"]), (["--admit"], []):
        result = docker.node.cli("exclusive", "--freeze", *flags, "--", *command, *passed, "job", "job", "cpus")
        assert cpu_set(findings(result.stdout)["cpus"]) == set(CPUS[:2])


def test_perf_stat_works_in_a_self_job(docker, needs):
    needs("perf")
    docker.node.configure(**json.loads((EXAMPLE / "config.json").read_text().split("\n", 1)[1]))
    env = {"DOCKER_HOST": docker.host, "PATH": os.path.dirname(docker.client)}

    def stat(*flags):
        return run(EXAMPLE / "run", "job", "-x,", "-e", "task-clock", *flags, "/bin/job", "burn", 0.2,
                   check=False, env=env)
    began = uptime()
    assert 0.1 < float(stat().stderr.split(",")[0]) / 1000 < uptime() - began
    assert stat("--all-cpus").returncode != 0
    docker.node.configure()
    assert "perf.allow" in stat().stderr


@guest
def test_grants_follow_the_topology_and_survive_a_reload(docker):
    docker.node.configure(reserved_cpus="")
    small, large = docker.start("--cpu-shares=200"), docker.start("--cpu-shares=400 --privileged", "perf sleep 600")
    before = docker.cpus(small), docker.cpus(large)
    assert len({read(CPU_FOLDER / f"cpu{cpu}/topology/thread_siblings_list") for cpu in before[0]}) == 2
    assert before[1] in ({0, 1, 2, 3}, {4, 5, 6, 7}) and not before[0] & before[1]
    for verb in "daemon-reload", "daemon-reexec":
        run("systemctl", verb)
        assert (docker.cpus(small), docker.cpus(large)) == before
    found = findings(docker("logs", large).stdout)
    assert (found["own"], found["cpu"], found["x86_getpid"]) == ("filtered", "filtered", "works")


@pytest.mark.everywhere
@pytest.mark.thorough
@pytest.mark.host
@pytest.mark.parametrize("live_restore", [True, False])
def test_the_engine_can_die(docker, live_restore):
    node = docker.node
    docker.stop("dockerd")
    docker.settings["live-restore"] = live_restore
    docker.launch("dockerd")
    name = docker.start("--cpu-shares=100", f"cpus await /share/{live_restore} burn 0.3")
    until(lambda: docker("logs", name).stdout)
    pid, (monitor,) = docker.state(name)["Pid"], node.helpers("monitor")
    for daemon in "dockerd", "containerd":
        docker.stop(daemon, signal.SIGKILL)
    time.sleep(0.2)  # time for a supervisor to die with them, if it did
    assert node.helpers("monitor") == [monitor] and cgroups_of(pid)
    if live_restore:
        (node.share / "True").touch()
    else:
        kill(pid)  # or the new engine would wait ten seconds before it does so
    until(lambda: node.summary()["containers"] == 0)
    for daemon in "containerd", "dockerd":
        docker.launch(daemon)
    docker("rm", "--force", name)
    record = node.record(name)
    assert record["status"] == "finished" and (record["cpu"]["seconds"] >= 0.3 or not live_restore)


def test_a_killed_containerd_shim_leaves_a_record_and_nothing_else(docker):
    name = docker.start("--cpu-shares=100", "cpus sleep 600")
    until(lambda: docker("logs", name).stdout)
    kill(int(run("ps", "-o", "ppid=", "-p", docker.state(name)["Pid"]).stdout))
    docker("wait", name)
    assert until(lambda: [record for record in docker.node.records() if record["id"] == name])[0]["cpu"]["seconds"]


def test_doctor_sees_the_engine_and_a_container_that_bypasses_us(docker):
    def diagnose():
        result = docker.node.cli("doctor", "--json", check=False, env={"DOCKER_HOST": docker.host,
                                                                       "PATH": os.path.dirname(docker.client)})
        return {row["check"]: row for row in map(json.loads, result.stdout.splitlines())}
    assert "runslot is the default runtime" in diagnose()["docker"]["message"]
    stray = docker.start("--runtime=runc")
    assert stray[:12] in diagnose()["coverage"]["message"]
