"""runslot-runtime as a drop-in: what passes through, what is rewritten and what is refused."""
import json
import os
import resource
import shutil
import signal
import subprocess

import pytest

from harness.machine import BIN, CPUS, PATIENCE, run, signal_child_first, until


def script(node, name, text):
    file = node.folder / name
    file.write_text(f"#!/bin/bash\n{text}\n")
    file.chmod(0o755)
    return str(file)


def test_other_calls_reach_the_runtime_untouched(node):
    node.configure(runtime=script(node, "fake", 'printf "[%s]" "$@"; cat <&$FD; cat; echo no >&2; exit 42'))
    args = ["--debug", "--root=/x y", "frobnicate", "", "-b", "--", "id"]
    reader, writer = os.pipe()
    os.write(writer, b"inherited,")
    os.close(writer)
    result = run(*node.wrapper, *args, check=False, input="stdin", pass_fds=[reader], env={"FD": str(reader)})
    os.close(reader)
    assert result.stdout == "".join(f"[{arg}]" for arg in args) + "inherited,stdin"
    assert (result.stderr, result.returncode) == ("no\n", 42)


def test_a_signal_reaches_the_runtime_while_we_wait_for_it(node):
    node.configure(runtime=script(node, "slow", f'''
        [[ " $* " == *" pause "* ]] || exec runc "$@"
        trap "exit 9" USR1; touch {node.share}/in; while :; do sleep 0.05; done'''))
    call = subprocess.Popen(node.command("pause", node.start().id))
    until((node.share / "in").exists)
    call.send_signal(signal.SIGUSR1)
    assert call.wait(timeout=PATIENCE) == 9


def test_a_signal_that_has_ended_the_runtime_does_not_replace_its_status(node):
    node.configure(runtime=script(node, "slow", '''
        [[ " $* " == *" pause "* ]] || exec runc "$@"
        trap "exit 9" TERM; echo $$; while :; do sleep 0.05; done'''))
    with subprocess.Popen(node.command("pause", node.start().id), stdout=subprocess.PIPE) as call:
        signal_child_first(call.pid, int(call.stdout.readline()), signal.SIGTERM)
    assert call.returncode == 9


@pytest.mark.parametrize("form", ["run -b BUNDLE ID", "run --bundle=BUNDLE ID", "run ID -b BUNDLE/", "run ID"])
def test_run_takes_each_of_runcs_forms(node, form):
    job = node.bundle("cpus exit 7", shares=100)
    args = form.replace("BUNDLE", str(job.folder)).replace("ID", job.id).split()
    result = node.call(*args, check=False, cwd=job.folder if form == "run ID" else "/")
    assert (result.returncode, result.stderr, result.stdout.count(",")) == (7, "", 1)
    assert node.record(job.id)["status"] == "finished"


def test_restore_gets_policy_and_a_failed_one_holds_nothing(node):
    job = node.bundle(shares=100)
    assert job.call("restore", "--bundle", job.folder, "--image-path", node.share, check=False).returncode != 0
    assert "runslot-hook" in job.file.read_text()
    assert node.summary()["containers"] == 0


@pytest.mark.parametrize("route", ["itself", "link", "script"])
def test_a_runtime_that_leads_back_is_an_error(node, route):
    ours = BIN / "runslot-runtime"
    (node.folder / "link").symlink_to(ours)
    back = script(node, "back", f'exec {ours} --runslot-config {node.config} "$@"')
    node.configure(runtime={"itself": str(ours), "link": f"{node.folder}/link", "script": back}[route])
    job = node.bundle(shares=100)
    assert not job.created(job.launch())
    assert "would loop" in job.output()
    assert node.summary()["containers"] == 0


def test_a_slow_primer_is_not_taken_for_the_container(node):
    node.configure(runtime=script(node, "dies", "read -t 0.3 <> <(:); kill -9 $$"))
    node.summary()  # reads the topology
    job = node.bundle(shares=100)
    assert not job.created(job.launch(prefix=["strace", "-Dfo/dev/null", "-einject=exit_group:delay_enter=1s"]))
    assert node.summary()["containers"] == 0
    until(lambda: not node.helpers("primer"))


def test_the_rewrite_keeps_what_is_not_ours(node):
    job = node.bundle(shares=100)
    theirs = {"path": script(node, "theirs", f"touch {node.share}/ran")}
    job.spec |= {"x-future": {"big": 2**64 - 1, "low": -2**63, "text": "é\u0001"}, "hooks": {"prestart": [theirs]}}
    job.save()
    os.chown(job.file, 12, 34)
    job.file.chmod(0o640)
    before = job.file.stat()
    job.create()
    after, spec = job.file.stat(), job.rewritten()
    assert (after.st_uid, after.st_gid, after.st_mode) == (12, 34, before.st_mode)
    assert after.st_ino != before.st_ino
    assert spec["x-future"] == job.spec["x-future"]
    assert spec["hooks"]["prestart"][1:] == [theirs] and (node.share / "ran").exists()
    assert job.output() == ""
    assert sorted(os.listdir(job.folder)) == ["config.json", "output", "pid"]


def test_a_reused_bundle_and_id_follow_the_new_policy(node):
    node.configure(cap=True)
    job = node.start(shares=100)
    assert job.quota() == 1
    job.delete()
    node.configure(placement="shared")
    job.create().start()
    assert (job.quota(), len(job.cpus())) == (None, 2)
    job.delete()
    assert len({record["run"] for record in node.records()}) == 2
    node.configure(mode="off")
    job.create()
    assert job.rewritten() == job.spec


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_two_creates_at_once_can_share_a_bundle(node, mode):
    node.configure(mode=mode)
    bundle = node.bundle("exit 7", shares=100)
    for number in range(15):
        names = [f"one{number}", f"two{number}"]
        calls = [subprocess.Popen(node.command("run", "-b", bundle.folder, name)) for name in names]
        assert [call.wait(timeout=PATIENCE) for call in calls] == [7, 7]
    assert [record["status"] for record in node.records()] == ["finished"] * 30


def test_explain_refuses_what_create_refuses(node):
    rules = [{"names": ["perf_event_open"], "action": "SCMP_ACT_ERRNO",
              "args": [{"index": 2, "op": "SCMP_CMP_EQ", "value": number}]} for number in range(30000)]
    job = node.bundle(seccomp={"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules})
    explained = node.cli("explain", job.folder, check=False,
                         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (3, 3)))
    assert (explained.returncode, explained.stderr.strip()) == (1, job.refusal())


@pytest.mark.parametrize("missing", ["runslot", "runslot-hook"])
def test_observe_runs_a_container_when_one_of_our_programs_is_missing(node, missing):
    for name in {"runslot", "runslot-hook", "runslot-runtime"} - {missing}:
        shutil.copy(BIN / name, node.share)
    node.wrapper[0] = node.share / "runslot-runtime"
    assert missing == "runslot" or missing in node.bundle().refusal()
    node.configure(mode="observe")
    assert "cpus" in node.start("cpus").wait().found()


def test_explain_changes_nothing_and_predicts_the_grant(node):
    job = node.bundle(shares=100)
    before = job.file.read_bytes()
    (plan,) = node.rows("explain", job.folder)
    assert job.file.read_bytes() == before and not node.state.exists() and not node.parent.below()
    assert "1 CPU, from 100 shares" in node.cli("explain", job.folder).stdout
    assert job.create().cpus() == {int(plan["grant"]["cpuset"])}


@pytest.mark.parametrize("text, words", [
    ('{"ociVersion": \n', "line 2"),
    ('{"linux": {"resources": {"cpu": {"shares": "many"}}}}', "cpu.shares is not a whole number"),
    ('{"linux": {"resources": {"cpu": {"cpus": "3-1"}}}}', '"3-1"'),
    ('{"linux": {"resources": {"cpu": {"cpus": "4000"}}}}', "cpuset 4000 has no usable CPU"),
    ('{"a": "' + "x" * 2**24 + '"}', "larger than 16 MiB"),
    ("[" * 10**6, "deeper than 64"),
    ("[" + "0," * 8 * 10**6 + "0]", "more than 500000 values"),
], ids=range(7))
def test_a_bad_spec_is_refused_under_a_memory_cap(node, text, words):
    job = node.bundle()
    job.file.write_text(text)
    assert words in job.refusal() and "; " in job.output()
    capped = job.call("create", "--bundle", job.folder, check=False,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (128 << 20,) * 2))
    assert words in capped.stderr


@pytest.mark.parametrize("keys, words", [
    ({"placment": "pinned"}, 'did you mean "placement"'),
    ({"cap": "true"}, "without quotes"),
    ({"runtime": "no-such-runtime"}, '"no-such-runtime" was not found'),
    ({"reserved_cpus": "0-4095"}, "reserved_cpus (0-4095) covers every usable CPU"),
    ({"rules": [{"match": {"user": 1}}]}, "rules[0].match.user"),
])
def test_a_bad_config_fails_create_but_never_the_calls_that_clean_up(node, keys, words):
    running = node.start(shares=100)
    node.configure(**keys)
    assert words in node.bundle(shares=100).refusal()
    assert json.loads(running.call("state").stdout)["status"] == "running"
    running.call("kill", "KILL")
    running.wait().call("delete")
    node.configure()
    assert [record["status"] for record in node.records()] == ["finished"]
    assert node.metrics()['refused_creates_total{reason="error"}'] == 1


def test_later_calls_need_neither_config_nor_environment(node, lazy_parent):
    job = node.start(shares=100)
    run(BIN / "runslot-runtime", "--root", node.root, "delete", "--force", job.id, env={})
    assert node.record(job.id)["exit_code"] == 137
    node.assert_clean()


def test_a_missing_controller_is_named(node):
    job = node.bundle(shares=100)
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/fs/cgroup && exec "$@"', "sh"]
    assert not job.created(job.launch(prefix=hidden))
    assert "no cpu controller" in job.output()


def test_a_rootless_caller_is_told_the_remedy(node):
    job = node.bundle(shares=100)
    by_flag = run(*node.wrapper, "--rootless=true", "create", "-b", job.folder, job.id, check=False)
    by_namespace = run("unshare", "--map-root-user", *node.command("create", "-b", job.folder, job.id), check=False)
    for result in by_flag, by_namespace:
        assert result.returncode == 1 and "rootless" in result.stderr and '"mode": "off"' in result.stderr


def test_a_rootless_container_that_asks_for_nothing_is_passed_on_untouched(node):
    runtime = node.folder / "runtime"
    runtime.write_text('#!/bin/sh\necho "$@"\n')
    runtime.chmod(0o755)
    node.configure(runtime=str(runtime))
    job = node.bundle()
    before = job.file.read_bytes()
    said = run("unshare", "--map-root-user", *node.command("create", "-b", job.folder, job.id)).stdout
    assert said.endswith(f"create -b {job.folder} {job.id}\n") and job.file.read_bytes() == before


def test_observe_never_fails_a_create(node):
    node.configure(mode="observe", placment="oops")
    assert "cpus" in node.start("cpus", shares=100, env=["RUNSLOT_PERF=node"]).wait().found()


def test_a_broken_config_does_not_stop_an_exempt_container(node):
    node.configure(placment="oops", rules=[{"match": {"uid": 1}, "mode": "off"}])
    assert "cpus" in node.start("cpus", uid=1).wait().found() and "placment" in node.bundle().refusal()


def test_a_duplicate_id_leaves_the_first_container_alone(node):
    first = node.start(shares=100)
    assert "already exists" in node.bundle(name=first.id, shares=100).refusal()
    assert first.live()["state"] == "running"


@pytest.mark.parametrize("name", ["../x", "a/b", "..", "a b"])
def test_an_id_cannot_be_a_path(node, name):
    assert "is not valid" in node.bundle(name=name).refusal()


def test_a_cgroups_path_cannot_climb_out(node):
    job = node.bundle()
    job.spec["linux"]["cgroupsPath"] = f"{node.parent.path}/a/../b"
    assert '".."' in job.save().refusal()


def test_links_in_a_bundle_lead_no_write_astray(node):
    victim = node.folder / "victim"
    victim.write_text("precious")
    job = node.bundle()
    (job.folder / ".config.json.runslot-new").symlink_to(victim)
    job.create()
    assert victim.read_text() == "precious"
    linked = node.bundle()
    linked.file.rename(victim)
    linked.file.symlink_to(victim)
    assert "symbolic link" in linked.refusal()


def test_a_jobs_environment_does_not_steer_us(node):
    other = node.folder / "other.json"
    other.write_text('{"mode": "off"}')
    words = [f"RUNSLOT_CONFIG={other}", "RUNSLOT_UNDO=[]", "RUNSLOT_WINDOW=guess", "OMP_NUM_THREADS=2"]
    job = node.start("cpus perf", shares=100, env=words)
    assert job.finish()["grant"]["cpus"] == 1
    assert (job.found()["own"], job.found()["cpus"].count(",")) == ("filtered", 1)


@pytest.mark.parametrize("which", ["config", "state", "ancestor"])
def test_a_place_that_others_can_write_is_refused(node, which):
    node.state.mkdir()
    place = {"config": node.config, "state": node.state, "ancestor": node.folder}[which]
    mode = place.stat().st_mode
    place.chmod(0o777)
    # Without its config, the refusal is counted in the default places, which must not be this machine's.
    apart = ["unshare", "--mount", "sh", "-ec", 'for at in /run /var/lib; do mount -t tmpfs none $at; done; "$@"', "sh"]
    try:
        assert f"chmod go-w {place}" in node.bundle().refusal(apart)
        assert not os.listdir(node.state)
    finally:
        place.chmod(mode)


def test_a_confined_launcher_does_not_confine_the_job(node):
    job = node.bundle("sleep 600", shares=200).create(prefix=["taskset", "-c", CPUS[0]]).start()
    assert job.begun().cpus() == set(CPUS[:2])
