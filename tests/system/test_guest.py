"""What needs a machine of our own: topology, hotplug, clocks, full file systems, pids."""
import contextlib
import ctypes
import fcntl
import os
import signal
import time
from pathlib import Path

import pytest

from harness.machine import CPU_FOLDER, HELPERS, V2, cgroups_of, cpu_set, kill, read, run, until, uptime

guest = pytest.mark.guest


@guest
def test_the_node_fills_without_waste(node):
    node.configure(reserved_cpus="", when_full="refuse")
    jobs = [node.bundle(shares=100 * cpus).create() for cpus in (1, 4, 2, 1)]
    assert [job.cpus() for job in jobs] == [{0}, {4, 5, 6, 7}, {1, 2}, {3}]
    drawn = node.cli("status", "--node").stdout
    assert "AC CD" in drawn and "BB BB" in drawn and "NUMA node 1" in drawn
    assert "Mems_allowed_list:\t0-1" in Path(f"/proc/{jobs[1].pid}/status").read_text()


@guest
def test_each_job_has_a_core_while_there_is_one(node):
    node.configure(reserved_cpus="")
    assert [node.bundle(shares=100).create().cpus() for _ in range(5)] == [{0}, {4}, {2}, {6}, {1}]


@guest
def test_whole_cores_are_never_shared(node):
    node.configure(reserved_cpus="4-7", whole_cores=True, when_full="refuse")
    assert [node.bundle(shares=100).create().cpus() for _ in range(2)] == [{0}, {2}]
    assert "on whole cores" in node.bundle(shares=100).refusal()


@pytest.mark.guest(*["crun+systemd", "crun"] if V2 else ["runc+systemd"])
@pytest.mark.v1
def test_a_cpu_taken_offline_is_replaced(node):
    node.configure(reserved_cpus="0-3,7")
    victim, bystander = node.start(shares=100), node.start(shares=100)
    (lost,), kept = victim.cpus(), bystander.cpus()
    online = CPU_FOLDER / f"cpu{lost}/online"
    online.write_text("0")
    try:
        until(lambda: victim.cpus() == {4, 5, 6} - kept - {lost})  # with no call of ours
        assert bystander.cpus() == kept and cpu_set(node.summary()["cpus"]) == set(range(8)) - {lost}
    finally:
        online.write_text("1")
    assert cpu_set(node.summary()["free"]) == {lost} or not V2  # v1 never gives a parent its CPU back


@pytest.mark.guest(*["crun"] * V2, *["runc"] * (not V2))
@pytest.mark.v1
def test_only_the_parents_cpus_are_granted(node):
    node.configure(reserved_cpus="")
    node.start("").finish()
    (node.parent.folder("cpuset") / "cpuset.cpus").write_text("2-4")
    job = node.bundle(shares=800).create()
    assert job.cpus() == {2, 3, 4} and job.live()["grant"]["cpus"] == 3


@pytest.mark.guest(*["runc+systemd", "runc"])
@pytest.mark.v1
def test_runc_is_pinned_capped_and_recorded(node):
    node.configure(cap=True)
    job = node.start("cpus await /share/go burn 0.5", shares=100)
    job.update(cpu={"shares": 200})
    run("systemctl", "daemon-reload")
    assert (job.cpus(), job.weight(), job.quota()) == ({0, 1}, 200, 2)
    (node.share / "go").touch()
    assert job.finish()["cpu"]["seconds"] >= 0.5
    # `delete` does not wait for systemd.
    until(lambda: "runslot_" not in run("systemctl", "list-units", "--all", "--type=slice").stdout)


@pytest.mark.guest("runc+systemd")
@pytest.mark.v1
def test_a_device_that_a_hook_added_still_opens_after_a_resize(node):
    # As the GPU hooks do: the device is let in behind the back of the runtime and of systemd.
    job = node.bundle("open /dev/gpu sleep 600", shares=100)
    job.spec["linux"]["devices"] = [{"path": "/dev/gpu", "type": "c", "major": 7, "minor": 0}]
    job.spec["linux"]["resources"]["devices"] = [{"allow": False, "access": "rwm"}]
    node.configure(placement="elastic", cap=True)
    job.save().create().start()

    def opens():
        return job.call("exec", "/bin/job", "open", "/dev/gpu").stdout == "open works\n"
    assert until(lambda: job.found().get("open")) == "fails" and not opens()
    if V2:
        run(HELPERS / "allow-devices", cgroups_of(job.pid)[""])
    else:
        (cgroups_of(job.pid)["devices"] / "devices.allow").write_text("c 7:0 rw")
    assert opens()
    node.bundle(shares=100).create()
    assert len(job.cpus()) == 1 and opens()
    job.update(cpu={"shares": 200})
    assert job.weight() == 200 and opens()


@guest
def test_a_step_of_the_wall_clock_distorts_no_duration(node):
    before = uptime()
    job = node.start("await /share/go", shares=100)
    started = uptime()
    time.clock_settime(time.CLOCK_REALTIME, time.time() + 86400)
    least = uptime() - started
    (node.share / "go").touch()
    try:
        assert least <= job.finish()["wall_seconds"] <= uptime() - before
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - 86400)


@guest
def test_a_clock_that_jumps_two_years_ahead_prunes_nothing(node):
    names = [node.start("").finish()["id"]]
    until(lambda: not node.helpers("monitor"))
    time.clock_settime(time.CLOCK_REALTIME, time.time() + 730 * 86400)
    try:
        for _ in range(2):
            names.append(node.start("").finish()["id"])
            until(lambda: not node.helpers("monitor"))
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - 730 * 86400)
    assert [record["id"] for record in node.records()] == names


@guest
def test_a_full_state_folder_fails_create_but_loses_no_record(node):
    node.state.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=256k,mode=755", "none", node.state)
    try:
        job = node.start("await /share/go burn 0.2", shares=100)
        run("cp", "/dev/zero", node.state / "filler", check=False)
        assert node.metrics()["node_healthy"] == 0 and "free some space" in node.summary()["fault"]
        assert "free some space" in node.bundle(shares=100).refusal()
        node.configure(mode="observe")
        assert node.metrics()["node_healthy"] == 1 and "cpus" in node.start("cpus").wait().delete().found()
        node.configure()
        (node.share / "go").touch()
        assert job.finish()["cpu"]["seconds"] >= 0.2
        (node.state / "filler").unlink()
        node.start(shares=200).delete()
        assert node.summary()["containers"] == 0 and node.metrics()["node_healthy"] == 1
        node.assert_clean()
    finally:
        run("umount", "--lazy", node.state)


@guest
def test_a_reused_pid_is_neither_trusted_nor_signalled(node):
    node.configure(when_full="refuse")
    job = node.start(shares=200)
    pids, strangers = [*node.helpers("monitor"), job.pid], []
    for pid in pids:
        kill(pid)
        until(lambda: not os.path.exists(f"/proc/{pid}"))
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
        strangers.append(os.posix_spawnp("sleep", ["sleep", "600"], {}))
    assert strangers == pids
    assert node.start(shares=200).cpus() == {0, 1}
    job.delete()
    for pid in strangers:
        assert os.waitpid(pid, os.WNOHANG) == (0, 0)
        kill(pid)


@guest
def test_decisions_and_faults_reach_the_system_log(node):
    run("systemctl", "start", "systemd-journald-dev-log.socket")
    job = node.start(shares=100)
    node.configure(mdoe="off")
    node.bundle().refusal()
    for words in f"container {job.id} gets 1 CPU, pinned on", 'unknown key "mdoe"':
        until(lambda: words in run("journalctl", "--identifier=runslot").stdout)


@guest
def test_self_is_refused_where_the_kernel_forbids_it(node):
    node.configure(perf={"default": "self"})
    level = Path("/proc/sys/kernel/perf_event_paranoid")
    level.write_text("3")
    try:
        assert "perf_event_paranoid is 3" in node.bundle().refusal()
    finally:
        level.write_text("2")


@pytest.mark.guest("runc+systemd")
@pytest.mark.v1
def test_a_supervisor_outlives_the_oneshot_unit_that_started_it(node):
    job = node.start("await /share/go", shares=100)
    kill(*node.helpers("monitor"))
    run("systemd-run", "--wait", "--service-type=oneshot", *node.program, "metrics")
    (supervisor,) = node.helpers("monitor")
    assert cgroups_of(supervisor)["" if V2 else "name=systemd"].name == "runslot-helpers"
    (node.share / "go").touch()
    assert job.finish()["wall_seconds"] > 0


@contextlib.contextmanager
def stalled_systemd():
    """A tracer can stop the one process that ignores SIGSTOP."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(seize, 1, 0, 0) == 0 == ptrace(interrupt, 1, 0, 0)
    try:
        yield
    finally:
        ptrace(detach, 1, 0, 0)


def waits_for_systemd(call):
    """It has written its slice's settings, and sleeps until an answer comes."""
    return any(Path("/run/systemd/system.control").glob("*runslot_*")) and "poll" in read(f"/proc/{call.pid}/wchan")


@pytest.mark.guest("runc+systemd")
@pytest.mark.v1
def test_a_slice_outlasts_a_shutdown_though_systemd_lists_no_units_for_it(node):
    units = Path("/run/systemd/system")
    changed = units.stat().st_mtime_ns
    job = node.start(shares=100)
    assert units.stat().st_mtime_ns == changed
    assert run("systemctl", "show", "--property=Conflicts", job.envelope().name).stdout == "Conflicts=\n"


@pytest.mark.guest("runc+systemd")  # crun itself needs the bus
def test_a_container_starts_without_the_system_bus(node):
    socket = Path("/run/dbus/system_bus_socket")
    hidden = socket.rename(socket.with_name("hidden"))
    try:
        assert node.start(shares=200).weight() == 200
    finally:
        hidden.rename(socket)


@pytest.mark.guest("crun+systemd")
def test_a_call_that_a_restart_of_systemd_swallows_is_repeated(node):
    job = node.bundle("sleep 600", shares=200)
    with stalled_systemd():
        call = job.launch()
        until(lambda: waits_for_systemd(call))
        os.kill(1, signal.SIGTERM)  # as daemon-reexec
    assert job.created(call), job.output()
    assert job.weight() == 200


@pytest.mark.guest("crun+systemd")  # runc 1.1 itself waits for systemd without end
def test_a_stalled_systemd_is_named_and_delays_no_delete(node, two_cpu_node):
    # crun's own `delete` waits for systemd too, so it is left out meanwhile.
    runtime, stalled = node.folder / "crun", node.folder / "stalled"
    runtime.write_text(f'#!/bin/sh\ncase "$*" in *" delete "*) [ -e {stalled} ] && exit ;; esac\nexec crun "$@"\n')
    runtime.chmod(0o755)
    node.configure(runtime=str(runtime))
    ours = node.start("", shares=100).wait()
    with contextlib.closing(two_cpu_node("runc+systemd")) as locked:
        locked.state.mkdir()
        with (locked.state / "lock").open("w") as lock, stalled_systemd():
            stalled.touch()
            fcntl.flock(lock, fcntl.LOCK_EX)  # as by a call that is moving jobs
            creates = [(job, job.launch()) for job in [*(node.bundle(shares=100) for _ in range(4)), locked.bundle()]]
            (waiting, *_) = until(lambda: [call for _, call in creates[:4] if waits_for_systemd(call)])
            ours.call("delete")
            assert waiting.poll() is None  # a `delete` that waited for systemd would have given up after it
            assert not any(job.created(call) for job, call in creates)
        stalled.unlink()
        assert all("systemd did not answer" in job.output() for job, _ in creates)
    assert node.record(ours.id)["status"] == "finished" and node.start(shares=200).cpus() == {0, 1}
