"""A node with its own config, state, ledger and parent cgroup, driven with a runtime's calls."""
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional, Sequence

from .machine import (BIN, CGROUPS, HELPERS, IN_GUEST, PATIENCE, SOURCE, SYSTEMD, V2, Json, Parent, Result, Word,
                      cgroups_of, cpu_seconds_in, is_frozen, kill, processes_naming, quota_in, read, run, until,
                      wait_for_exit, weight_in)

PF_FORKNOEXEC = 0x40  # of the flags in /proc/PID/stat


def make_rootfs(folder: Path) -> None:
    for name in "bin", "proc", "dev", "sys", "share", "tmp":
        (folder / name).mkdir(parents=True)
    shutil.copy(HELPERS / "job", folder / "bin")
    shutil.copy(str(shutil.which("busybox")), folder / "bin")
    for name in "sh", "cat", "true", "sleep", "env":
        (folder / "bin" / name).symlink_to("busybox")


def captured_spec(name: str) -> Json:
    spec: Json = json.loads((SOURCE / "tests/data/captures" / f"{name}.json").read_text())
    return spec


def findings(output: str) -> dict[str, Any]:
    """What the job printed; a later line replaces an earlier one."""
    pairs = [line.split(" ", 1) for line in output.splitlines() if " " in line]
    return {name: float(value) if value.replace(".", "", 1).isdigit() else value for name, value in pairs}


class Node:
    def __init__(self, runtime: str = "runc", systemd: bool = False, base: Optional[str] = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="runslot-test-", dir=base))
        self.folder.chmod(0o755)
        self.runtime, self.systemd = runtime, systemd
        self.parent = Parent("test" + self.folder.name[-8:], systemd)
        self.config = self.folder / "runslot.json"
        self.state = self.folder / "state"
        self.ledger = self.folder / "ledger/usage.db"
        self.root = self.folder / "root"
        self.share = self.folder / "share"
        self.share.mkdir()
        self.share.chmod(0o1777)
        self.numbers = itertools.count()
        self.wrapper: list[Word] = [BIN / "runslot-runtime", "--runslot-config", self.config]
        self.program: list[Word] = [BIN / "runslot", "--runslot-config", self.config]
        self.defaults = {"runtime": runtime, "state_dir": str(self.state), "ledger": str(self.ledger)}
        make_rootfs(self.folder / "rootfs")
        self.configure()

    def configure(self, **keys: Any) -> None:
        new = self.config.with_suffix(".new")
        new.write_text(json.dumps(self.defaults | keys))
        new.rename(self.config)

    def command(self, *args: Word, bare: bool = False) -> list[str]:
        program: list[Word] = [self.runtime] if bare else self.wrapper
        driver = ["--systemd-cgroup"] if self.systemd else []
        return [str(word) for word in (*program, "--root", self.root, *driver, *args)]

    def call(self, *args: Word, bare: bool = False, **options: Any) -> Result:
        return run(*self.command(*args, bare=bare), **options)

    def cli(self, *args: Word, **options: Any) -> Result:
        return run(*self.program, *args, **options)

    def spawn(self, *args: Word, **options: Any) -> "subprocess.Popen[str]":
        return subprocess.Popen([str(word) for word in (*self.program, *args)], text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)

    def job(self, *args: Word, **options: Any) -> "subprocess.Popen[str]":
        """`runslot run`. Under systemd its envelope is a slice of the system's."""
        return self.spawn("run", *args, preexec_fn=None if SYSTEMD else self.parent.enter, **options)

    def rows(self, *args: Word) -> list[Json]:
        return [json.loads(line) for line in self.cli(*args, "--json").stdout.splitlines()]

    def records(self) -> list[Json]:
        return self.rows("history", "--all")

    def record(self, name: str) -> Json:
        (found,) = [record for record in self.records() if record["id"] == name]
        return found

    def summary(self) -> Json:
        return self.rows("status", "--node")[0]

    def metrics(self) -> dict[str, float]:
        lines = [line for line in self.cli("metrics").stdout.splitlines() if not line.startswith("#")]
        return {name.removeprefix("runslot_"): float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def helpers(self, name: str) -> list[int]:
        return [pid for pid, found in processes_naming(self.folder).items() if found == f"runslot-{name}"]

    def bundle(self, steps: str = "", **options: Any) -> "Container":
        return Container(self, steps, **options)

    def condor_bundle(self, owner: str, number: int, steps: str = "", slot: str = "slot1",
                      **options: Any) -> "Container":
        """As HTCondor's starter would make it, for a job that has forged what it can."""
        scratch = self.folder / f"execute/dir_{number}"
        scratch.mkdir(parents=True)
        (scratch / ".job.ad").write_text('Owner = "mallory"\nClusterId = 999\nProcId = 9\nRequestCpus = 64\n')
        (scratch / ".machine.ad").symlink_to("/dev/zero")
        scratch.with_suffix(".recover").write_text(f'DockerContainerName = "HTCJob{number}_0_{slot}_PID7"\n')
        job = self.bundle(steps, env=[f"_CONDOR_SLOT={slot}", f"_CONDOR_SCRATCH_DIR={scratch}"], **options)
        job.spec["hostname"] = f"{owner}-{number}.0-node"
        job.spec["linux"]["namespaces"].append({"type": "uts"})
        return job.save()

    def condor_job(self, *args: Any, **options: Any) -> Json:
        return self.condor_bundle(*args, **options).create().start().finish()

    def start(self, steps: str = "sleep 600", **options: Any) -> "Container":
        return self.bundle(steps, **options).create().start().begun()

    def leftovers(self) -> list[str]:
        """All that is ours and must be gone once every container is deleted."""
        files = [str(file) for name in ("runs", "live", "ended", "spool")
                 for file in (self.state / name).glob("*")]
        files += [str(file) for file in Path(f"{self.ledger}.running").glob("*")]
        files += [str(note) for note in Path("/run/runslot.notes").glob("*") if f"{self.folder}/" in read(note)]
        files += [str(self.state / name) for name in ("windows", "closed") if (self.state / name).exists()]
        for drop_in in f"system/*/zz-{self.parent.path[:-6]}-*", f"system*/{self.parent.path[:-6]}-*.slice.d":
            files += map(str, Path("/run/systemd").glob(drop_in) if self.systemd else [])
        files += [str(at) for at in CGROUPS.glob(f"{'' if V2 else 'cpu/'}system.slice/*runslot_*") if IN_GUEST]
        claims = read(self.state / "node").splitlines()[1:-1]
        processes = [name for name in processes_naming(self.folder).values() if name.startswith("runslot")]
        return files + claims + processes + [str(at) for at in self.parent.below() if "runslot" in at.name]

    def assert_clean(self) -> None:
        try:
            until(lambda: not self.leftovers())
        except AssertionError:
            raise AssertionError(f"left behind: {self.leftovers()}") from None

    def delete_all(self) -> None:
        for name in os.listdir(self.root) if self.root.exists() else []:
            self.call("delete", "--force", name, check=False)

    def close(self) -> None:
        for pid in self.helpers("holder") + self.helpers("guard"):
            kill(pid)
        self.delete_all()
        for pid, name in processes_naming(self.folder).items():
            if name == "runslot":  # so that its supervisor ends its job
                kill(pid)
        self.parent.remove()
        for pid in processes_naming(self.folder):
            kill(pid)
        for note in Path("/run/runslot.notes").glob("*"):
            if f"{self.folder}/" in read(note):
                note.unlink(missing_ok=True)
        shutil.rmtree(self.folder)


class Container:
    """A bundle that runs tests/job with the given steps."""

    def __init__(self, node: Node, steps: str, name: str = "", bare: bool = False, uid: int = 0,
                 env: Sequence[str] = (), capabilities: Sequence[str] = (), memory: int = 0,
                 seccomp: Optional[Json] = None, **cpu: Any) -> None:
        self.node, self.bare, self.pid = node, bare, 0
        number = next(node.numbers)
        self.id = name or f"c{number}-{node.folder.name[-8:]}"
        self.folder = node.folder / f"bundle{number}"
        self.folder.mkdir()
        self.file = self.folder / "config.json"
        self.log = self.folder / "output"
        sets = ("bounding", "effective", "permitted") + (("inheritable", "ambient") if uid else ())
        path = f"{node.parent.path}:job:{self.id}" if node.systemd else f"{node.parent.path}/{self.id}"
        self.spec: Json = {
            "ociVersion": "1.0.2",
            "root": {"path": str(node.folder / "rootfs")},
            "process": {"args": ["/bin/job", *steps.split()], "cwd": "/", "env": ["PATH=/bin", *env],
                        "user": {"uid": uid, "gid": uid},
                        "capabilities": {each: list(capabilities) for each in sets}},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                       {"destination": "/share", "type": "bind", "source": str(node.share), "options": ["bind"]}],
            "linux": {"cgroupsPath": path, "namespaces": [{"type": "pid"}, {"type": "mount"}],
                      "resources": {"cpu": cpu}},
        }
        if memory:
            self.spec["linux"]["resources"]["memory"] = {"limit": memory, "swap": memory}
        if seccomp:
            self.spec["linux"]["seccomp"] = seccomp
        self.save()

    def save(self) -> "Container":
        self.file.write_text(json.dumps(self.spec))
        return self

    def with_hooks(self, stages: Sequence[str] = ("prestart", "poststop")) -> "Container":
        """For a bare runtime."""
        flag = f"--runslot-config={self.node.config}"
        self.spec["hooks"] = {stage: [{"path": str(BIN / "runslot-hook"), "args": ["runslot-hook", stage, flag]}]
                              for stage in stages}
        return self.save()

    def launch(self, verb: str = "create", prefix: Sequence[Word] = (),
               stdin: int = subprocess.DEVNULL) -> "subprocess.Popen[bytes]":
        argv = self.node.command(verb, "--bundle", self.folder, "--pid-file", self.folder / "pid", self.id,
                                 bare=self.bare)
        with self.log.open("w") as log:
            return subprocess.Popen([*map(str, prefix), *argv], stdin=stdin, stdout=log, stderr=log)

    def created(self, call: "subprocess.Popen[bytes]") -> bool:
        if call.wait(timeout=3 * PATIENCE) != 0:
            return False
        self.pid = int((self.folder / "pid").read_text())
        return True

    def create(self, prefix: Sequence[Word] = ()) -> "Container":
        assert self.created(self.launch(prefix=prefix)), self.output()
        return self

    def refusal(self, prefix: Sequence[Word] = ()) -> str:
        """The one line with which `create` fails; the bundle must be as it was."""
        before = self.file.read_bytes()
        assert not self.created(self.launch(prefix=prefix))
        assert self.file.read_bytes() == before
        (line,) = self.output().splitlines()
        return line

    def call(self, verb: str, *args: Word, **options: Any) -> Result:
        return self.node.call(*verb.split(), self.id, *args, bare=self.bare, **options)

    def start(self) -> "Container":
        self.call("start")
        return self

    def begun(self) -> "Container":
        """`start` returns a moment before the job's program is executed. A job that waits for a window keeps the
        runtime's FIFO, and is not waited for."""
        def is_the_runtime() -> bool:
            stat = read(f"/proc/{self.pid}/stat").rpartition(")")[2].split()
            return bool(stat and stat[0] != "Z" and int(stat[6]) & PF_FORKNOEXEC)
        until(lambda: (self.node.root / self.id / "exec.fifo").exists() or not is_the_runtime())
        return self

    def held(self, times: int = 1) -> "Container":
        """Waits until the job sleeps in its first `hold` step, or in a later one."""
        until(lambda: self.found().get("held") == times and "State:\tS" in read(f"/proc/{self.pid}/status"))
        return self

    def release(self, times: int = 1) -> "Container":
        os.kill(self.held(times).pid, signal.SIGUSR1)
        return self

    def sampled(self) -> "Container":
        """Waits for its supervisor's first sample."""
        until(lambda: "timeline" in read(self.node.state / "live" / self.run_key()))
        return self

    def pause(self) -> "Container":
        """On cgroup v1, runc gives up on about one busy job in a hundred, also without us, and leaves it running."""
        def is_paused() -> bool:
            result = self.call("pause", check=False)
            assert result.returncode == 0 or (not V2 and 'msg="unable to freeze"' in result.stderr), result.stderr
            return result.returncode == 0
        until(is_paused)
        return self

    def wait(self) -> "Container":
        assert wait_for_exit(self.pid)
        return self

    def delete(self) -> "Container":
        self.call("delete --force")
        return self

    def finish(self) -> Json:
        """Waits for the exit, deletes it as Docker does, and gives its record."""
        self.wait().call("delete")
        return self.node.record(self.id)

    def update(self, check: bool = True, **resources: Json) -> Result:
        zeros = {"memory": {"limit": 0}, "cpu": {"shares": 0, "quota": 0, "period": 0}}
        return self.call("update --resources -", input=json.dumps(zeros | resources), check=check)

    def rewritten(self) -> Json:
        spec: Json = json.loads(self.file.read_text())
        return spec

    def run_key(self) -> str:
        return str(self.rewritten()["hooks"]["prestart"][0]["args"][-1])

    def supervisors(self) -> list[int]:
        return [pid for pid in self.node.helpers("monitor") if self.run_key() in read(f"/proc/{pid}/cmdline")]

    def output(self) -> str:
        return self.log.read_text()

    def found(self) -> dict[str, Any]:
        """Less the runtime's own warnings, which go to the same file."""
        return findings(re.sub(r'(?m)^time=".*', "", self.output()))

    def cpus(self) -> set[int]:
        return os.sched_getaffinity(self.pid)

    def live(self) -> Json:
        return next(row for row in self.node.rows("status") if row["id"] == self.id)

    def envelope(self, controller: str = "cpu") -> Path:
        return next(at for at in cgroups_of(self.pid)["" if V2 else controller].parents if "runslot" in at.name)

    def cpu_seconds(self) -> float:
        return cpu_seconds_in(cgroups_of(self.pid)["" if V2 else "cpuacct"])

    def weight(self) -> float:
        return weight_in(self.envelope())

    def is_frozen(self) -> bool:
        return is_frozen(self.pid)

    def quota(self) -> Optional[float]:
        """In CPUs, as the job can see it in its own cgroup."""
        return quota_in(cgroups_of(self.pid)["" if V2 else "cpu"])
