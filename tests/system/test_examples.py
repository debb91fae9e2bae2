"""The examples, the schemas and the manual. Those for HTCondor run on the pool, and Podman's with the hooks."""
import json
import os
import re
from pathlib import Path

import pytest

from harness.machine import BIN, CPUS, HELPERS, SOURCE, V2, run
from harness.node import findings

EXAMPLES = SOURCE / "examples"
CONFIGS = [*EXAMPLES.glob("*/config.json"), SOURCE / "packaging/config.json"]


def uncommented(text):
    return json.loads(re.sub(r"(^|\s)//.*", "", text))


def config_schema():
    import jsonschema
    return jsonschema.Draft7Validator(json.loads((SOURCE / "schemas/config.schema.json").read_text()))


def keys_of(schema, root, prefix=""):
    for key, part in schema.get("properties", {}).items():
        yield prefix + key
        yield from keys_of(root["definitions"][part["$ref"].split("/")[-1]] if "$ref" in part else part, root,
                           f"{prefix}{key}.")


@pytest.mark.parametrize("file", CONFIGS, ids=lambda file: file.parent.name)
def test_each_config_fits_the_schema_and_the_program(node, file):
    config_schema().validate(uncommented(file.read_text()))
    node.config.write_text(file.read_text())
    assert node.rows("explain", node.bundle().folder)[0]["mode"] in ("enforce", "off")


def test_the_schema_and_the_program_know_the_same_keys(node):
    schema = config_schema().schema
    known = set(keys_of(schema, schema))
    for section in "", "perf", "window", "usage", "condor", "metrics":
        wrong = {section: {"?" * 30: 1}} if section else {"?" * 30: 1}
        assert not config_schema().is_valid(wrong)
        node.configure(**wrong)
        listed = node.cli("explain", node.folder, check=False).stderr.split("the keys here are ")[1].strip()
        assert {f"{section}.{key}".lstrip(".") for key in listed.split(", ")} == \
            {key for key in known if key.rpartition(".")[0] == section}


@pytest.mark.parametrize("name", ["config", "record"])
def test_the_reference_has_every_key_and_field(name):
    schema = json.loads((SOURCE / f"schemas/{name}.schema.json").read_text())
    keys, page = list(keys_of(schema, schema)), (SOURCE / f"docs/{name}.md").read_text()
    leaves = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    assert [key for key in leaves if f"`{key}`" not in page] == []


@pytest.mark.slow
def test_the_demo_runs_both_ways_and_cleans_up(needs):
    """`bench/demo` judges its figures."""
    needs("dockerd")
    before = set(Path("/tmp").glob("runslot-demo-*"))
    lines = run(EXAMPLES / "demo", env=os.environ | {"RUNSLOT_BIN": str(BIN)}).stdout.splitlines()
    assert [len(re.findall(r"\d+\.\d+", line)) for line in lines[1:4]] == [2, 2, 2]
    head, *runs = lines[lines.index("$ runslot history") + 1:]
    assert sorted(line[head.index("CPUS"):].split()[0] for line in runs) == ["1"] * 5
    assert set(Path("/tmp").glob("runslot-demo-*")) == before
    assert not run("find", "/sys/fs/cgroup", "-name", "demo??????", check=False).stdout


def test_the_readmes_first_command_installs_and_runs_a_job(node):
    """From a finished build. tests/beds/build-from-clone lets it build too."""
    first, second = re.findall(r"(?m)^sudo (\S+)", (SOURCE / "README.md").read_text())[:2]
    said = run(SOURCE / first, preexec_fn=node.parent.enter, env=os.environ | {
        "BUILD": str(HELPERS.parent), "DESTDIR": str(node.folder / "top"), "RUNSLOT_CONFIG": str(node.config)})
    (record,) = node.records()
    assert said.stdout.splitlines()[-1] == "1" and (record["status"], record["grant"]["cpus"]) == ("finished", 1)
    assert second == "tests/run"


@pytest.mark.parametrize("result, scores", [({"score": 2 * len(CPUS), "status": "success"}, {"HS23PerCpu": 2}),
                                            ({"score": -1, "status": "failed"}, {})])
def test_hepscores_result_is_published_only_if_it_is_valid(node, needs, result, scores):
    """With a mock for hep-score, which needs hours and a network."""
    needs("jq")
    (node.share / "hep-score").write_text(f"#!/bin/sh\necho 'Threads = 4'; echo '{json.dumps(result)}' >$2\n")
    (node.share / "hep-score").chmod(0o755)
    done = node.cli("exclusive", "--publish", "--", EXAMPLES / "accounting/hs23-scores", node.share / "results",
                    env=os.environ | {"PATH": f"{node.share}:{os.environ['PATH']}"}, check=False)
    expected = scores and scores | {"HS23": result["score"]}
    assert {name.split('"')[1]: value for name, value in node.metrics().items() if name.startswith("score")} == expected
    assert (done.returncode == 0) == bool(scores)


@pytest.mark.guest(*["crun"] * V2, *["runc"] * (not V2))
@pytest.mark.v1
def test_a_containerized_worker_grants_only_its_own_cpus(node):
    inner = node.bundle("cpus", shares=800)
    inner.spec["linux"]["cgroupsPath"] = "/jobs/one"
    inner.save()
    node.configure(reserved_cpus="")
    everything = [f"CAP_{name}" for name in "SYS_ADMIN CHOWN DAC_OVERRIDE FOWNER KILL MKNOD SETGID SETUID SETPCAP "
                  "SYS_CHROOT SYS_PTRACE SYS_RESOURCE NET_ADMIN BPF".split()]
    worker = node.bundle(bare=True, cpus="2-4", capabilities=everything)
    worker.spec["process"]["args"] = [str(EXAMPLES / "worker-container/entrypoint"),
                                      *node.command("run", "-b", inner.folder, inner.id)]
    worker.spec["process"]["env"] = ["PATH=/usr/sbin:/usr/bin"]
    worker.spec["root"]["path"] = str(node.share / "worker")
    (node.share / "worker").mkdir()
    worker.spec["linux"]["namespaces"].append({"type": "cgroup"})
    worker.spec["linux"]["resources"]["devices"] = [{"allow": True, "access": "rwm"}]
    worker.spec["mounts"] += [{"destination": "/sys", "type": "sysfs", "source": "sysfs"},
                              {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup",
                               "options": ["nodev"]}]  # without any, crun 1.27 cannot mount it
    worker.spec["mounts"] += [{"destination": str(at), "type": "bind", "source": str(at), "options": ["rbind"]}
                              for at in ("/usr", "/bin", "/lib", "/lib64", SOURCE, node.folder)]
    worker.save().create().start().wait()
    assert findings(worker.output()).get("cpus") == "2,3,4,", worker.output()
    assert node.record(inner.id)["grant"]["cpus"] == 3


def test_the_manual_runs_no_example_under_the_name_of_one_of_hepscores_own_programs():
    (command,) = re.findall(r"exclusive --strict --publish -- (\S*(?:hs23|hep)\S*)", "".join(
        page.read_text() for page in (SOURCE / "docs").glob("*.md")))
    assert (EXAMPLES / "accounting" / command).exists() and command not in ("hepscore", "hep-score")


def test_an_installation_outside_the_checkout_runs_the_main_job(node):
    run("cmake", "--install", HELPERS.parent, "--prefix", node.folder / "prefix")
    programs = node.folder / "prefix/bin"
    assert sorted(os.listdir(programs)) == ["runslot", *(f"runslot-{name}" for name in
                                                         ("hook", "job", "procd", "runtime", "starter"))]
    node.wrapper[0], node.program[0] = programs / "runslot-runtime", programs / "runslot"
    job = node.start("cpus burn 0.1", shares=100)
    assert job.finish()["cpu"]["seconds"] >= 0.1 and job.found()["cpus"].count(",") == 1
    assert str(SOURCE) not in job.file.read_text()


def test_the_man_pages_render_and_have_every_option(needs):
    needs("man")
    pages = {file.stem: run("man", "--warnings", "-l", file, env=os.environ | {"MANWIDTH": "300"})
             for file in (SOURCE / "packaging/man").iterdir()}
    assert not [page.stderr for page in pages.values() if page.stderr]
    assert all("\nEXAMPLES\n" in page.stdout for page in pages.values())
    sections = dict(re.findall(r"(?ms)^   runslot ?([a-z ]*)$(.*?)(?=^ {0,3}\S)", pages["runslot"].stdout))
    commands = [()]
    for command in commands:
        text = run(BIN / "runslot", *command, "--help").stdout
        below = re.findall(r"(?m)^  ([a-z]+) ", text.partition("Subcommands:")[2])
        commands += [(*command, word) for word in below]
        if below and command:
            continue
        options = set(re.findall(r"(?m)^ {2,4}(?:-\w,)?(--[a-z-]+)", text)) - {"--help"}
        section = sections[" ".join(command)]
        for shared in re.findall(r"options under ([A-Z]+)", section):
            section += re.search(rf"(?ms)^{shared}$(.*?)^\S", pages["runslot"].stdout)[1]
        assert set(re.findall(r"(?m)^ {7}(?:-\w, )?(--[a-z-]+)", section)) - {"--help"} == options, command
    assert set(sections) <= {" ".join(command) for command in commands}


def completions(*words):
    script = f'. {SOURCE}/packaging/completion.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _runslot "$1"; ' \
             'echo "${COMPREPLY[@]}"'
    return run("bash", "-c", script, "bash", BIN / "runslot", *words).stdout.split()


def test_completion():
    assert completions("ex") == ["explain", "exclusive"]
    assert completions("history", "--wa") == ["--wasteful"]
    assert completions("history", "--by", "") == ["owner", "day", "slot", "group", "host", "kind", "cause",
                                                  "batch", "image"]
    assert completions("history", "--sort", "wast") == ["wasted-cpu", "wasted-memory"]
    assert completions("setup", "p") == ["podman"]
    assert completions("config", "show", "--j") == ["--json"]
