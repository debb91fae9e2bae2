"""A private Docker engine whose default runtime is runslot."""
import json
import os
import shutil
import subprocess
from typing import Any

from .machine import BIN, PATIENCE, Json, Result, Word, run, until
from .node import Node


class Docker:
    def __init__(self, node: Node, **settings: Any) -> None:
        self.node = node
        self.folder = node.folder / "docker"
        self.folder.mkdir()
        self.host = f"unix://{self.folder}/socket"
        # The engine's own client, whose version it is sure to speak.
        self.client = os.path.join(os.path.dirname(str(shutil.which("dockerd"))).replace("sbin", "bin"), "docker")
        (self.folder / "containerd.toml").write_text(
            f'version = 2\nroot = "{self.folder}/containerd"\nstate = "{self.folder}/containerd-state"\n'
            'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
            f'[grpc]\naddress = "{self.folder}/containerd.sock"\n')
        self.settings = {
            "hosts": [self.host], "data-root": f"{self.folder}/data", "exec-root": f"{self.folder}/exec",
            "pidfile": f"{self.folder}/pid", "containerd": f"{self.folder}/containerd.sock",
            "bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False,
            "cgroup-parent": node.parent.path,
            "exec-opts": [f"native.cgroupdriver={'systemd' if node.systemd else 'cgroupfs'}"],
            "runtimes": {"runslot": {"path": str(BIN / "runslot-runtime"),
                                     "runtimeArgs": [f"--runslot-config={node.config}"]}},
            "default-runtime": "runslot", **settings}
        self.daemons: dict[str, "subprocess.Popen[bytes]"] = {}
        self.launch("containerd")
        self.launch("dockerd")
        run("tar", "-C", node.folder / "rootfs", "-cf", self.folder / "image.tar", ".")
        self("import", self.folder / "image.tar", "job")

    def launch(self, name: str) -> None:
        (self.folder / "daemon.json").write_text(json.dumps(self.settings))
        flag = f"--config-file={self.folder}/daemon.json" if name == "dockerd" else \
            f"--config={self.folder}/containerd.toml"
        with (self.folder / f"{name}.log").open("a") as log:
            self.daemons[name] = subprocess.Popen([name, flag], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if name == "dockerd":
            until(lambda: self("version", check=False).returncode == 0)
        else:
            until((self.folder / "containerd.sock").exists)

    def stop(self, name: str, number: int = 15) -> None:
        daemon = self.daemons.pop(name)
        daemon.send_signal(number)
        daemon.wait(timeout=PATIENCE)

    def __call__(self, *args: Word, **options: Any) -> Result:
        return run(self.client, "--host", self.host, *args, **options)

    def run(self, flags: str, steps: str, **options: Any) -> Result:
        return self("run", "--network=none", f"--volume={self.node.share}:/share", *flags.split(),
                    "job", "/bin/job", *steps.split(), **options)

    def start(self, flags: str = "", steps: str = "sleep 600") -> str:
        return self.run(f"--detach {flags}", steps).stdout.strip()

    def state(self, name: str) -> Json:
        state: Json = json.loads(self("inspect", name).stdout)[0]["State"]
        return state

    def cpus(self, name: str) -> set[int]:
        return os.sched_getaffinity(self.state(name)["Pid"])

    def clear(self) -> None:
        if names := self("ps", "--all", "--quiet").stdout.split():
            self("rm", "--force", *names)

    def close(self) -> None:
        if len(self.daemons) == 2:
            self.clear()
        for name in "dockerd", "containerd":
            if name in self.daemons:
                self.stop(name)
        with open("/proc/self/mounts") as mounts:
            points = [line.split()[1] for line in mounts if f" {self.folder}/" in line]
        for point in reversed(points):
            run("umount", "--lazy", point)
