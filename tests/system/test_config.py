"""Drop-ins, `runslot config`, and what the reports say of the mode."""
import json

import pytest

from harness.machine import SOURCE


@pytest.fixture
def drop_ins(node):
    folder = node.config.with_suffix(".d")
    folder.mkdir()
    yield folder
    folder.chmod(0o755)
    for file in folder.iterdir():
        file.unlink()


def test_drop_ins_apply_in_name_order_and_leftovers_do_not(node, drop_ins):
    node.configure(mode="off", rules=[{"match": {"uid": 1}}])
    (drop_ins / "20-late.json").write_bytes(b'\xef\xbb\xbf// why\r\n{"mode": "ENFORCE", "rules": [{"match": {}}]}')
    (drop_ins / "10-early.json").write_text('{"mode": "observe",\n"usage": {"sample_seconds": 0.5}}')
    for name in "30.json~", "30.json.rpmsave", "30.json.dpkg-old", ".30.json", "#30.json#":
        (drop_ins / name).write_text("broken")
    assert len(node.start(shares=100).cpus()) == 1
    shown = {row["key"]: (row["value"], row["file"], row["line"]) for row in node.rows("config", "show")}
    assert shown["mode"] == ("enforce", str(drop_ins / "20-late.json"), 2)
    assert shown["usage.sample_seconds"] == (0.5, str(drop_ins / "10-early.json"), 2)
    assert shown["usage.retention_days"] == (400, None, None)
    assert [shown[f"rules[{index}]"][1] for index in (0, 1)] == [str(node.config), str(drop_ins / "20-late.json")]
    assert f"{drop_ins}/20-late.json:2" in node.cli("config", "show").stdout
    assert node.cli("config", "check").stdout.count(" is valid.") == 3


def test_show_has_every_key_and_gives_it_back_as_it_was_set(node):
    schema = json.loads((SOURCE / "schemas/config.schema.json").read_text())
    config = {}
    for row in node.rows("config", "show"):
        section, _, key = row["key"].rpartition(".")
        (config.setdefault(section, {}) if section else config)[key] = row["value"]
    assert set(config) == set(schema["properties"]) - {"$schema", "rules", "pool_cpus"}  # the last is a private pool's
    for name, part in schema["properties"].items():
        keys = (schema["definitions"]["perf"] if name == "perf" else part).get("properties")
        assert not keys or set(config[name]) == set(keys)
    before = [row["value"] for row in node.rows("config", "show")]
    node.configure(**config)
    assert [(row["value"], row["line"]) for row in node.rows("config", "show")] == [(value, 1) for value in before]


@pytest.mark.parametrize("text, mode, folder_mode, words", [
    ('{\n"cap": true,\n"placement": "tight"}', 0o644, 0o755, "a.json, line 3: placement cannot be"),
    ("{}", 0o666, 0o755, "others can write to {}/a.json"),
    ("{}", 0o644, 0o1777, "others can write to {};"),
    ("{}" + " " * ((1 << 20) - 10), 0o644, 0o755, "larger than 1 MiB together"),
], ids=["value", "file", "folder", "size"])
def test_a_bad_drop_in_is_refused_as_the_main_file_is(node, drop_ins, text, mode, folder_mode, words):
    (drop_ins / "a.json").write_text(text)
    (drop_ins / "a.json").chmod(mode)
    drop_ins.chmod(folder_mode)
    checked = node.cli("config", "check", check=False)
    assert checked.returncode == 1 and words.format(drop_ins) in checked.stderr
    assert words.format(drop_ins) in node.bundle(shares=100).refusal()


def test_a_bad_drop_in_fails_no_job_that_a_later_one_only_observes(node, drop_ins):
    (drop_ins / "05-gone.json").symlink_to("nowhere")
    (drop_ins / "10-mode.json").write_text('{"mode": "observe"}')
    assert len(node.start(shares=100).cpus()) > 1


def test_check_judges_a_file_that_is_not_deployed_and_not_the_node(node):
    candidate = node.share / "config.json20260301-1-x"
    candidate.write_text('{"runtime": "/not/installed/yet", "confine_cgroups": ["user.slice"]}')
    candidate.chmod(0o666)
    node.cli("config", "check", candidate)
    candidate.write_text('{"confine_cgroups": ["user.slice",\n"/sys/fs/cgroup/system.slice"]}')
    assert "line 2: confine_cgroups cannot have" in node.cli("config", "check", candidate, check=False).stderr
    assert not node.state.exists()


def test_status_says_that_observed_jobs_own_nothing(node):
    node.configure(mode="observe")
    node.start(shares=100)
    first, second, *_ = node.cli("status").stdout.splitlines()
    assert "2 of 2 CPUs free" in first and "1 CPU that jobs would own" in second


def test_explain_takes_a_jobs_id(node):
    owner = node.condor_bundle("alice", 13, "sleep 600", shares=200).create().start()
    node.condor_job("bob", 14, shares=100)
    assert "2 CPUs, from its 200 shares" in node.cli("explain", "13.0").stdout
    assert node.rows("explain", "13.0")[0]["run"] == owner.run_key()
    assert "the node had no room for 1 CPU" in node.cli("explain", "14.0").stdout
    assert "no container or job is called" in node.cli("explain", "15.0", check=False).stderr
