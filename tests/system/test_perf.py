"""Who may open perf events, in real containers."""
import itertools
import subprocess

import pytest

from harness.machine import HELPERS, run, until, uptime
from harness.node import captured_spec, findings

OWN_RULE = {"names": ["perf_event_open", "acct"], "action": "SCMP_ACT_LOG"}
PROFILES = {
    "none": None,
    "docker": captured_spec("docker-default")["linux"]["seccomp"],
    "docker-sysadmin": captured_spec("docker-cap-sysadmin")["linux"]["seccomp"],
    "podman": captured_spec("podman-default")["linux"]["seccomp"],
    "own-rule": {"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["SCMP_ARCH_X86"], "syscalls": [OWN_RULE]},
}
WIDE = ["cpu", "cpu_zero_extended", "cgroup", "x86_cpu"]


def assert_scopes(found, mode):
    assert found["x86_getpid"] == "works"
    assert {found["own"], found["x86_own"]} == {"filtered" if mode == "deny" else "open"}
    assert {found[scope] for scope in WIDE} == {"open" if mode == "node" else "filtered"}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("mode", ["deny", "self", "node"])
def test_each_mode_opens_its_scopes_and_no_others(node, mode, profile):
    node.configure(perf={"allow": ["self", "node"]}, window={"allow_jobs": True})
    env = [f"RUNSLOT_PERF={mode}"] + ["RUNSLOT_EXCLUSIVE=node"] * (mode == "node")
    for uid, capabilities in itertools.product([0, 1000], [[], ["CAP_SYS_ADMIN", "CAP_PERFMON"]]):
        job = node.bundle("perf", shares=100, env=env, uid=uid, capabilities=capabilities, seccomp=PROFILES[profile])
        opened = node.rows("explain", job.folder)[0]["perf_open"]
        assert job.create().start().finish()["grant"]["perf"] == mode
        assert_scopes(job.found(), mode)
        assert {scope: "native" in abis for scope, abis in opened.items()} == \
            {scope: job.found()[scope] == "open" for scope in ("own", "cpu", "cgroup")}
        assert ("CAP_SYS_ADMIN" in str(job.rewritten()["process"])) == bool(capabilities)


def test_without_us_sys_admin_opens_everything(node):
    job = node.start("perf", bare=True, capabilities=["CAP_SYS_ADMIN"], seccomp=PROFILES["docker-sysadmin"])
    assert_scopes(job.wait().found(), "node")


@pytest.mark.everywhere
@pytest.mark.parametrize("mode", ["deny", "self"])
def test_the_rule_holds_for_exec(node, mode):
    node.configure(perf={"default": mode})
    job = node.start(capabilities=["CAP_SYS_ADMIN"])
    assert_scopes(findings(job.call("exec", "/bin/job", "perf").stdout), mode)


def test_asks_that_cannot_be_met_name_the_cause(node):
    assert "perf.allow" in node.bundle(env=["RUNSLOT_PERF=self"]).refusal()
    assert "deny, self, node" in node.bundle(env=["RUNSLOT_PERF=all"]).refusal()
    node.configure(perf={"allow": ["self", "node"]})
    assert "RUNSLOT_EXCLUSIVE" in node.bundle(env=["RUNSLOT_PERF=node"]).refusal()
    job = node.bundle()
    job.spec["annotations"] = {"io.runslot.perf": "self"}
    job.spec["linux"]["namespaces"] = [{"type": "mount"}]
    assert "PID namespace" in job.save().refusal()
    node.configure(perf={"count": ["flops"]})
    assert "cycles, instructions" in node.bundle().refusal()


def holders(node):
    return {row["pid"]: row for row in node.rows("counters")}


@pytest.mark.everywhere
@pytest.mark.v1
def test_only_deny_jobs_are_counted_and_only_when_asked(node):
    plain = node.start()
    assert not set(node.helpers("monitor")) & set(holders(node))
    assert node.record(plain.delete().id)["counters"] is None
    node.configure(perf={"count": ["task-clock", "page-faults", "instructions"], "allow": ["self"]})
    began = uptime()
    # Counting begins when the supervisor learns of the start.
    counters = node.start("hold allocate 8 burn 0.3", shares=100).sampled().release().finish()["counters"]
    # On its one CPU, task-clock runs for as long as the job is scheduled, less the moments of each switch.
    assert 0.8 * 0.3 <= counters["task-clock"]["count"] / 1e9 <= uptime() - began
    assert counters["page-faults"]["count"] > 0 and counters["page-faults"]["coverage"] == 1
    assert (counters["instructions"] is None) == ("no hardware events" in node.cli("counters").stdout)
    assert node.start("", env=["RUNSLOT_PERF=self"]).finish()["counters"] is None


def test_running_out_of_descriptors_loses_only_the_counters(node):
    node.configure(perf={"count": ["task-clock", "page-faults", "minor-faults", "major-faults", "cpu-migrations"]})
    job = node.bundle("burn 0.1", shares=100)
    job.create(prefix=["prlimit", "--nofile=24:24"]).start()
    record = job.finish()
    assert None in record["counters"].values() and record["cpu"]["seconds"] >= 0.1


def test_counters_names_each_holder_and_exclusive_refuses_them(node):
    node.configure(perf={"allow": ["self"], "count": ["task-clock"]})
    job = node.start("count count sleep 600", uid=65534, env=["RUNSLOT_PERF=self"], shares=100)
    counted = node.start(shares=100)
    until(lambda: job.output().count("count") == 2)
    row = holders(node)[job.pid]
    assert (row["command"], row["user"], row["container"], row["events"]) == ("job", "nobody", job.id, 2)
    # The machine may have other holders, but those that the window freezes are not among them.
    named = node.cli("exclusive", "--freeze", "--counters", "--force", "--", "true").stderr
    assert all(pid in holders(node) and f"(pid {pid}, " not in named.partition("the window was")[0]
               for pid in (job.pid, *counted.supervisors()))
    (node.folder / "condor_procd").symlink_to(HELPERS / "job")
    procd = subprocess.Popen([node.folder / "condor_procd", "count", "sleep", "600"], stdout=subprocess.PIPE)
    procd.stdout.readline()
    assert "USE_PROCD = false" in holders(node)[procd.pid]["note"]
    refused = node.cli("exclusive", "--freeze", "--counters", "--", "echo", "ran", check=False)
    assert (refused.returncode, refused.stdout) == (125, "") and f"pid {procd.pid}" in refused.stderr
    assert node.cli("exclusive", "--freeze", "--counters", "--force", "--", "echo", "ran").stdout == "ran\n"
    procd.kill()
    procd.wait()


def test_exclusive_goes_on_where_nobody_holds_a_counter(node):
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]  # from the machine's own holders
    assert run(*apart, *node.program, "exclusive", "--counters", "--", "echo", "ran").stdout == "ran\n"


def test_our_counters_do_not_count_a_frozen_job(node):
    node.configure(perf={"count": ["task-clock"]})
    began = uptime()
    job = node.start("hold", shares=100).held()
    on_its_cpu = ["taskset", "-c", *job.cpus(), HELPERS / "job", "burn", 0.5, "report"]
    frozen = findings(node.cli("exclusive", "--freeze", "--", *on_its_cpu).stdout)["wall"]
    assert job.release().finish()["counters"]["task-clock"]["count"] / 1e9 < uptime() - began - frozen
